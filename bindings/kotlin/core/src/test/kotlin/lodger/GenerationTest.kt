package lodger

import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.toList
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertNotEquals
import org.junit.Assert.assertNull
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File
import kotlin.math.exp
import kotlin.math.ln

class GenerationTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val awkward = "a\u0000b 🙂 Žé 模型 \"\\\n"

    private fun command(vararg arguments: String): Fields {
        val process = ProcessBuilder(System.getProperty("command"), *arguments, "--json").start()
        process.outputStream.close()
        val output = process.inputStream.readBytes().decodeToString()
        assertEquals(process.errorStream.readBytes().decodeToString(), 0, process.waitFor())
        return Fields(output)
    }

    @Test
    fun `a chat gives the tokens and text of the command`() = test {
        val expected = command("run", first.path, "Name three rivers.", "--max-tokens", "64")
        val model = Lodger.load(first.path)
        val pieces = model.chat("Name three rivers.", maxTokens = 64).toList()
        model.unload()
        assertEquals(expected.texts("tokens").map { it.toInt() }, pieces.flatMap { it.tokens })
        assertEquals(expected.text("text"), pieces.joinToString("") { it.text })
        assertEquals(listOf(pieces.last()), pieces.filter { it.finishReason != null })
        assertEquals(expected.int("prompt_tokens"), pieces.last().usage!!.promptTokens)
        assertEquals(expected.texts("tokens").size, pieces.last().usage!!.generatedTokens)
    }

    @Test
    fun `each sampling option acts as the flag of the command does`() = withModel { model ->
        val cases = mapOf<String, GenerateOptions.() -> Unit>(
            "" to {},
            "--top-k=3" to { topK = 3 },
            "--top-p=0.3" to { topP = 0.3 },
            "--min-p=0.6" to { minP = 0.6 },
            "--repeat-penalty=3" to { repeatPenalty = 3.0 },
            "--presence-penalty=-2" to { presencePenalty = -2.0 },
            "--frequency-penalty=-2" to { frequencyPenalty = -2.0 },
            "--logit-bias=70=5" to { logitBias = mapOf(70 to 5.0) },
        )
        val common = arrayOf("run", first.path, "--raw", "Once", "--max-tokens=40", "--temperature=0.9", "--seed=-7")
        val replies = cases.map { (flag, option) ->
            val expected = command(*common, *listOf(flag).filter { it.isNotEmpty() }.toTypedArray())
            val reply = model.complete("Once", maxTokens = 40, temperature = 0.9) {
                seed = -7
                option()
            }.joined()
            assertEquals(flag, expected.texts("tokens").map { it.toInt() }, reply.tokens)
            assertEquals(-7, reply.usage!!.seed)
            reply.tokens
        }
        assertEquals(cases.size, replies.toSet().size)
    }

    @Test
    fun `emoji and NUL cross intact in both directions`() = withModel { model ->
        assertEquals(awkward, model.detokenize(model.tokenize(awkward)))
        assertTrue(awkward in model.renderPrompt(listOf(Message.user(awkward))))

        // One token a byte; modified UTF-8 would make eight. Each is favoured until it has been used once.
        val bytes = model.tokenize("🙂\u0000")
        assertEquals(5, bytes.size)
        val reply = model.chat("Smile.", maxTokens = 5, temperature = 0.0) {
            logitBias = bytes.withIndex().associate { (index, id) -> id to 200.0 - 20 * index }
            presencePenalty = 100.0
        }
        assertEquals("🙂\u0000", reply.joined().text)

        val odd = first.copyTo(File(folder.root, "Žé 模型 🙂.gguf"))
        Lodger.load(odd).unload()
        assertFails<LodgerException.NotFound>("🙂 模型") { Lodger.load("${folder.root}/🙂 模型.gguf") }
    }

    @Test
    fun `a stop string and a full context are reported`() = withModel(options = { contextSize = 32 }) { model ->
        val id = model.tokenize("Z").single()
        val stopped = model.complete("Once") {
            logitBias = mapOf(id to 100.0)
            stop = listOf("ZZ")
        }.joined()
        assertEquals(Triple("", listOf(id, id), FinishReason.STOP), stopped.run { Triple(text, tokens, finishReason) })
        assertEquals("ZZ", stopped.usage!!.stopSequence)

        val full = model.complete(listOf(1, 2), options = endless).joined()
        assertEquals(30 to FinishReason.LENGTH, full.tokens.size to full.finishReason)
        assertTrue(full.usage!!.contextFull && full.usage.tokensPerSecond > 0)
    }

    @Test
    fun `log-probabilities agree with logits`() = withModel { model ->
        val prompt = model.tokenize("<s>Once upon", special = true)
        assertTrue(prompt.size < model.tokenize("<s>Once upon").size)
        assertEquals("<s>Once upon", model.detokenize(prompt, special = true))
        val rows = model.logits(prompt, first = 1)
        assertEquals(List(prompt.size - 1) { 301 }, rows.map { it.size })
        assertArrayEquals(rows.last(), model.logits(prompt).single(), 0f)

        val total = ln(rows.last().sumOf { exp(it.toDouble()) })
        val best = rows.last().indices.sortedByDescending { rows.last()[it] }.take(3)
        val entry = model.complete(prompt, maxTokens = 1) { logprobs = 3 }.joined().logprobs.single()
        assertEquals(best, entry.top.map { it.id })
        (entry.top + entry).forEach { assertEquals(rows.last()[it.id] - total, it.logprob, 1e-5) }
    }

    @Test
    fun `tools and documents and variables reach the template in order`() = test {
        val messages = listOf(
            Message.assistant("").withToolCalls(listOf(ToolCall("1", "add", """{"z": 1}"""))).withReasoning("Hm."),
            Message.toolResult("1", "2").withName("add"),
        )
        val prompt = Lodger.renderPrompt(messages) {
            chatTemplate = "{{ tools | tojson }}|{{ documents[0].title }}|{{ mood | tojson }}|" +
                "{{ messages[0].tool_calls[0].function.arguments.z }}|{{ messages[0].reasoning_content }}|" +
                "{{ messages[1].tool_call_id }}{{ messages[1].name }}|{{ add_generation_prompt }}"
            tools = listOf(Tool("add", "Adds <two>.", """{"z": 1.50, "a": []}"""))
            documents = listOf(mapOf("title" to "Rivers"))
            templateVariables = mapOf("mood" to listOf(true, null, 2))
            addGenerationPrompt = false
        }
        val tool = """{"type": "function", "function": {"name": "add", "description": "Adds <two>.", """ +
            """"parameters": {"z": 1.5, "a": []}}}"""
        assertEquals("[$tool]|Rivers|[true, null, 2]|1|Hm.|1add|False", prompt)
    }

    @Test
    fun `think reaches the template`() = withModel { model ->
        val prompt = model.renderPrompt(listOf(Message.user("Hi"))) {
            chatTemplate = "{{ enable_thinking }}"
            think = false
        }
        assertEquals("False", prompt)
    }

    @Test
    fun `the last message can be continued`() = withModel { model ->
        val prompt = model.renderPrompt(listOf(Message.assistant("The Nile"))) { continueFinalMessage = true }
        assertEquals("<s>assistant\nThe Nile", prompt)

        val letter = model.tokenize("Z").single()
        val chat = model.conversation()
        chat.chat(listOf(Message.user("Name one."), Message.assistant("The ")), maxTokens = 2) {
            continueFinalMessage = true
            logitBias = mapOf(letter to 100.0)
        }.joined()
        assertEquals(listOf(Message.user("Name one."), Message.assistant("The ZZ")), chat.messages)
    }

    @Test
    fun `a flow is cold and more collectors than a shared pool has threads get the same reply`() = withModel { model ->
        val messages = mutableListOf(Message.user("Hello"))
        val reply = model.chat(messages, maxTokens = 8)
        messages.clear()
        assertEquals(1, List(80) { async { reply.joined().tokens } }.awaitAll().toSet().size)
    }

    @Test
    fun `a conversation keeps whole and stopped turns but not failed ones`() =
        withModel(options = longContext) { model ->
            val chat = model.conversation("Be brief.")
            val letter = model.tokenize("Z").single()
            val spell: ChatOptions.() -> Unit = { logitBias = mapOf(letter to 100.0) }
            chat.chat("One", maxTokens = 3, options = spell).joined()
            assertTrue(chat.chat("Two", maxTokens = 2, options = spell).joined().usage!!.cachedTokens > 0)
            val stopped = chat.chat("Three", options = spell).first()
            val history = listOf("Be brief.", "One", "ZZZ", "Two", "ZZ", "Three", stopped.text)

            // Asked to "show", the template refuses with what it was given.
            assertFails<LodgerException.Template>(history.joinToString("\", \"")) { chat.chat("show").joined() }
            assertEquals(history, chat.messages.map { it.content })

            List(2) { async { chat.chat("Together", maxTokens = 1).joined() } }.awaitAll()
            assertEquals(history.size + 4, chat.messages.size)
        }

    @Test
    fun `a description follows the loading options`() = test {
        val expected = command("inspect", firstFolder.path)
        val plain = Lodger.describe(ModelSource.of(firstFolder))
        assertEquals(listOf("llama", "safetensors", null), listOf(plain.architecture, plain.format, plain.problem))
        assertEquals(expected.long("parameters"), plain.parameters)
        assertEquals(listOf(8192, 1 shl 20, 301), plain.run { listOf(contextSize, trainedContextSize, vocabularySize) })
        assertTrue(plain.hasChatTemplate)
        val draftBytes = listOf(null, "q4_0").map { recipe ->
            val described = Lodger.describe(ModelSource.of(first)) {
                draft = firstFolder
                draftQuant = recipe
            }
            Fields(described.json).child("draft")!!.long("weight_bytes")
        }
        assertTrue(draftBytes[0] > draftBytes[1])

        Lodger.load(firstFolder) {
            contextSize = 100
            kv = KvType.Q8_0
            quant = "q8_0"
            threads = 3
            cacheDir = folder.root
        }.use { model ->
            val changed = model.describe(details = true)
            assertEquals(100, changed.contextSize)
            assertTrue(changed.memory!!.stateBytesPerToken < plain.memory!!.stateBytesPerToken)
            assertTrue(changed.memory.weightBytes < plain.memory.weightBytes)
            assertEquals(3, Fields(changed.json).child("backend")!!.int("threads"))
            assertNotEquals(emptyList<String>(), Fields(changed.json).texts("plan"))
        }
        Lodger.load(first) { device = "reference" }.use {
            assertEquals("reference", it.chat("Hi", maxTokens = 1).joined().usage!!.device)
        }
    }

    @Test
    fun `save writes the file that the command writes`() = test {
        val fractions = mutableListOf<Double>()
        val file = File(folder.root, "saved.gguf")
        Lodger.open(ModelSource.of(firstFolder)) { quant = "q8_0" }.use { it.save(file, fractions::add) }
        assertArrayEquals(first.readBytes(), file.readBytes())
        assertEquals(1.0, fractions.last(), 0.0)
    }

    @Test
    fun `trim drops kept prompts and changes no result`() = withModel { model ->
        val reply = model.chat("A prompt that is long enough to be kept.", maxTokens = 8)
        val before = reply.joined()
        assertTrue(reply.joined().usage!!.cachedTokens > 0)
        model.trim()
        assertEquals(before.tokens to 0, reply.joined().run { tokens to usage!!.cachedTokens })
    }

    @Test
    fun `bench and doctor report`() = withModel { model ->
        val result = model.bench {
            prompt = 0
            generate = 4
            depth = 5
            parallel = 2
            repeat = 1
        }
        assertNull(result.promptTokensPerSecond)
        assertTrue(result.generateTokensPerSecond!! > 0)
        assertEquals(
            listOf(4, 5, 2, 1),
            listOf("generate", "depth", "parallel", "repeat").map(Fields(result.json)::int),
        )

        val diagnosis = Lodger.doctor()
        assertTrue(diagnosis.json, diagnosis.ok)
        assertEquals(command("doctor").child("build")!!.text("version"), diagnosis.version)
    }
}
