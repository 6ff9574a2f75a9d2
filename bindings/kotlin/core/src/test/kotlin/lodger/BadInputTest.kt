package lodger

import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File
import java.io.RandomAccessFile

class BadInputTest {
    @get:Rule
    val folder = TemporaryFolder()

    private fun fileOf(bytes: ByteArray) = folder.newFile().apply { writeBytes(bytes) }

    @Test
    fun `a wrong file is named`() = test {
        assertFails<LodgerException.NotFound>("absent.gguf") { Lodger.load(File(folder.root, "absent.gguf")) }
        assertFails<LodgerException.NotFound>("Lodger.download") { Lodger.load("owner/repo:Q8_0") }
        assertFails<LodgerException.BadModel>("page") { Lodger.load(fileOf("<!DOCTYPE html><html>".toByteArray())) }
        assertFails<LodgerException.BadModel>("cut short") { Lodger.load(fileOf(first.readBytes().copyOf(40_000))) }
        assertFails<LodgerException.InvalidArgument>("zero byte") { Lodger.load("${first.path}\u0000.txt") }
        assertFails<LodgerException.InvalidArgument>("empty") { Lodger.load("") }
    }

    @Test
    fun `a descriptor loads from any offset and may then be closed`() = test {
        val bytes = first.readBytes()
        val expected = Lodger.load(first).use { it.chat("Hi", maxTokens = 8).joined().tokens }
        for (offset in listOf(0, 1, 4099)) {
            val archive = fileOf(ByteArray(offset) + bytes + ByteArray(7))
            val model = archive.inputStream().use {
                Lodger.open(
                    ModelSource.ofDescriptor(descriptorsOf(archive).single(), offset.toLong(), bytes.size.toLong()),
                )
            }
            assertEquals(expected, model.use { it.chat("Hi", maxTokens = 8).joined().tokens })
        }
    }

    @Test
    fun `a closed or unseekable descriptor or a wrong range is refused`() = test {
        assertFails<LodgerException.InvalidArgument>("is not open") { Lodger.load(ModelSource.ofDescriptor(99_999)) }
        assertFails<LodgerException.InvalidArgument>("negative") { ModelSource.ofDescriptor(0, offset = -1) }

        val pipe = File(folder.root, "pipe")
        assertEquals(0, ProcessBuilder("mkfifo", pipe.path).start().waitFor())
        RandomAccessFile(pipe, "rw").use {
            val source = ModelSource.ofDescriptor(descriptorsOf(pipe).single())
            assertFails<LodgerException.InvalidArgument>("Copy the model to a file") { Lodger.load(source) }
        }
        val short = fileOf(ByteArray(10))
        short.inputStream().use {
            val source = ModelSource.ofDescriptor(descriptorsOf(short).single(), 4, 5_000_000_000)
            assertFails<LodgerException.InvalidArgument>("5,000,000,000") { Lodger.load(source) }
        }
    }

    @Test
    fun `too little memory is foretold and refused`() = test {
        suspend fun memory(bytes: Long) = Lodger.describe(ModelSource.of(first)) { availableMemory = bytes }.memory!!
        val ample = memory(1L shl 40)
        assertEquals(MemoryVerdict.FITS to (1L shl 40), ample.verdict to ample.availableBytes)
        assertEquals(MemoryVerdict.TIGHT, memory(ample.totalBytes - 1).verdict)
        val scarce = memory(ample.weightBytes / 2)
        assertEquals(MemoryVerdict.TOO_LARGE, scarce.verdict)
        assertTrue(scarce.advice.isNotEmpty())
        assertFails<LodgerException.OutOfMemory>(scarce.advice) {
            Lodger.load(first) { availableMemory = scarce.availableBytes }
        }
    }

    @Test
    fun `a result that the Java heap cannot hold is an exception`() = withModel { model ->
        val longest = (0..300).maxBy { model.detokenize(listOf(it), special = true).length }
        val tokens = object : AbstractList<Int>() {
            override val size = (Runtime.getRuntime().maxMemory() / 8).toInt()

            override fun get(index: Int) = longest
        }
        assertFails<LodgerException.OutOfMemory>("Java heap") { model.detokenize(tokens, special = true) }
    }

    @Test
    fun `every call after unload throws`() = withModel { model ->
        val conversation = model.conversation()
        val earlier = model.chat("Made before the unload.")
        model.unload()
        val calls = listOf<suspend () -> Any>(
            { earlier.joined() },
            { conversation.chat("Hi").joined() },
            { model.complete("Hi").joined() },
            { model.tokenize("Hi") },
            { model.detokenize(listOf(1)) },
            { model.renderPrompt(listOf(Message.user("Hi"))) },
            { model.logits(listOf(1)) },
            { model.describe() },
            { model.bench() },
            { model.save(File(folder.root, "out.gguf")) },
            { model.trim() },
        )
        calls.forEach { assertFails<LodgerException.Unloaded>("The model has been closed") { it() } }
    }

    @Test
    fun `a wrong option or request is refused by name`() = withModel(options = { contextSize = 64 }) { model ->
        suspend fun chat(options: ChatOptions.() -> Unit) = model.chat("Hi", options = options).joined()
        assertFails<LodgerException.InvalidArgument>("threads") { Lodger.load(first) { threads = 0 } }
        assertFails<LodgerException.InvalidArgument>("top_p") { chat { topP = 2.0 } }
        assertFails<LodgerException.InvalidArgument>("temperature") { chat { temperature = Double.NaN } }
        assertFails<LodgerException.InvalidArgument>("java.io.File") {
            chat { templateVariables = mapOf("a" to first) }
        }
        assertFails<LodgerException.InvalidArgument>("the tool add") { Tool("add", "", "{") }
        assertFails<LodgerException>("tools") { chat { tools = listOf(Tool("add", "", "{}")) } }
        val loop = mutableListOf<Any>().apply { add(this) }
        assertFails<LodgerException.Limit>("holds itself") { chat { templateVariables = mapOf("a" to loop) } }
        assertFails<LodgerException.InvalidArgument>("surrogate") { model.chat("🙂".take(1)).joined() }
        assertFails<LodgerException.ContextFull>("64") { model.chat("Z".repeat(64)).joined() }
        assertFails<LodgerException.InvalidArgument>("0 tokens") { model.logits(emptyList()) }
        assertFails<LodgerException.InvalidArgument>("-1") { model.logits(listOf(1), first = -1) }
        assertEquals(1, model.chat("Still here.", maxTokens = 1).joined().tokens.size)
    }
}
