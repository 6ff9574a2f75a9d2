package lodger

import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.Job
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.FlowCollector
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock

/** A chat that keeps its history. Turns that are collected at once take place one after another. */
public class Conversation internal constructor(private val model: Model, history: List<Message>) {
    private val turn = Mutex()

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
            val collector = currentCoroutineContext().let { it[Job] ?: it }
            if (turn.holdsLock(collector)) {
                invalid("A turn cannot be collected in the middle of another. Wait for its last piece, or stop it.")
            }
            // The last piece comes when the turn is over, so that its collector may read the history and ask again.
            val last = turn.withLock(collector) { takeTurn(added, chosen, beganInTime) }
            emit(last)
        }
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
            messages = asked + reply.joined().toMessage()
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
