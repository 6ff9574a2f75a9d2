package lodger

import android.content.ContentProvider
import android.content.ContentValues
import android.content.res.AssetFileDescriptor
import android.database.Cursor
import android.database.MatrixCursor
import android.net.Uri
import android.os.Looper
import android.os.ParcelFileDescriptor
import org.junit.Assert.assertTrue
import org.robolectric.Robolectric
import org.robolectric.Shadows.shadowOf
import java.io.File
import java.time.Duration

/** The folder that tests/kotlin/conftest.py fills. */
val models = File(System.getProperty("models"))

/** Runs the main thread until something holds. */
fun await(what: String, holds: () -> Boolean) {
    val deadline = System.currentTimeMillis() + 120_000
    while (!holds()) {
        assertTrue(what, System.currentTimeMillis() < deadline)
        Thread.sleep(10)
        shadowOf(Looper.getMainLooper()).idleFor(Duration.ofMillis(20))
    }
}

fun isMapped(file: File) = file.canonicalPath in File("/proc/self/maps").readText()

/** Another app's documents. A URI names a file, and may name a part of it. */
class Documents : ContentProvider() {
    override fun openAssetFile(uri: Uri, mode: String): AssetFileDescriptor {
        if (uri.path == "/private") throw SecurityException("Permission Denial")
        return AssetFileDescriptor(
            ParcelFileDescriptor.open(File(uri.path!!), ParcelFileDescriptor.MODE_READ_ONLY),
            uri.getQueryParameter("offset")?.toLong() ?: 0,
            uri.getQueryParameter("length")?.toLong() ?: AssetFileDescriptor.UNKNOWN_LENGTH,
        )
    }

    override fun query(
        uri: Uri,
        columns: Array<String>?,
        where: String?,
        values: Array<String>?,
        order: String?,
    ): Cursor = MatrixCursor(columns).apply { addRow(arrayOf("My ${uri.lastPathSegment}")) }

    override fun onCreate() = true

    override fun getType(uri: Uri) = null

    override fun insert(uri: Uri, values: ContentValues?) = null

    override fun delete(uri: Uri, where: String?, values: Array<String>?) = 0

    override fun update(uri: Uri, row: ContentValues?, where: String?, values: Array<String>?) = 0

    companion object {
        fun uriOf(file: File, query: String = ""): Uri = Uri.parse("content://documents${file.path}$query")
    }
}

/** What Android does as an app starts: it makes the providers that the library's manifest names. */
fun startProviders() {
    val manifest = File(System.getProperty("manifest")).readText()
    val name = Regex("""<provider\s+android:name="([^"]+)"""").find(manifest)!!.groupValues[1]
    Robolectric.setupContentProvider(Class.forName(name).asSubclass(ContentProvider::class.java), "installer")
    Robolectric.setupContentProvider(Documents::class.java, "documents")
}
