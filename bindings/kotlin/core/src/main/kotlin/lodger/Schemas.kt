@file:OptIn(ExperimentalSerializationApi::class)

package lodger

import kotlinx.serialization.ExperimentalSerializationApi
import kotlinx.serialization.SerialInfo
import kotlinx.serialization.descriptors.PolymorphicKind
import kotlinx.serialization.descriptors.PrimitiveKind
import kotlinx.serialization.descriptors.SerialDescriptor
import kotlinx.serialization.descriptors.SerialKind
import kotlinx.serialization.descriptors.StructureKind
import kotlinx.serialization.descriptors.elementDescriptors
import kotlinx.serialization.descriptors.elementNames
import kotlinx.serialization.descriptors.nonNullOriginal
import kotlinx.serialization.json.JsonClassDiscriminator
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.serializer

/** The property's description in a schema, which the model reads if that is a tool's. */
@SerialInfo
@Target(AnnotationTarget.PROPERTY)
public annotation class Described(public val text: String)

/** The JSON Schema of a `@Serializable` type, for [GenerateOptions.schema]. */
public inline fun <reified T> schemaOf(): String = schemaText(serializer<T>().descriptor)

/** Compiled callers link to this, as to every `@PublishedApi`, so its signature is public. */
@PublishedApi
internal fun schemaText(descriptor: SerialDescriptor): String =
    SchemaWriter().whole(descriptor).toJson().decodeToString()

private typealias Schema = Map<String, Any?>

/** A generic class can hold ever larger versions of itself. */
private const val MAX_NESTED_CLASSES = 40

private fun integers(least: Long, most: Long): Schema =
    mapOf("type" to "integer", "minimum" to least, "maximum" to most)

private fun formatted(format: String): Schema = mapOf("type" to "string", "format" to format)

/** Types whose descriptors promise more than their decoders take. */
private val SCHEMAS_BY_NAME = mapOf(
    "kotlin.UByte" to integers(0, UByte.MAX_VALUE.toLong()),
    "kotlin.UShort" to integers(0, UShort.MAX_VALUE.toLong()),
    "kotlin.UInt" to integers(0, UInt.MAX_VALUE.toLong()),
    "kotlin.ULong" to integers(0, Long.MAX_VALUE),
    "kotlin.uuid.Uuid" to formatted("uuid"),
    "kotlin.time.Instant" to formatted("date-time"),
    "kotlinx.datetime.LocalDate" to formatted("date"),
    JsonElement.serializer().descriptor.serialName to emptyMap(),
    JsonPrimitive.serializer().descriptor.serialName to mapOf("type" to listOf("string", "number", "boolean")),
)

/** Reads descriptors alone, so R8 needs no rule. A class is spelt out where it is used, unless it contains itself. */
private class SchemaWriter {
    private val open = mutableSetOf<SerialDescriptor>()
    private val names = mutableMapOf<SerialDescriptor, String>()
    private val definitions = mutableMapOf<String, Schema>()

    fun whole(type: SerialDescriptor): Schema =
        of(type, type.serialName) + given("\$defs" to definitions.ifEmpty { null })

    private fun of(type: SerialDescriptor, where: String): Schema {
        val plain = type.nonNullOriginal
        val schema = SCHEMAS_BY_NAME[plain.serialName] ?: ofKind(plain, where)
        return if (type.isNullable) mapOf("anyOf" to listOf(schema, mapOf("type" to "null"))) else schema
    }

    private fun ofKind(type: SerialDescriptor, where: String): Schema = when (type.kind) {
        PrimitiveKind.STRING -> mapOf("type" to "string")
        PrimitiveKind.CHAR -> mapOf("type" to "string", "pattern" to "^[\\u0000-\\uFFFF]$")
        PrimitiveKind.BOOLEAN -> mapOf("type" to "boolean")
        PrimitiveKind.BYTE -> integers(Byte.MIN_VALUE.toLong(), Byte.MAX_VALUE.toLong())
        PrimitiveKind.SHORT -> integers(Short.MIN_VALUE.toLong(), Short.MAX_VALUE.toLong())
        PrimitiveKind.INT -> integers(Int.MIN_VALUE.toLong(), Int.MAX_VALUE.toLong())
        PrimitiveKind.LONG -> integers(Long.MIN_VALUE, Long.MAX_VALUE)
        PrimitiveKind.FLOAT, PrimitiveKind.DOUBLE -> mapOf("type" to "number")
        SerialKind.ENUM -> mapOf("type" to "string", "enum" to type.elementNames.toList())
        StructureKind.LIST -> mapOf("type" to "array", "items" to of(type.getElementDescriptor(0), where))
        StructureKind.MAP -> ofMap(type, where)
        StructureKind.CLASS, StructureKind.OBJECT -> named(type) { ofClass(type, where) }
        PolymorphicKind.SEALED -> named(type) { ofSealed(type) }
        else -> invalid("$where is open, abstract or contextual, so it has no schema. Use a sealed or a final class.")
    }

    private fun ofMap(type: SerialDescriptor, where: String): Schema {
        val (keys, values) = type.elementDescriptors.toList()
        return when (keys.kind) {
            PrimitiveKind.STRING -> mapOf("type" to "object", "additionalProperties" to of(values, where))
            SerialKind.ENUM -> record(keys.elementNames.associateWith { of(values, where) }, emptyList())
            else -> invalid("$where has keys of the type ${keys.serialName}. Use strings or an enum.")
        }
    }

    private fun ofClass(type: SerialDescriptor, where: String): Schema =
        if (type.isInline) of(type.getElementDescriptor(0), where) else ofProperties(type, emptyMap())

    private fun ofSealed(type: SerialDescriptor): Schema {
        val key = type.annotations.filterIsInstance<JsonClassDiscriminator>().firstOrNull()?.discriminator ?: "type"
        val cases = type.getElementDescriptor(1).elementDescriptors.map { case ->
            if (case.isInline || case.kind !in setOf(StructureKind.CLASS, StructureKind.OBJECT)) {
                invalid("${case.serialName} is not written as an object, so ${type.serialName} has no schema.")
            }
            if (key in case.elementNames) {
                invalid(
                    "${case.serialName}.$key hides the name of the class. Rename it, or set JsonClassDiscriminator.",
                )
            }
            ofProperties(case, mapOf(key to mapOf("const" to case.serialName)))
        }
        return mapOf("anyOf" to cases)
    }

    private fun ofProperties(type: SerialDescriptor, first: Map<String, Schema>): Schema {
        val properties = type.elementNames.withIndex().associate { (index, name) ->
            val description = type.getElementAnnotations(index).filterIsInstance<Described>().firstOrNull()?.text
            name to of(type.getElementDescriptor(index), "${type.serialName}.$name") +
                given("description" to description)
        }
        val required = type.elementNames.filterIndexed { index, _ -> !type.isElementOptional(index) }
        return record(first + properties, first.keys.toList() + required)
    }

    private fun record(properties: Map<String, Schema>, required: List<String>): Schema =
        mapOf("type" to "object", "properties" to properties, "required" to required, "additionalProperties" to false)

    private fun named(type: SerialDescriptor, write: () -> Schema): Schema {
        if (type !in names && open.add(type)) {
            if (open.size > MAX_NESTED_CLASSES) {
                throw LodgerException.Limit("${type.serialName} lies more than $MAX_NESTED_CLASSES classes deep.")
            }
            val schema = write()
            open.remove(type)
            definitions[names[type] ?: return schema] = schema
        }
        return mapOf("\$ref" to "#/\$defs/" + names.getOrPut(type) { "type${names.size + 1}" })
    }
}
