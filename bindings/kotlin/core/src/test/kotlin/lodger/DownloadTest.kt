package lodger

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.async
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.delay
import kotlinx.coroutines.launch
import kotlinx.coroutines.withTimeout
import org.junit.After
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File
import java.io.RandomAccessFile
import java.math.BigInteger
import java.security.MessageDigest
import kotlin.random.Random

class DownloadTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val server = MockServer()
    private val file by lazy { File(folder.root, "new folder/model.gguf") }
    private val part by lazy { File("$file.part") }
    private val checksum get() = "%064x".format(
        BigInteger(1, MessageDigest.getInstance("SHA-256").digest(server.content)),
    )

    @After
    fun stop() = server.close()

    private suspend fun downloadsWhole(url: String = server.url, options: DownloadOptions.() -> Unit = {}) {
        var last: Pair<Long, Long?>? = null
        Lodger.download(url, file, { bytes, total -> last = bytes to total }, options)
        assertArrayEquals(server.content, file.readBytes())
        assertEquals(file.length() to file.length(), last)
        assertEquals(listOf(file.name), file.parentFile.list()!!.toList())
    }

    /** Cancels a download whose server has gone silent after 100,000 bytes. */
    private suspend fun CoroutineScope.interrupt(url: String = server.url) {
        server.limit = 100_000
        server.stalls = true
        val job = launch { Lodger.download(url, file) }
        eventually("The first bytes arrive") { part.length() == 100_000L }
        withTimeout(10_000) { job.cancelAndJoin() }
        assertFalse(file.exists())
        server.limit = Int.MAX_VALUE
        server.stalls = false
        server.requests.clear()
    }

    @Test
    fun `a file that is there is kept unless its checksum differs`() = test {
        downloadsWhole()
        downloadsWhole { sha256 = checksum.uppercase() }
        assertEquals(1, server.requests.size)
        server.content = Random(2).nextBytes(10)
        downloadsWhole { sha256 = checksum }
    }

    @Test
    fun `an address may be written as people type it`() = test {
        server.instead = { path -> (404 to emptyMap<String, String>()).takeIf { path != "/my Žé 🙂 {1}.gguf" } }
        downloadsWhole(" ${server.url.replace("model", "my Žé%20🙂 {1}")}\n")
    }

    @Test
    fun `a cancelled download resumes`() = test {
        interrupt()
        downloadsWhole { sha256 = checksum }
        assertEquals(listOf("bytes=100000-") to listOf("\"one\""), server.header("Range") to server.header("If-Range"))
    }

    @Test
    fun `a second call waits for the first and then resumes`() = test {
        server.limit = 100_000
        server.stalls = true
        val earlier = AsyncLodger.download(server.url, file)
        eventually("The first bytes arrive") { part.length() == 100_000L }
        server.limit = Int.MAX_VALUE
        server.stalls = false
        val later = async { downloadsWhole() }
        delay(200)
        assertEquals(1, server.requests.size)
        earlier.cancel(true)
        later.await()
        assertEquals(listOf(null, "bytes=100000-"), server.header("Range"))
    }

    @Test
    fun `a file that somebody else has locked is left alone`() = test {
        interrupt()
        RandomAccessFile(part, "rw").use {
            it.channel.lock()
            assertFails<LodgerException.Io>("already being downloaded") { Lodger.download(server.url, file) }
        }
        downloadsWhole()
        assertEquals(listOf("bytes=100000-"), server.header("Range"))
    }

    @Test
    fun `a download that stopped after its last byte is not fetched again`() = test {
        interrupt()
        part.writeBytes(server.content)
        downloadsWhole { sha256 = checksum }
        assertEquals(listOf("bytes=300000-", "bytes=299999-"), server.header("Range"))
    }

    @Test
    fun `cancelling stops the work on a checksum`() = test {
        file.parentFile.mkdirs()
        RandomAccessFile(file, "rw").use { it.setLength(1L shl 36) }
        val job = launch { Lodger.download(server.url, file) { sha256 = checksum } }
        eventually("The file is read") { descriptorsOf(file).isNotEmpty() }
        job.cancelAndJoin()
        assertEquals(emptyList<Int>(), descriptorsOf(file))
    }

    @Test
    fun `broken connections are resumed`() = test {
        server.limit = 70_000
        downloadsWhole()
        assertEquals(listOf(null) + (1..4).map { "bytes=${it * 70_000}-" }, server.header("Range"))
    }

    @Test
    fun `bytes of another file are never kept`() = test {
        val changes = listOf<MockServer.() -> String>(
            { url.also { etag = "\"two\"" } },
            { url.also { honoursIfRange = false }.also { etag = "\"three\"" } },
            { "$url?id=2" },
            { url.also { content = content.copyOf(50_000) } },
        )
        for ((index, change) in changes.withIndex()) {
            interrupt()
            server.content = Random(10 + index).nextBytes(300_000)
            downloadsWhole(server.change())
            file.delete()
        }
    }

    @Test
    fun `it starts again where it cannot resume safely`() = test {
        for (etag in listOf(null, "W/\"weak\"")) {
            server.etag = etag
            interrupt()
            downloadsWhole()
            assertEquals(listOf(null), server.header("Range"))
            file.delete()
        }
        server.etag = "\"one\""
        server.honoursRange = false
        interrupt()
        downloadsWhole()
    }

    @Test
    fun `a wrong checksum leaves no file`() = test {
        assertFails<LodgerException.Io>("wrong SHA-256") {
            Lodger.download(server.url, file) { sha256 = "0".repeat(64) }
        }
        val announced = mapOf("Location" to "/blob", "X-Linked-Etag" to "\"${"1".repeat(64)}\"")
        server.instead = { path -> (302 to announced).takeIf { path != "/blob" } }
        assertFails<LodgerException.Io>("wrong SHA-256") { Lodger.download(server.url, file) }
        assertEquals(emptyList<String>(), file.parentFile.list()!!.toList())
    }

    @Test
    fun `the token follows a redirect only within its origin`() = test {
        MockServer().use { hub ->
            hub.instead = { path -> 307 to mapOf("Location" to if (path == "/moved") server.url else "/moved") }
            downloadsWhole(hub.url) { token = "secret\n" }
            assertEquals(listOf("Bearer secret", "Bearer secret"), hub.header("Authorization"))
            assertEquals(listOf(null), server.header("Authorization"))
        }
    }

    @Test
    fun `failures say what to do and keep what has arrived`() = test {
        val signed = "${server.url}?signature=secret"
        interrupt(signed)
        suspend fun answered(status: Int, location: String = "/") {
            server.instead = { status to mapOf("Location" to location) }
            Lodger.download(signed, file)
        }
        assertFails<LodgerException.NotFound>("model.gguf does not exist") { answered(404) }
        assertFails<LodgerException.Io>("Give a token") { answered(401) }
        assertFails<LodgerException.Io>("HTTP 503") { answered(503) }
        assertFails<LodgerException.Io>("more than 10 times") { answered(302) }
        assertFails<LodgerException.Io>("not https") { answered(302, first.toURI().toString()) }
        assertFails<LodgerException.InvalidArgument>("not an http") { Lodger.download("owner/repo", file) }
        assertFails<LodgerException.InvalidArgument>("sha256") { Lodger.download(server.url, file) { sha256 = "abc" } }
        assertFails<LodgerException.InvalidArgument>("is a folder") { Lodger.download(server.url, folder.root) }
        assertFails<LodgerException.Io>("could not be stored") {
            Lodger.download(server.url, File(part, "under a file"))
        }
        assertEquals(100_000, part.length())
    }

    @Test
    fun `a file that the disk cannot hold is refused at once`() = test {
        interrupt()
        server.instead = { 206 to mapOf("Content-Range" to "bytes 100000-100001/${1L shl 59}") }
        assertFails<LodgerException.Io>("Make room") { Lodger.download(server.url, file) }
    }
}
