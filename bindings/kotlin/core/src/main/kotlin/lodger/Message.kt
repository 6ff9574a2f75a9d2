package lodger

/** One turn of a chat. Control tokens spelt in it stay text. */
public class Message private constructor(
    public val role: String,
    public val content: String,
    public val toolCalls: List<ToolCall>,
    /** The call that a "tool" message answers. */
    public val toolCallId: String?,
    /** The name of the tool or participant. */
    public val name: String?,
    /** What the assistant thought before it answered. */
    public val reasoning: String?,
) {
    public constructor(role: String, content: String) : this(role, content, emptyList(), null, null, null)

    public fun withToolCalls(calls: List<ToolCall>): Message =
        Message(role, content, calls.toList(), toolCallId, name, reasoning)

    public fun withName(name: String): Message = Message(role, content, toolCalls, toolCallId, name, reasoning)

    public fun withReasoning(reasoning: String): Message =
        Message(role, content, toolCalls, toolCallId, name, reasoning)

    /** With what the model wrote when it was asked to continue this message. */
    internal fun continuedBy(more: Message): Message = Message(
        role,
        content + more.content,
        toolCalls + more.toolCalls,
        toolCallId,
        name,
        more.reasoning?.let { reasoning.orEmpty() + it } ?: reasoning,
    )

    internal fun fields(): Map<String, Any?> = given(
        "role" to role,
        "content" to content,
        "tool_calls" to toolCalls.map { it.fields() }.ifEmpty { null },
        "tool_call_id" to toolCallId,
        "name" to name,
        "reasoning_content" to reasoning,
    )

    override fun equals(other: Any?): Boolean = other is Message && fields() == other.fields()

    override fun hashCode(): Int = fields().hashCode()

    override fun toString(): String = "Message${fields()}"

    public companion object {
        @JvmStatic
        public fun system(content: String): Message = Message("system", content)

        @JvmStatic
        public fun user(content: String): Message = Message("user", content)

        @JvmStatic
        public fun assistant(content: String): Message = Message("assistant", content)

        @JvmStatic
        public fun toolResult(callId: String, content: String): Message =
            Message("tool", content, emptyList(), callId, null, null)

        /** Another front end may have saved text in parts, or a call's arguments as an object. */
        internal fun of(fields: Fields): Message {
            val parts = fields.children("content")
            val calls =
                fields.children("tool_calls").map {
                    val function = it.child("function") ?: it
                    ToolCall(it.text("id"), function.text("name"), function.textOrJson("arguments") ?: "{}")
                }
            return Message(
                fields.text("role"),
                if (fields.isList("content")) parts.joinToString("") { it.text("text") } else fields.text("content"),
                calls,
                fields.textOrNull("tool_call_id"),
                fields.textOrNull("name"),
                listOf("reasoning_content", "thinking", "reasoning").firstNotNullOfOrNull(fields::textOrJson),
            )
        }
    }
}

internal fun chatRequest(messages: List<Message>, options: ChatOptions): Map<String, Any?> =
    options.fields() + ("messages" to messages.map { it.fields() })
