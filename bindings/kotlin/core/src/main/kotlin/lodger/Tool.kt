package lodger

import kotlinx.serialization.SerializationException
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonObject

/** A function that the model may ask for. [parameters] is a JSON Schema, as text. [tool] makes one from a class. */
public class Tool internal constructor(
    public val name: String,
    public val description: String,
    public val parameters: String,
    internal val body: (suspend (arguments: String) -> String)?,
) {
    public constructor(name: String, description: String, parameters: String) :
        this(name, description, parameters, null)

    private val schema = parseObject(parameters, "The parameters of the tool $name")

    internal fun fields(): Map<String, Any?> = mapOf(
        "type" to "function",
        "function" to mapOf("name" to name, "description" to description, "parameters" to schema),
    )
}

/** A call that the assistant makes. [arguments] is a JSON object, as text. */
public class ToolCall internal constructor(
    public val id: String,
    public val name: String,
    public val arguments: String,
    private val tool: Tool?,
) {
    public constructor(id: String, name: String, arguments: String) : this(id, name, arguments, null)

    /** Runs the body that [tool] was given, and gives the message that hands back its result. */
    public suspend fun execute(): Message {
        if (!isWhole()) throw LodgerException.BadReply("The call of $name was cut short. Raise maxTokens.", arguments)
        val body = tool?.body ?: invalid("The call of $name has no body to run. Answer it with Message.toolResult.")
        return Message.toolResult(id, body(arguments)).withName(name)
    }

    override fun toString(): String = "ToolCall(id=$id, name=$name, arguments=$arguments)"

    internal fun isWhole(): Boolean = try {
        Json.parseToJsonElement(arguments) is JsonObject
    } catch (_: SerializationException) {
        false
    }

    internal fun fields(): Map<String, Any?> =
        mapOf("id" to id, "type" to "function", "function" to mapOf("name" to name, "arguments" to arguments))
}
