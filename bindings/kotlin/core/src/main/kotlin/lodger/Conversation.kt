package lodger

import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.Job
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.FlowCollector
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext
import java.io.File

/** A chat that keeps its history. Turns that are collected at once take place one after another. */
public class Conversation internal constructor(private val model: Model, history: List<Message>) {
    private val turn = Mutex()
    private val saving = Mutex()

    /** Tools, a template and an adapter shape the state, so it is found by the options that made it. */
    @Volatile
    private var lastOptions = ChatOptions()

    /** The history, which grows when a turn is stopped, or just before its last piece. */
    @Volatile
    public var messages: List<Message> = history
        private set

    /**
     * Adds the user's message and gives the reply. A reply that is stopped stays in the history as far as it was
     * delivered. A turn that fails, or is stopped before any text, leaves no trace.
     */
    public fun chat(
        prompt: String,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: ChatOptions.() -> Unit = {},
    ): Flow<Piece> = chat(listOf(Message.user(prompt)), maxTokens, temperature, options)

    /** As the other `chat`, for several messages, such as the results of tools. */
    public fun chat(
        messages: List<Message>,
        maxTokens: Int? = null,
        temperature: Double? = null,
        options: ChatOptions.() -> Unit = {},
    ): Flow<Piece> {
        val added = messages.toList()
        val chosen = ChatOptions().filled(maxTokens, temperature, options)
        return flow {
            val beganInTime = !model.unloading
            val collector = nextOwner("A turn cannot be collected in the middle of another.")
            // The last piece comes when the turn is over, so that its collector may read the history and ask again.
            val last = turn.withLock(collector) { takeTurn(added, chosen, beganInTime) }
            emit(last)
        }
    }

    /**
     * Writes [messages] and the model's state for them to [file], and gives how many tokens that state has. The file is
     * always the old one or the new one, whole, and one that is not a sound conversation is never replaced. It goes on
     * to its end in a cancelled coroutine, as when the screen closes.
     */
    public suspend fun save(file: File): Int = withContext(NonCancellable) {
        saving.withLock {
            val request = chatRequest(messages, lastOptions)
            offload { Fields(model.native.saveConversation(file, request.toJson()).decodeToString()) }
                .int("saved_tokens")
        }
    }

    /**
     * Takes [messages] from [file], and hands their state to the model, so that the next turn need not read them.
     * [options] are those of that turn. It waits for a turn that is running, and a failure changes nothing.
     */
    public suspend fun restore(file: File, options: ChatOptions.() -> Unit = {}): Restored {
        val chosen = ChatOptions().apply(options)
        return turn.withLock(nextOwner("A conversation cannot be restored in the middle of a turn.")) {
            val result =
                offload { Fields(model.native.restoreConversation(file, chosen.fields().toJson()).decodeToString()) }
            messages = result.children("messages").map(Message::of)
            lastOptions = chosen
            Restored(result)
        }
    }

    /** The caller, which would wait for itself for ever if it were collecting a turn. */
    private suspend fun nextOwner(refusal: String): Any {
        val caller = currentCoroutineContext().let { it[Job] ?: it }
        if (turn.holdsLock(caller)) invalid("$refusal Wait for its last piece, or stop it.")
        return caller
    }

    /** Emits every piece but the last, and gives that. */
    private suspend fun FlowCollector<Piece>.takeTurn(
        added: List<Message>,
        options: ChatOptions,
        beganInTime: Boolean,
    ): Piece {
        val asked = messages + added
        val reply = mutableListOf<Piece>()
        var last: Piece? = null

        fun hasText() = reply.any { it.text.isNotEmpty() }

        fun record() {
            val answer = reply.joined().toMessage()
            val continued = asked.lastOrNull()?.takeIf { options.continueFinalMessage }
            messages = if (continued == null) asked + answer else asked.dropLast(1) + continued.continuedBy(answer)
            lastOptions = options
        }

        try {
            model.reply(asked, options, beganInTime).collect { piece ->
                if (piece.finishReason != null) {
                    last = piece
                } else {
                    reply += piece
                    emit(piece)
                }
            }
            currentCoroutineContext().ensureActive()
        } catch (stopped: CancellationException) {
            if (hasText()) record()
            throw stopped
        }
        return checkNotNull(last).also {
            reply += it
            if (it.usage != null || hasText()) record()
        }
    }
}
