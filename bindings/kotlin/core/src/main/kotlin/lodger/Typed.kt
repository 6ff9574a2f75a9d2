package lodger

import kotlinx.serialization.DeserializationStrategy
import kotlinx.serialization.json.Json
import kotlinx.serialization.serializer

/**
 * The reply as an instance of a `@Serializable` type. The model does not see the type, so the prompt should say what is
 * wanted. Throws as [decode] does.
 */
public suspend inline fun <reified T> Model.ask(
    prompt: String,
    maxTokens: Int? = null,
    temperature: Double? = null,
    noinline options: ChatOptions.() -> Unit = {},
): T = ask(serializer<T>(), prompt, maxTokens, temperature, options)

/**
 * Reads a [joined] reply whose [GenerateOptions.schema] was [schemaOf] the same type. Throws
 * [LodgerException.BadReply] if it was cut short, or if the type's own checks refuse it.
 */
public inline fun <reified T> Piece.decode(): T = decode(serializer<T>())

/** A tool whose parameters are the properties of a `@Serializable` class. Only [ToolCall.execute] runs [body]. */
public inline fun <reified A> tool(name: String, description: String, noinline body: suspend (A) -> String): Tool =
    tool(serializer<A>(), name, description, body)

@PublishedApi
internal suspend fun <T> Model.ask(
    type: DeserializationStrategy<T>,
    prompt: String,
    maxTokens: Int?,
    temperature: Double?,
    options: ChatOptions.() -> Unit,
): T = chat(prompt, maxTokens, temperature) {
    options()
    if (schema != null) invalid("ask makes the schema from its type. Leave out schema, or use chat.")
    schema = schemaText(type.descriptor)
}.joined().decode(type)

@PublishedApi
internal fun <T> Piece.decode(type: DeserializationStrategy<T>): T {
    val why = when (finishReason) {
        FinishReason.STOP -> return decodeText(type, text, "The reply")
        FinishReason.LENGTH -> "was cut short. Raise ${if (usage?.contextFull == true) "contextSize" else "maxTokens"}"
        FinishReason.CANCELLED -> "was stopped before its end"
        FinishReason.TOOL_CALLS -> "calls tools instead. Answer its toolCalls first"
        null -> "is not whole. Collect it with joined()"
    }
    throw LodgerException.BadReply("The reply $why.", text)
}

@PublishedApi
internal fun <A> tool(
    type: DeserializationStrategy<A>,
    name: String,
    description: String,
    body: suspend (A) -> String,
): Tool = Tool(name, description, schemaText(type.descriptor)) { body(decodeText(type, it, "The call of $name")) }

/** Both a decoder and a `require` in a class's `init` throw IllegalArgumentException. */
private fun <T> decodeText(type: DeserializationStrategy<T>, text: String, what: String): T = try {
    Json.decodeFromString(type, text)
} catch (error: IllegalArgumentException) {
    throw LodgerException.BadReply("$what does not fit ${type.descriptor.serialName}: ${error.message}", text, error)
}
