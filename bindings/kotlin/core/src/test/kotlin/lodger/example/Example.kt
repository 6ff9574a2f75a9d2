// The manual has an excerpt of this. tests/kotlin/test_jar.py runs it after R8.
package lodger.example

import kotlinx.serialization.Serializable
import lodger.Lodger
import lodger.Model
import lodger.ask
import lodger.joined
import lodger.tool

enum class Room { KITCHEN, HALL }

@Serializable
data class Light(val room: Room, val on: Boolean)

suspend fun demonstrate(model: Model) {
    val light: Light = model.ask("The hall is dark. Describe its light as JSON.")
    println(light)

    val setLight = tool<Light>("set_light", "Switches the light of a room.") { "Done: $it" }
    val chat = model.conversation()
    val reply = chat.chat("Turn on the kitchen light.") {
        tools = listOf(setLight)
        toolChoice = "set_light"
    }.joined()
    val results = reply.toolCalls.map { it.execute() }
    println(results.first().content)
    chat.chat(results, maxTokens = 64) { tools = listOf(setLight) }.collect { print(it.text) }
}

suspend fun main(arguments: Array<String>) = Lodger.load(arguments[0]).use { demonstrate(it) }
