package lodger

import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.toList

/** Everything that a reply has gained since the piece before. A slow collector gets fewer, longer pieces. */
public class Piece internal constructor(
    /** Whole characters; may be empty. */
    public val text: String,
    /** The new token ids, including an end token. */
    public val tokens: List<Int>,
    /** One for each of [tokens], if [GenerateOptions.logprobs] is set. */
    public val logprobs: List<TokenLogprob>,
    /** Set on the last piece, and on no other. */
    public val finishReason: FinishReason?,
    /** Set on the last piece, unless the model was unloaded. */
    public val usage: Usage?,
    /** Empty unless [ChatOptions.parseReply] is on. */
    public val reasoning: String = "",
    /** The reply's calls, on the last piece. */
    public val toolCalls: List<ToolCall> = emptyList(),
    /** The calls as they are written: each has a call's id and name, and the next part of its arguments. */
    public val toolCallDeltas: List<ToolCall> = emptyList(),
) {
    /** A [joined] reply as the next message of a chat. It leaves out a call that was cut short. */
    public fun toMessage(): Message {
        val message = Message.assistant(text).withToolCalls(toolCalls.filter { it.isWhole() })
        return if (reasoning.isEmpty()) message else message.withReasoning(reasoning)
    }

    override fun toString(): String = "Piece(text=$text, tokens=$tokens, finishReason=$finishReason)"
}

/** Why a reply ended. Later versions may add reasons. */
public enum class FinishReason {
    /** An end token or a stop string. */
    STOP,

    /** [GenerateOptions.maxTokens], or a full context; [Usage.contextFull] tells which. */
    LENGTH,

    /** The model was unloaded during the reply. */
    CANCELLED,

    /** The model waits for the results of [Piece.toolCalls]. Only with [ChatOptions.parseReply]. */
    TOOL_CALLS,
}

/** A token's log-probability, before any sampling option. */
public class TokenLogprob internal constructor(fields: Fields) {
    public val id: Int = fields.int("id")
    public val logprob: Double = fields.doubleOrNull("logprob") ?: Double.NEGATIVE_INFINITY

    /** The likeliest tokens at this place, best first. */
    public val top: List<TokenLogprob> = fields.children("top").map(::TokenLogprob)
}

/** What a reply took. */
public class Usage internal constructor(event: Fields, public val generatedTokens: Int) {
    public val promptTokens: Int = event.int("prompt_tokens")

    /** How much of the prompt did not have to be computed. */
    public val cachedTokens: Int = event.int("cached_tokens")

    /** How many of the chat's oldest messages, after its system messages, [OnFull.DROP_OLDEST] left out. */
    public val droppedMessages: Int = event.int("dropped_messages")

    /** How many tokens were guessed ahead, and how many of those guesses were right. */
    public val draftedTokens: Int = event.int("drafted_tokens")
    public val acceptedTokens: Int = event.int("accepted_tokens")

    /** How many of the tokens were reasoning; 0 unless [ChatOptions.parseReply] is on. */
    public val reasoningTokens: Int = event.int("reasoning_tokens")

    /** The one of [GenerateOptions.stop] that ended the reply, if any did. */
    public val stopSequence: String? = event.textOrNull("stop_sequence")

    /** Whether the context ended the reply. */
    public val contextFull: Boolean = event.flag("context_full")

    public val device: String = event.text("device")
    public val seed: Long = event.long("seed")
    public val loadMs: Double = event.timing("load_ms")

    /** From the start of the work to the first token. */
    public val promptMs: Double = event.timing("prompt_ms")

    /** From the first token to the last. */
    public val generateMs: Double = event.timing("generate_ms")

    /** The speed after the first token; 0 for a shorter reply. */
    public val tokensPerSecond: Double
        get() = if (generatedTokens > 1 && generateMs > 0) (generatedTokens - 1) * 1000 / generateMs else 0.0
}

/** Collects a reply into one piece. */
public suspend fun Flow<Piece>.joined(): Piece = toList().joined()

internal fun List<Piece>.joined(): Piece = Piece(
    joinToString("") { it.text },
    flatMap { it.tokens },
    flatMap { it.logprobs },
    lastOrNull()?.finishReason,
    lastOrNull()?.usage,
    joinToString("") { it.reasoning },
    flatMap { it.toolCalls },
    flatMap { it.toolCallDeltas },
)

/** Turns the events of one reply into pieces. */
internal class PieceReader(private val tools: List<Tool>) {
    private class Call(val id: String, val name: String, val arguments: StringBuilder = StringBuilder())

    private val calls = mutableMapOf<Int, Call>()
    private var generated = 0

    fun read(json: ByteArray): Piece {
        val event = Fields(json.decodeToString())
        val tokens = event.texts("tokens").map { it.toInt() }
        generated += tokens.size
        val deltas = event.children("tool_calls").map(::add)
        val reason =
            when (event.textOrNull("finish_reason")) {
                null -> null
                "length" -> FinishReason.LENGTH
                "cancelled" -> FinishReason.CANCELLED
                "tool_calls" -> FinishReason.TOOL_CALLS
                else -> FinishReason.STOP
            }
        return Piece(
            event.text("text"),
            tokens,
            event.children("logprobs").map(::TokenLogprob),
            reason,
            reason?.let { Usage(event, generated) },
            event.text("reasoning"),
            if (reason == null) emptyList() else calls.values.map(::finished),
            deltas,
        )
    }

    private fun add(delta: Fields): ToolCall {
        val call = calls.getOrPut(delta.int("index")) { Call(delta.text("id"), delta.text("name")) }
        call.arguments.append(delta.text("arguments"))
        return ToolCall(call.id, call.name, delta.text("arguments"))
    }

    private fun finished(call: Call) =
        ToolCall(call.id, call.name, call.arguments.toString(), tools.find { it.name == call.name })
}

internal fun Fields.timing(key: String) = child("timings")?.doubleOrNull(key) ?: 0.0
