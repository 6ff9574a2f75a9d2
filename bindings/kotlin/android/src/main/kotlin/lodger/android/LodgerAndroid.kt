package lodger.android

import android.content.Context
import android.content.res.AssetFileDescriptor
import android.content.res.AssetManager
import android.net.Uri
import android.os.ParcelFileDescriptor
import lodger.Host
import lodger.LodgerException
import lodger.ModelSource
import lodger.NativeModel
import lodger.invalid
import java.io.FileNotFoundException
import java.io.IOException

/** Models as Android hands them out. Each source is one GGUF file, which is mapped where it lies and not copied. */
public object LodgerAndroid {
    /**
     * Gives later models the app's cache folder, a memory verdict, trimming on `onTrimMemory` and logs in logcat. The
     * library does this by itself in the app's main process; call it in any other. Twice is harmless.
     */
    @JvmStatic
    @Synchronized
    public fun install(context: Context) {
        val app = context.application
        if ((Host.current as? AndroidHost)?.app === app) return
        Host.current = AndroidHost(app).also(app::registerComponentCallbacks)
    }

    /** A `content:` or `file:` URI, as from ACTION_OPEN_DOCUMENT. */
    @JvmStatic
    public fun fromUri(context: Context, uri: Uri): ModelSource {
        val resolver = context.application.contentResolver
        return ModelSource { options ->
            val file =
                try {
                    resolver.openAssetFileDescriptor(uri, "r")
                } catch (error: FileNotFoundException) {
                    throw LodgerException.NotFound(
                        "$uri could not be opened (${error.message}). Pick the file again.",
                        error,
                    )
                } catch (error: SecurityException) {
                    throw LodgerException.Io(
                        "The app may not read $uri. Pick it again, and keep it with takePersistableUriPermission.",
                        error,
                    )
                } catch (error: RuntimeException) {
                    throw LodgerException.Io("The app that provides $uri failed ($error). Pick the file again.", error)
                } ?: throw LodgerException.Io("The app that provides $uri has stopped. Try again.")
            openAndClose(file, options)
        }
    }

    /** An asset that the APK stores uncompressed, at any alignment. */
    @JvmStatic
    public fun fromAsset(context: Context, name: String): ModelSource {
        val assets = context.application.assets
        return ModelSource { options ->
            val file =
                try {
                    assets.openFd(name)
                } catch (error: IOException) {
                    throw whyNoDescriptor(assets, name, error)
                }
            openAndClose(file, options)
        }
    }

    /** [size] bytes (0: to the end) from [offset]. You may close the descriptor once the model is open. */
    @JvmStatic
    @JvmOverloads
    public fun fromDescriptor(descriptor: ParcelFileDescriptor, offset: Long = 0, size: Long = 0): ModelSource =
        ModelSource { options ->
            val number =
                try {
                    descriptor.fd
                } catch (error: IllegalStateException) {
                    invalid("The descriptor is closed. Keep it open until the model has been opened.", error)
                }
            // The lock keeps the descriptor from its finalizer. Android has reachabilityFence only from API 28.
            synchronized(descriptor) { ModelSource.ofDescriptor(number, offset, size).open(options) }
        }

    private fun openAndClose(file: AssetFileDescriptor, options: ByteArray): NativeModel = file.use {
        // To the native library a size of 0 would mean the rest of the APK.
        if (file.declaredLength == 0L) throw LodgerException.BadModel("The file is empty. Copy it again.")
        fromDescriptor(file.parcelFileDescriptor, file.startOffset, maxOf(file.declaredLength, 0)).open(options)
    }

    private fun whyNoDescriptor(assets: AssetManager, name: String, cause: IOException): LodgerException =
        if (runCatching { assets.open(name).close() }.isSuccess) {
            LodgerException.Unsupported(
                "The asset $name is compressed, so it cannot be mapped. Add " +
                    "androidResources { noCompress += \"${name.substringAfterLast('.')}\" } to the app's build file.",
                cause,
            )
        } else {
            LodgerException.NotFound("The app has no asset $name. The name is a path within src/main/assets.", cause)
        }
}

/** An Application has no application context until it has been attached. */
private val Context.application: Context get() = applicationContext ?: this
