package lodger

import java.io.File
import java.io.IOException
import java.nio.file.Files
import java.util.concurrent.TimeUnit

/** Loads the JNI bridge, and has it open liblodger. A failure is tried again by the next call. */
internal object NativeLibrary {
    private const val FOLDER_PREFIX = "lodger-native-"
    private val os = System.getProperty("os.name").orEmpty()
    private val arch = System.getProperty("os.arch").orEmpty()
    private var bound = false

    @Synchronized
    fun require() {
        if (bound) return
        if (System.getProperty("java.vm.name") == "Dalvik") loadFromApp() else loadFromJar()
        bound = true
    }

    private fun loadFromApp() {
        try {
            System.loadLibrary("lodger_jni")
            System.loadLibrary("lodger")
        } catch (error: UnsatisfiedLinkError) {
            throw LodgerException.NativeLibrary(
                "Lodger's native library did not load in this $arch process: ${error.message}. It runs on " +
                    "arm64-v8a and x86_64 only, and the app's abiFilters must keep this device's ABI.",
                error,
            )
        }
        bind("liblodger.so")
    }

    /** Each class loader gets copies of its own, because the JVM lets only one of them load a given file. */
    private fun loadFromJar() {
        val temporary = File(System.getProperty("java.io.tmpdir").orEmpty()).absoluteFile
        var folder: File? = null
        try {
            folder = Files.createTempDirectory(temporary.toPath(), FOLDER_PREFIX).toFile()
            System.load(extract("lodger_jni", folder))
            val chosen = System.getenv("LODGER_LIBRARY").orEmpty()
            bind(if (chosen.isEmpty()) extract("lodger", folder) else File(chosen).absolutePath)
        } catch (error: IOException) {
            throw unpackingFailed(temporary, error)
        } catch (error: UnsatisfiedLinkError) {
            throw unpackingFailed(temporary, error)
        } finally {
            if (folder?.deleteRecursively() == false) removeEarlierCopies(temporary)
        }
    }

    private fun unpackingFailed(folder: File, cause: Throwable) = LodgerException.NativeLibrary(
        "Lodger's native library could not be unpacked into $folder and loaded from there ($cause). " +
            "Set -Djava.io.tmpdir to a folder that is writable and not mounted noexec. On Linux it needs glibc.",
        cause,
    )

    private fun extract(library: String, folder: File): String {
        val system = if (os.startsWith("Windows")) "windows" else os.lowercase().replace(" ", "")
        val platform = "$system-${if (arch == "amd64") "x86_64" else arch}"
        val file = File(folder, System.mapLibraryName(library))
        val contents =
            NativeLibrary::class.java.getResourceAsStream("/lodger/native/$platform/${file.name}")
                ?: throw LodgerException.NativeLibrary(
                    "This jar has no native library for $platform. Use a 64-bit JVM, and a jar that was built for " +
                        "this platform with `make kotlin`.",
                )
        contents.use { Files.copy(it, file.toPath()) }
        return file.path
    }

    private fun bind(path: String) {
        val problem = NativeModel.bind(path.toUtf8() + 0) ?: return
        throw LodgerException.NativeLibrary(
            "$path could not be loaded: ${problem.decodeToString()}. If LODGER_LIBRARY is set, it must name a " +
                "Lodger library for this platform, of this version or a later one.",
        )
    }

    /** Windows cannot delete a library in use, so a later process does. A young folder may be about to be loaded. */
    private fun removeEarlierCopies(temporary: File) {
        val before = System.currentTimeMillis() - TimeUnit.MINUTES.toMillis(10)
        for (folder in temporary.listFiles { _, name -> name.startsWith(FOLDER_PREFIX) }.orEmpty()) {
            if (folder.lastModified() >= before || Files.isSymbolicLink(folder.toPath())) continue
            for (library in listOf("lodger", "lodger_jni")) File(folder, System.mapLibraryName(library)).delete()
            folder.delete()
        }
    }
}
