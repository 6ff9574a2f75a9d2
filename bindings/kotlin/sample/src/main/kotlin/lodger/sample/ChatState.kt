package lodger.sample

/** Everything that the screen shows. */
data class ChatState(
    val phase: Phase = Phase.EMPTY,
    val modelName: String? = null,
    val status: String = "No model is loaded.",
    /** Of a download or a load, from 0 to 1; null while unknown. */
    val progress: Double? = null,
    val bubbles: List<Bubble> = emptyList(),
    /** The files that have been downloaded. */
    val downloads: List<String> = emptyList(),
)

enum class Phase { EMPTY, PREPARING, READY, REPLYING }

data class Bubble(val speaker: Speaker, val text: String)

enum class Speaker { USER, MODEL, NOTICE }
