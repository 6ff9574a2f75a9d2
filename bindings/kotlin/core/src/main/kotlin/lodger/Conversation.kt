package lodger

import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock

/** A chat that keeps its history. Turns that are collected at once take place one after another. */
public class Conversation internal constructor(private val model: Model, history: List<Message>) {
    private val turn = Mutex()

    /** The history, which grows when a turn's collection ends. */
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
    ): Flow<Piece> = flow {
        turn.withLock {
            val asked = messages + Message.user(prompt)
            val reply = StringBuilder()
            var whole = false

            fun record() {
                if (whole || reply.isNotEmpty()) messages = asked + Message.assistant(reply.toString())
            }

            try {
                model.chat(asked, maxTokens, temperature, options).collect { piece ->
                    reply.append(piece.text)
                    whole = piece.usage != null
                    emit(piece)
                }
            } catch (stopped: CancellationException) {
                record()
                throw stopped
            }
            record()
        }
    }
}
