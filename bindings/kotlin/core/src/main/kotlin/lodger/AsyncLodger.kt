package lodger

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.DelicateCoroutinesApi
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.launch
import kotlinx.coroutines.yield
import java.io.File
import java.util.concurrent.CompletableFuture
import java.util.function.BiConsumer
import java.util.function.Consumer
import java.util.function.DoubleConsumer

/**
 * [Lodger] for Java. Cancelling a future does what cancelling the coroutine does. Callbacks run on Lodger's threads,
 * one at a time for each call, and one that throws fails its future. Leave a list alone until its call is done.
 */
public object AsyncLodger {
    @JvmStatic
    @JvmOverloads
    public fun load(
        source: ModelSource,
        options: Consumer<LoadOptions> = Consumer {},
        onProgress: DoubleConsumer = DoubleConsumer {},
    ): CompletableFuture<AsyncModel> =
        future(AsyncModel::close) { AsyncModel(Lodger.load(source, onProgress::accept, options::accept)) }

    @JvmStatic
    @JvmOverloads
    public fun open(source: ModelSource, options: Consumer<LoadOptions> = Consumer {}): CompletableFuture<AsyncModel> =
        future(AsyncModel::close) { AsyncModel(Lodger.open(source, options::accept)) }

    @JvmStatic
    @JvmOverloads
    public fun describe(
        source: ModelSource,
        options: Consumer<LoadOptions> = Consumer {},
    ): CompletableFuture<Description> = future { Lodger.describe(source, options::accept) }

    @JvmStatic
    public fun renderPrompt(messages: List<Message>, options: Consumer<ChatOptions>): CompletableFuture<String> =
        future { Lodger.renderPrompt(messages, options::accept) }

    @JvmStatic
    public fun doctor(): CompletableFuture<Diagnosis> = future { Lodger.doctor() }

    /** [onProgress] is given the bytes so far, and the total or null. */
    @JvmStatic
    @JvmOverloads
    public fun download(
        url: String,
        file: File,
        options: Consumer<DownloadOptions> = Consumer {},
        onProgress: BiConsumer<Long, Long?> = BiConsumer { _, _ -> },
    ): CompletableFuture<File> = future { Lodger.download(url, file, onProgress::accept, options::accept) }
}

