package lodger

import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.FlowCollector
import kotlinx.coroutines.flow.flow
import java.io.File

/**
 * A language model. Any function may be called from any coroutine, in any order, and only [close] blocks.
 *
 * Replies are cold flows: each collection generates anew, and cancelling it stops the work. [logits], [bench] and
 * [save] return at once when cancelled, but their work stops only when it is done or the model is unloaded.
 */
public class Model internal constructor(internal val native: NativeModel) : AutoCloseable {
    @Volatile
    internal var unloading = false
        private set

    /** The reply to one message from the user. */
    public fun chat(
        prompt: String,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: ChatOptions.() -> Unit = {},
    ): Flow<Piece> = chat(listOf(Message.user(prompt)), maxTokens, temperature, options)

    /** The next reply in a chat. */
    public fun chat(
        messages: List<Message>,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: ChatOptions.() -> Unit = {},
    ): Flow<Piece> = reply(messages, ChatOptions().filled(maxTokens, temperature, options))

    /** Continues a text with no template. Control tokens in it are read, so never build it from untrusted text. */
    public fun complete(
        prompt: String,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: GenerateOptions.() -> Unit = {},
    ): Flow<Piece> = generate(GenerateOptions().filled(maxTokens, temperature, options).fields() + ("prompt" to prompt))

    /** Continues exactly these token ids. */
    public fun complete(
        tokens: List<Int>,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: GenerateOptions.() -> Unit = {},
    ): Flow<Piece> =
        generate(GenerateOptions().filled(maxTokens, temperature, options).fields() + ("prompt" to tokens.toList()))

    /** A chat that keeps its history. */
    public fun conversation(system: String? = null): Conversation =
        conversation(listOfNotNull(system?.let(Message::system)))

    /** A chat that goes on from [history]. */
    public fun conversation(history: List<Message>): Conversation = Conversation(this, history.toList())

    /** A vector for each text, the same whatever the others are. Cancelling stops the work. */
    public suspend fun embed(texts: List<String>, options: EmbedOptions.() -> Unit = {}): Embeddings =
        embedInput(texts.toList(), options)

    /** As [embed], for token ids. The model's own frame, such as CLS and SEP, is added where they lack it. */
    public suspend fun embedTokens(texts: List<List<Int>>, options: EmbedOptions.() -> Unit = {}): Embeddings =
        embedInput(texts.map { it.toList() }, options)

    /** Scores how well each document answers [query]. Cancelling stops the work. */
    public suspend fun rerank(query: String, documents: List<String>, options: RerankOptions.() -> Unit = {}): Ranking {
        val request = RerankOptions().apply(options).fields() + ("query" to query) + ("documents" to documents.toList())
        val (rows, usage) = native.readRows { native.rerank(request.toJson()) }
        return Ranking(rows.map { it.single() }, usage)
    }

    /** With [special], the spellings of control tokens are read. [addBos] begins with BOS, if the model wants one. */
    public suspend fun tokenize(text: String, special: Boolean = false, addBos: Boolean = false): List<Int> =
        offload { native.tokenize(text.toUtf8(), special, addBos).asList() }

    /** With [special], control tokens are spelt out. Part of a character becomes U+FFFD. */
    public suspend fun detokenize(tokens: List<Int>, special: Boolean = false): String =
        offload { native.detokenize(tokens.toIntArray(), special).decodeToString() }

    /** The prompt that the chat template makes of these messages. */
    public suspend fun renderPrompt(messages: List<Message>, options: ChatOptions.() -> Unit = {}): String {
        val request = chatRequest(messages, ChatOptions().apply(options))
        return offload { native.renderPrompt(request.toJson()).decodeToString() }
    }

    /** The logits that follow each token from the index [first] on: a row of the vocabulary's size for each. */
    public suspend fun logits(tokens: List<Int>, first: Int = maxOf(tokens.lastIndex, 0)): List<FloatArray> = offload {
        if (first < 0) invalid("The index of the first token to give logits for cannot be $first.")
        val all = native.logits(tokens.toIntArray(), first)
        val rows = tokens.size - first
        val width = all.size / rows
        List(rows) { all.copyOfRange(it * width, (it + 1) * width) }
    }

    /** With [details], [Description.json] also has the metadata, the tensors and the compiled plan. */
    public suspend fun describe(details: Boolean = false): Description = offload { describeNow(details) }

