package lodger

import kotlinx.coroutines.flow.toList
import kotlinx.serialization.Contextual
import kotlinx.serialization.SerialName
import kotlinx.serialization.Serializable
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonElement
import lodger.example.Light
import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import java.io.File

class StructuredTest {
    enum class Colour {
        @SerialName("red")
        RED,
        BLUE,
    }

    @Serializable
    @JvmInline
    value class Count(val value: UByte)

    @Serializable
    sealed interface Sum {
        @Serializable
        @SerialName("zero")
        data object Zero : Sum

        @Serializable
        @SerialName("next")
        data class Next(val of: Sum) : Sum
    }

    @Serializable
    data class Box<T>(val item: T)

    @Serializable
    data class Everything(
        val text: String,
        val letter: Char,
        val numbers: Triple<Byte, Int, Long>,
        val count: Count,
        val colours: Set<Colour>,
        val byColour: Map<Colour, Boolean?>,
        val byName: Map<String, Short>,
        val boxes: Box<Box<Sum>>,
        @SerialName("next one") val next: Box<Colour>? = null,
    )

    @Serializable
    data class Tree(@Described("Its size.") val weight: Double, val more: JsonElement, val left: Tree? = null)

    @Serializable
    class Picky(val on: Boolean) {
        init {
            require(false) { "Never." }
        }
    }

    @Serializable
    class Unknown(@Contextual val file: File)

    /** Makes the random model close its strings, lists and objects soon. */
    private suspend fun Model.closers() = tokenize("\"]}").associateWith { 4.0 }

    @Test
    fun `a class becomes its schema`() {
        val expected = """{"@ref": "#/@defs/type1", "@defs": {"type1": {"type": "object", "properties": {
            "weight": {"type": "number", "description": "Its size."}, "more": {},
            "left": {"anyOf": [{"@ref": "#/@defs/type1"}, {"type": "null"}]}},
            "required": ["weight", "more"], "additionalProperties": false}}}"""
        assertEquals(Json.parseToJsonElement(expected.replace('@', '$')), Json.parseToJsonElement(schemaOf<Tree>()))
        assertFails<LodgerException.InvalidArgument>("Unknown.file is open, abstract or") { schemaOf<Unknown>() }
        assertFails<LodgerException.InvalidArgument>("keys of the type kotlin.Int") { schemaOf<Map<Int, Int>>() }
    }

    @Test
    fun `whatever a random model writes decodes`() = withModel { model ->
        val closers = model.closers()
        val values = List(12) { round ->
            model.ask<Everything>("Go.", temperature = 1.5) {
                seed = round.toLong()
                logitBias = closers
            }
        }
        assertEquals(values.size, values.toSet().size)
        assertEquals(setOf(true, false), values.map { it.boxes.item.item is Sum.Next }.toSet())
    }

    @Test
    fun `a reply that is cut or refused is an error that keeps its text`() = withModel { model ->
        val cut = model.chat("Go.", maxTokens = 3) { schema = schemaOf<Light>() }.joined()
        val error = runCatching { model.ask<Light>("Go.", maxTokens = 3) }.exceptionOrNull()
        assertEquals(cut.text, (error as LodgerException.BadReply).text)
        assertFails<LodgerException.BadReply>("Raise maxTokens") { cut.decode<Light>() }
        assertFails<LodgerException.BadReply>("Never.") { model.ask<Picky>("Go.") }
        assertFails<LodgerException.InvalidArgument>("Leave out schema") { model.ask<Light>("Go.") { schema = "{}" } }
        assertFails<LodgerException.InvalidArgument>("schema must be a JSON") { model.chat("Go.") { schema = "{" } }
    }

    @Test
    fun `a pattern and a grammar hold`() = withModel { model ->
        assertTrue(Regex("[a-f]{5}").matches(model.complete("Go.") { regex = "[a-f]{5}" }.joined().text))
        assertEquals("Žé 🙂", model.chat("Go.") { grammar = "root ::= \"Žé 🙂\"" }.joined().text)
    }

    @Test
    fun `a call runs only when asked and its result joins the conversation`() = withModel { model ->
        val seen = mutableListOf<Light>()
        val offered = listOf(tool<Unit>("wait", "Waits.") { "" }, tool<Light>("set", "Sets.") { "${seen.add(it)}" })
        val chat = model.conversation()
        val pieces = chat.chat("Go.") {
            tools = offered
            toolChoice = "set"
            parallelToolCalls = false
        }.toList()
        val call = pieces.last().toolCalls.single()
        assertEquals(FinishReason.TOOL_CALLS to "set", pieces.last().finishReason to call.name)
        val deltas = pieces.flatMap { it.toolCallDeltas }
        assertEquals(call.arguments, deltas.filter { it.id == call.id }.joinToString("") { it.arguments })
        assertEquals(emptyList<Light>(), seen)

        val result = call.execute()
        assertEquals(listOf(Json.decodeFromString<Light>(call.arguments)), seen)
        assertEquals(Message.toolResult(call.id, "true").withName("set"), result)
        val last = chat.chat(listOf(result), maxTokens = 2) { tools = offered }.joined()
        val made = Message.assistant("").withToolCalls(listOf(call))
        assertEquals(listOf(Message.user("Go."), made, result, Message.assistant(last.text)), chat.messages)
    }

    @Test
    fun `a call that is cut cannot run and stays out of the history`() = withModel { model ->
        val calling: ChatOptions.() -> Unit = {
            tools = listOf(tool<Light>("set", "Sets.") { throw AssertionError() })
            toolChoice = "set"
            parallelToolCalls = false
        }
        val whole = model.chat("Go.", options = calling).joined()
        val inArguments = (whole.tokens.size - 1 downTo 1).first { size ->
            model.chat("Go.", size, options = calling).joined().toolCalls.any { !it.arguments.endsWith("}") }
        }
        val cut = model.chat("Go.", inArguments, options = calling).joined()
        assertFails<LodgerException.BadReply>("cut short") { cut.toolCalls.single().execute() }
        assertEquals(Message.assistant(""), cut.toMessage())
    }

    @Test
    fun `a tool given as text only reaches the template`() = withModel { model ->
        val offered = model.chat("Go.", maxTokens = 8) {
            tools = listOf(Tool("f", "Does.", "{}"))
            chatTemplate = "Call {{ tools[0].function.name }}."
        }.joined()
        val raw = model.complete("Call f.", maxTokens = 8).joined()
        assertEquals(raw.tokens to raw.text, offered.tokens to offered.text)
    }

    @Test
    fun `reasoning comes apart from the answer`() = withModel(File(models, "thinker")) { model ->
        val ids = model.tokenize("Z</think>", special = true)
        val thinking: ChatOptions.() -> Unit = {
            logitBias = mapOf(ids[0] to 100.0, ids[1] to 50.0)
            presencePenalty = 100.0
        }
        val plain = model.chat("Go.", maxTokens = 2, options = thinking).joined()
        assertEquals("Z</think>" to 0, plain.text to plain.usage!!.reasoningTokens)
        val parsed = model.chat("Go.", maxTokens = 2) {
            thinking()
            parseReply = true
        }.joined()
        assertEquals("Z" to "", parsed.reasoning to parsed.text)
        assertEquals(ids.size, parsed.usage!!.reasoningTokens)

        val chat = model.conversation()
        val reply = chat.chat("Go.") {
            thinking()
            regex = "yes"
        }.joined()
        assertEquals("Z" to "yes", reply.reasoning to reply.text)
        assertEquals(Message.assistant("yes").withReasoning("Z"), chat.messages.last())
    }
}