/** [Model] for Java. A reply's pieces go to `onPiece`, and its future gives them joined. */
public class AsyncModel(
    /** The same model, for Kotlin. */
    public val model: Model,
) : AutoCloseable {
    @JvmOverloads
    public fun chat(
        prompt: String,
        options: Consumer<ChatOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = model.chat(prompt, options = options::accept).deliver(onPiece)

    @JvmOverloads
    public fun chat(
        messages: List<Message>,
        options: Consumer<ChatOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = model.chat(messages, options = options::accept).deliver(onPiece)

    @JvmOverloads
    public fun complete(
        prompt: String,
        options: Consumer<GenerateOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = model.complete(prompt, options = options::accept).deliver(onPiece)

    @JvmOverloads
    public fun complete(
        tokens: List<Int>,
        options: Consumer<GenerateOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = model.complete(tokens, options = options::accept).deliver(onPiece)

    @JvmOverloads
    public fun conversation(history: List<Message> = emptyList()): AsyncConversation =
        AsyncConversation(model.conversation(history))

    @JvmOverloads
    public fun embed(
        texts: List<String>,
        options: Consumer<EmbedOptions> = Consumer {},
    ): CompletableFuture<Embeddings> = future { model.embed(texts, options::accept) }

    @JvmOverloads
    public fun embedTokens(
        texts: List<List<Int>>,
        options: Consumer<EmbedOptions> = Consumer {},
    ): CompletableFuture<Embeddings> = future { model.embedTokens(texts, options::accept) }

    @JvmOverloads
    public fun rerank(
        query: String,
        documents: List<String>,
        options: Consumer<RerankOptions> = Consumer {},
    ): CompletableFuture<Ranking> = future { model.rerank(query, documents, options::accept) }

    @JvmOverloads
    public fun tokenize(text: String, special: Boolean = false, addBos: Boolean = false): CompletableFuture<List<Int>> =
        future { model.tokenize(text, special, addBos) }

    @JvmOverloads
    public fun detokenize(tokens: List<Int>, special: Boolean = false): CompletableFuture<String> =
        future { model.detokenize(tokens, special) }

    @JvmOverloads
    public fun renderPrompt(
        messages: List<Message>,
        options: Consumer<ChatOptions> = Consumer {},
    ): CompletableFuture<String> = future { model.renderPrompt(messages, options::accept) }

    public fun logits(tokens: List<Int>, first: Int): CompletableFuture<List<FloatArray>> =
        future { model.logits(tokens, first) }

    @JvmOverloads
    public fun describe(details: Boolean = false): CompletableFuture<Description> = future { model.describe(details) }

    @JvmOverloads
    public fun bench(
        options: Consumer<BenchOptions> = Consumer {},
        onProgress: DoubleConsumer = DoubleConsumer {},
    ): CompletableFuture<Benchmark> = future { model.bench(onProgress::accept, options::accept) }

    @JvmOverloads
    public fun save(file: File, onProgress: DoubleConsumer = DoubleConsumer {}): CompletableFuture<Void?> =
        futureOfNothing { model.save(file, onProgress::accept) }

    public fun addLora(lora: Lora): CompletableFuture<String> = future { model.addLora(lora) }

    public fun trim(): CompletableFuture<Void?> = futureOfNothing { model.trim() }

    /** Cancelling this future does not stop the unload. */
    public fun unload(): CompletableFuture<Void?> = futureOfNothing { model.unload() }

    /** As [unload], but it blocks the thread. */
    override fun close(): Unit = model.close()
}

/** [Conversation] for Java. */
public class AsyncConversation internal constructor(private val conversation: Conversation) {
    public val messages: List<Message> get() = conversation.messages

    @JvmOverloads
    public fun chat(
        prompt: String,
        options: Consumer<ChatOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = conversation.chat(prompt, options = options::accept).deliver(onPiece)

    @JvmOverloads
    public fun chat(
        messages: List<Message>,
        options: Consumer<ChatOptions> = Consumer {},
        onPiece: Consumer<Piece> = Consumer {},
    ): CompletableFuture<Piece> = conversation.chat(messages, options = options::accept).deliver(onPiece)

    public fun save(file: File): CompletableFuture<Int> = future { conversation.save(file) }

    @JvmOverloads
    public fun restore(file: File, options: Consumer<ChatOptions> = Consumer {}): CompletableFuture<Restored> =
        future(start = CoroutineStart.UNDISPATCHED) { conversation.restore(file, options::accept) }
}

/** The collection begins before this returns, so a later turn or unload cannot overtake it. */
private fun Flow<Piece>.deliver(onPiece: Consumer<Piece>): CompletableFuture<Piece> {
    val caller = Thread.currentThread()
    return future(start = CoroutineStart.UNDISPATCHED) {
        onEach {
            if (Thread.currentThread() === caller) yield()
            onPiece.accept(it)
        }.joined()
    }
}

private fun futureOfNothing(work: suspend () -> Unit): CompletableFuture<Void?> = future {
    work()
    null
}

/** A result that arrives after the future was cancelled goes to [discard]. */
@OptIn(DelicateCoroutinesApi::class) // an unload has to start even if its future is cancelled at once
private fun <T> future(
    discard: (T) -> Unit = {},
    start: CoroutineStart = CoroutineStart.ATOMIC,
    work: suspend () -> T,
): CompletableFuture<T> {
    val future = CompletableFuture<T>()
    val job =
        CoroutineScope(workerDispatcher).launch(start = start) {
            runCatching { work() }.fold({ if (!future.complete(it)) discard(it) }, future::completeExceptionally)
        }
    future.whenComplete { _, _ -> job.cancel() }
    return future
}