    /** Measures prompt and generation speed. The model's replies wait until it ends. */
    public suspend fun bench(onProgress: (Double) -> Unit = {}, options: BenchOptions.() -> Unit = {}): Benchmark {
        val chosen = BenchOptions().apply(options)
        return native.offloadWatched(onProgress) { Benchmark(native.bench(chosen.toJson()).decodeToString()) }
    }

    /** Writes a standard GGUF file, quantised as [LoadOptions.quant] says. It appears whole or not at all. */
    public suspend fun save(file: File, onProgress: (Double) -> Unit = {}): Unit =
        native.offloadWatched(onProgress) { native.save(file) }

    /** Adds an adapter, and gives the name that [GenerateOptions.lora] can then have. */
    public suspend fun addLora(lora: Lora): String {
        val added = offload { Fields(native.addLora(lora.fields().toJson()).decodeToString()) }
        added.texts("warnings").forEach { Host.current.log(it, warning = true) }
        return added.text("name")
    }

    /** Gives back kept prompts, work buffers and resident weights. Replies go on, and no result changes. */
    public suspend fun trim(): Unit = offload(work = native::trim)

    /**
     * Stops the model's work, waits for it, and frees its memory, threads and files, even in a cancelled coroutine. A
     * running reply ends with [FinishReason.CANCELLED]. Any other call that is running or comes later throws
     * [LodgerException.Unloaded]. Unloading twice is harmless.
     */
    public suspend fun unload() {
        offloadSurely(::close)
    }

    /** As [unload], but it blocks the thread. */
    override fun close() {
        val first = !unloading
        unloading = true
        native.close()
        if (first) Host.current.log("Unloaded a model.")
    }

    internal suspend fun load(onProgress: (Double) -> Unit) {
        val description =
            native.offloadWatched(onProgress) {
                native.load()
                describeNow(details = false)
            }
        Host.current.log("Loaded ${description.name}. ${description.memory?.advice.orEmpty()}")
        description.warnings.forEach { Host.current.log(it, warning = true) }
    }

    private suspend fun embedInput(input: List<Any>, options: EmbedOptions.() -> Unit): Embeddings {
        val request = EmbedOptions().apply(options).fields() + ("input" to input)
        val (rows, usage) = native.readRows { native.embed(request.toJson()) }
        return Embeddings(rows, usage)
    }

    private fun describeNow(details: Boolean) =
        Description(native.describe(mapOf("brief" to !details, "plan" to details).toJson()).decodeToString())

    /** [awaited] says that the reply was asked for before any unload, and has been waiting for its turn since. */
    internal fun reply(messages: List<Message>, options: ChatOptions, awaited: Boolean = false): Flow<Piece> =
        generate(chatRequest(messages, options), options.tools.toList(), awaited)

    private fun generate(
        request: Map<String, Any?>,
        tools: List<Tool> = emptyList(),
        awaited: Boolean = false,
    ): Flow<Piece> = flow {
        val beganInTime = awaited || !unloading
        val stream = step(beganInTime, discard = native::releaseStream) { native.generate(request.toJson()) }
        if (stream != null) {
            try {
                emitPieces(stream, PieceReader(tools))
            } finally {
                // This also stops the work, and wakes a thread that is waiting for an event.
                offloadSurely { native.releaseStream(stream) }
            }
        }
    }

    private suspend fun FlowCollector<Piece>.emitPieces(stream: Long, reader: PieceReader) {
        do {
            val piece = step(beganInTime = true) { reader.read(native.nextEvent(stream)) } ?: return
            emit(piece)
        } while (piece.finishReason == null)
    }

    /**
     * One call of a reply; null if an unload has ended the reply. An exception would take down an app whose collector
     * did nothing wrong, so the collector gets a last piece instead.
     */
    private suspend fun <T> FlowCollector<Piece>.step(
        beganInTime: Boolean,
        discard: (T) -> Unit = {},
        call: () -> T,
    ): T? {
        try {
            return offload(discard, call)
        } catch (error: LodgerException.Unloaded) {
            if (!beganInTime) throw error
        }
        emit(Piece("", emptyList(), emptyList(), FinishReason.CANCELLED, null))
        return null
    }
}

internal fun <T : GenerateOptions> T.filled(maxTokens: Int?, temperature: Double?, options: T.() -> Unit): T {
    this.maxTokens = maxTokens
    this.temperature = temperature
    return apply(options)
}
