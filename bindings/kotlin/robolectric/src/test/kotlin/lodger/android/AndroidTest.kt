package lodger.android

import android.app.ActivityManager
import android.content.ComponentCallbacks2
import android.os.ParcelFileDescriptor
import kotlinx.coroutines.runBlocking
import lodger.Documents
import lodger.Lodger
import lodger.LodgerException
import lodger.MemoryVerdict
import lodger.ModelSource
import lodger.await
import lodger.joined
import lodger.models
import lodger.startProviders
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertThrows
import org.junit.Assert.assertTrue
import org.junit.Before
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import org.junit.runner.RunWith
import org.robolectric.RobolectricTestRunner
import org.robolectric.RuntimeEnvironment
import org.robolectric.Shadows.shadowOf
import org.robolectric.annotation.Config
import org.robolectric.shadows.ShadowLog
import java.io.File

@RunWith(RobolectricTestRunner::class)
@Config(sdk = [35], manifest = Config.NONE)
class AndroidTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val app = RuntimeEnvironment.getApplication()
    private val file = File(models, "first.gguf")

    @Before
    fun start() = startProviders()

    private fun reply(source: ModelSource) = runBlocking {
        Lodger.load(source).use { it.chat("A secret.", maxTokens = 8).joined().tokens }
    }

    private inline fun <reified T : LodgerException> assertRefused(saying: String, source: ModelSource) {
        val message = assertThrows(T::class.java) { reply(source) }.message!!
        assertTrue(message, saying in message)
    }

    private fun logs() = ShadowLog.getLogsForTag("Lodger").map { it.msg }

    @Test
    fun `a content URI may be a whole file or an unaligned part of one`() {
        val expected = reply(ModelSource.of(file))
        assertEquals(expected, reply(LodgerAndroid.fromUri(app, Documents.uriOf(file))))
        val archive = folder.newFile().apply { writeBytes(ByteArray(4099) + file.readBytes() + ByteArray(5)) }
        assertEquals(
            expected,
            reply(LodgerAndroid.fromUri(app, Documents.uriOf(archive, "?offset=4099&length=${file.length()}"))),
        )

        val short = Documents.uriOf(archive, "?offset=4099&length=${file.length() / 2}")
        assertRefused<LodgerException.BadModel>("cut short", LodgerAndroid.fromUri(app, short))
        assertRefused<LodgerException.BadModel>(
            "empty",
            LodgerAndroid.fromUri(app, Documents.uriOf(archive, "?length=0")),
        )
        assertRefused<LodgerException.NotFound>(
            "Pick the file again",
            LodgerAndroid.fromUri(app, Documents.uriOf(File("/gone"))),
        )
        assertRefused<LodgerException.Io>("may not read", LodgerAndroid.fromUri(app, Documents.uriOf(File("/private"))))
        assertFalse(File("/proc/self/fd").listFiles()!!.any { it.canonicalFile == archive.canonicalFile })
    }

    @Test
    fun `a descriptor stays open and a closed one is refused`() {
        val descriptor = ParcelFileDescriptor.open(file, ParcelFileDescriptor.MODE_READ_ONLY)
        val source = LodgerAndroid.fromDescriptor(descriptor)
        assertEquals(reply(source), reply(source))
        descriptor.close()
        assertRefused<LodgerException.InvalidArgument>("closed", source)
    }

    @Test
    fun `an asset loads if it is stored uncompressed`() {
        @Suppress("DEPRECATION")
        app.assets.addAssetPath(File(models, "app.apk").path)
        assertEquals(reply(ModelSource.of(file)), reply(LodgerAndroid.fromAsset(app, "stored.gguf")))
        assertRefused<LodgerException.Unsupported>(
            "noCompress += \"gguf\"",
            LodgerAndroid.fromAsset(app, "deflated.gguf"),
        )
        assertRefused<LodgerException.NotFound>("no asset absent.gguf", LodgerAndroid.fromAsset(app, "absent.gguf"))
    }

    @Test
    fun `the verdict uses the figure of ActivityManager`() = runBlocking {
        val scarce = ActivityManager.MemoryInfo().apply { availMem = 20_000 }
        shadowOf(app.getSystemService(ActivityManager::class.java)).setMemoryInfo(scarce)
        val memory = Lodger.describe(ModelSource.of(file)).memory!!
        assertEquals(MemoryVerdict.TOO_LARGE to 20_000L, memory.verdict to memory.availableBytes)
        assertRefused<LodgerException.OutOfMemory>(memory.advice, ModelSource.of(file))
        Lodger.load(file) { availableMemory = null }.unload()
    }

    @Test
    fun `packed weights go to the cache of the app`() = runBlocking {
        Lodger.load(File(models, "slow")) { quant = "q8_0" }.use {
            await("The cache is written") { File(app.cacheDir, "lodger").walk().any { it.length() > 1_000_000 } }
        }
    }

    @Test
    fun `onTrimMemory gives memory back and the log holds no text of the chat`() = runBlocking {
        LodgerAndroid.install(app)
        Lodger.load(file).use { model ->
            val reply = model.chat("A secret that is long enough to be kept.", maxTokens = 4)
            reply.joined()
            assertTrue(reply.joined().usage!!.cachedTokens > 0)
            app.onTrimMemory(ComponentCallbacks2.TRIM_MEMORY_UI_HIDDEN)
            await("The model is trimmed") { logs().any { "Gave back" in it } }
            assertEquals(0, reply.joined().usage!!.cachedTokens)
            assertThrows(LodgerException.Template::class.java) { runBlocking { model.chat("show").joined() } }
        }
        assertEquals(listOf("Loaded", "Gave", "Unloaded"), logs().map { it.substringBefore(' ') })
        assertFalse(logs().any { "secret" in it })
    }
}
