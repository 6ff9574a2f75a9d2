package lodger

import kotlinx.serialization.SerializationException
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonArray
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonNull
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.json.jsonObject
import kotlinx.serialization.json.jsonPrimitive

private const val MAX_DEPTH = 128

/** A plain conversion would turn half a surrogate pair into a question mark. */
internal fun String.toUtf8(): ByteArray = try {
    encodeToByteArray(throwOnInvalidSequence = true)
} catch (error: CharacterCodingException) {
    invalid("The text holds half of a surrogate pair. Cut strings between characters, not inside an emoji.", error)
}

internal fun Map<String, Any?>.toJson(): ByteArray = elementOf(this, "", 0).toString().toUtf8()

internal fun parseObject(text: String, what: String): JsonObject = try {
    Json.parseToJsonElement(text) as? JsonObject ?: invalid("$what must be a JSON object.")
} catch (error: SerializationException) {
    invalid("$what must be a JSON object: ${error.message}", error)
}

private fun elementOf(value: Any?, key: String, depth: Int): JsonElement {
    if (depth > MAX_DEPTH) throw LodgerException.Limit("\"$key\" is nested more than $MAX_DEPTH deep, or holds itself.")
    return when (value) {
        null -> JsonNull
        is JsonElement -> value
        is CharSequence -> JsonPrimitive(value.toString())
        is Boolean -> JsonPrimitive(value)
        is Number -> if (value.toDouble().isFinite()) JsonPrimitive(value) else invalid("\"$key\" cannot be $value.")
        is Map<*, *> -> JsonObject(value.entries.associate { (k, v) -> "$k" to elementOf(v, "$k", depth + 1) })
        is Collection<*> -> JsonArray(value.map { elementOf(it, key, depth + 1) })
        else -> invalid("\"$key\" holds a ${value.javaClass.name}. Use strings, numbers, booleans, lists and maps.")
    }
}

/** A JSON object that the library wrote. What is absent reads as empty or zero. */
internal class Fields(private val json: Map<String, JsonElement>) {
    constructor(text: String) : this(Json.parseToJsonElement(text).jsonObject)

    fun textOrNull(key: String): String? = json[key]?.takeIf { it != JsonNull }?.jsonPrimitive?.content

    fun text(key: String): String = textOrNull(key).orEmpty()

    /** A string as it is, and any other value as JSON. */
    fun textOrJson(key: String): String? =
        json[key]?.takeIf { it != JsonNull }?.let { if (it is JsonPrimitive) it.content else it.toString() }

    fun flag(key: String): Boolean = textOrNull(key).toBoolean()

    fun int(key: String): Int = textOrNull(key)?.toInt() ?: 0

    fun long(key: String): Long = textOrNull(key)?.toLong() ?: 0

    fun doubleOrNull(key: String): Double? = textOrNull(key)?.toDouble()

    fun isList(key: String): Boolean = json[key] is JsonArray

    fun child(key: String): Fields? = (json[key] as? JsonObject)?.let(::Fields)

    fun children(key: String): List<Fields> = items(key).map { Fields(it.jsonObject) }

    fun texts(key: String): List<String> = items(key).map { it.jsonPrimitive.content }

    private fun items(key: String): List<JsonElement> = (json[key] as? JsonArray).orEmpty()
}
