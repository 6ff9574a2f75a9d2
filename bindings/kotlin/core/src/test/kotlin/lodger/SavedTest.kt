package lodger

import org.junit.Assert.assertEquals
import org.junit.Assert.assertNotEquals
import org.junit.Assert.assertNull
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File

class SavedTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val adapter = File(models, "poet")
    private val digits: ChatOptions.() -> Unit = {
        regex = "[0-9]{9}"
        logprobs = 1
    }

    private fun Piece.bits() = logprobs.map { it.id to it.logprob }

    @Test
    fun `a restored conversation goes on as the live one does`() = withModel { model ->
        val file = folder.newFile()
        val live = model.conversation("Žé 🙂")
        val poet: ChatOptions.() -> Unit = {
            digits()
            lora = "poet"
        }
        assertEquals("poet", model.addLora(Lora(adapter)))
        live.chat("Hi", options = poet).joined()
        val saved = live.save(file)
        val history = live.messages
        val expected = live.chat("More", options = poet).joined()
        model.trim()

        val chat = model.conversation()
        assertEquals("lora", chat.restore(file).rebuildReason)
        val restored = chat.restore(file, poet)
        assertNull(restored.notice)
        assertEquals(history, chat.messages)
        val reply = chat.chat("More", options = poet).joined()
        assertTrue(saved > 30)
        assertEquals(listOf(saved, saved), listOf(restored.restoredTokens, reply.usage!!.cachedTokens))
        assertEquals(expected.bits(), reply.bits())
        assertNotEquals(expected.bits(), model.conversation(history).chat("More", options = digits).joined().bits())
    }

    @Test
    fun `the sample of format 1 opens, from Java too`() = withModel { model ->
        val chat = AsyncModel(model).conversation()
        assertTrue("rereads" in chat.restore(File(models, "format-1.chat")).get().notice!!)
        val call = ToolCall("a", "count", """{"of": "🙂"}""")
        val expected =
            listOf(
                Message.system("Žé"),
                Message.user("Count."),
                Message.assistant("").withReasoning("Hm.").withToolCalls(listOf(call)),
                Message.toolResult("a", "7"),
                Message.assistant("7"),
            )
        assertEquals(expected, chat.messages)
        val file = File(folder.root, "again")
        assertEquals(0, chat.save(file).get())
        assertEquals(expected, model.conversation().also { it.restore(file) }.messages)
    }

    @Test
    fun `another file is neither read nor replaced, and a turn cannot restore`() = withModel { model ->
        val file = folder.newFile().apply { writeText("My notes") }
        val chat = model.conversation("Stay.")
        assertFails<LodgerException.BadConversation>("not a saved conversation") { chat.restore(file) }
        assertFails<LodgerException.BadConversation>("not a saved conversation") { chat.save(file) }
        assertFails<LodgerException.InvalidArgument>("middle of a turn") {
            chat.chat("Hi", options = endless).collect { chat.restore(file) }
        }
        assertEquals("My notes" to listOf(Message.system("Stay.")), file.readText() to chat.messages)
        assertTrue(exceptionOf(15, "") is LodgerException.Device)
    }

    @Test
    fun `the oldest turns are dropped on request`() = withModel(options = { contextSize = 128 }) { model ->
        val chat = model.conversation(listOf(Message.user("1".repeat(60)), Message.assistant("2".repeat(60))))
        assertFails<LodgerException.ContextFull>("128") { chat.chat("Hi").joined() }
        val reply = chat.chat("Hi", maxTokens = 2) { onFull = OnFull.DROP_OLDEST }.joined()
        assertEquals(2 to 4, reply.usage!!.droppedMessages to chat.messages.size)
    }

    @Test
    fun `a draft changes no token, and an adapter can be turned off`() = test {
        suspend fun reply(name: String? = null, options: LoadOptions.() -> Unit) =
            Lodger.load(first, options = options).use { it.chat("Hi", maxTokens = 24) { lora = name }.joined() }

        val plain =
            reply {
                speculate = false
                gpuMemory = 0
            }
        val drafted = reply { draft = first }
        assertEquals(plain.tokens to 0, drafted.tokens to plain.usage!!.draftedTokens)
        assertTrue(drafted.usage!!.acceptedTokens > 0)
        assertNotEquals(plain.tokens, reply { lora = listOf(Lora(adapter, scale = 2.0)) }.tokens)
        assertEquals(plain.tokens, reply("") { lora = listOf(Lora(adapter)) }.tokens)
    }
}
