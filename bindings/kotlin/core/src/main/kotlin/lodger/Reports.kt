package lodger

/** What a model holds and needs. [json] is the whole description, as docs/c-api.md lists it. */
public class Description internal constructor(public val json: String, fields: Fields = Fields(json)) {
    public val name: String = fields.text("name")

    /** "gguf" or "safetensors". */
    public val format: String = fields.text("format")

    public val architecture: String = fields.text("architecture")
    public val parameters: Long = fields.long("parameters")
    public val weightBytes: Long = fields.long("weight_bytes")
    public val hasChatTemplate: Boolean = fields.flag("has_chat_template")

    /** Why the model cannot run, or null if it can. The sizes below may then be 0. */
    public val problem: String? = fields.textOrNull("problem")

    /** To show once, after loading. */
    public val warnings: List<String> = fields.texts("warnings")

    /** "generate", "embed" or "rerank". */
    public val task: String = fields.text("task")

    /** The length of a vector; 0 unless the model embeds. */
    public val dimensions: Int = fields.int("dimensions")

    public val contextSize: Int = fields.int("context")
    public val trainedContextSize: Int = fields.int("trained_context")
    public val vocabularySize: Int = fields.int("vocabulary")

    /** Null only for a model that has a [problem]. */
    public val memory: Memory? = fields.child("memory")?.let(::Memory)

    override fun toString(): String = json
}

/** The memory that a model needs with the options given, and whether there is that much. */
public class Memory internal constructor(fields: Fields) {
    public val weightBytes: Long = fields.long("weight_bytes")
    public val workBytes: Long = fields.long("work_bytes")
    public val stateBytesPerToken: Long = fields.long("state_bytes_per_token")

    /** With one full context. */
    public val totalBytes: Long = fields.long("total_bytes")

    /** Null if the system does not say. */
    public val availableBytes: Long? = fields.textOrNull("available_bytes")?.toLong()

    public val verdict: MemoryVerdict =
        when (fields.text("verdict")) {
            "fits" -> MemoryVerdict.FITS
            "tight" -> MemoryVerdict.TIGHT
            "too_large" -> MemoryVerdict.TOO_LARGE
            else -> MemoryVerdict.UNKNOWN
        }

    /** A sentence for the user. */
    public val advice: String = fields.text("advice")
}

public enum class MemoryVerdict {
    /** With a full context. */
    FITS,

    /** Only with a shorter context. */
    TIGHT,
    TOO_LARGE,
    UNKNOWN,
}

/** What became of a saved conversation's state. */
public class Restored internal constructor(fields: Fields) {
    /** The tokens that the next turn need not read. */
    public val restoredTokens: Int = fields.int("restored_tokens")

    /** Null, or why the next turn has to rebuild the state, such as "model". docs/conversations.md lists them. */
    public val rebuildReason: String? = fields.textOrNull("rebuild_reason")

    /** The same as a sentence for the user. */
    public val notice: String? = fields.textOrNull("notice")
}

/** Median speeds; null for a half that was skipped. [json] is the whole result. */
public class Benchmark internal constructor(public val json: String, fields: Fields = Fields(json)) {
    public val promptTokensPerSecond: Double? = fields.doubleOrNull("prompt_tokens_per_second")
    public val generateTokensPerSecond: Double? = fields.doubleOrNull("generate_tokens_per_second")

    override fun toString(): String = json
}

/** Whether Lodger works here. [json] is the whole report, which suits a bug report. */
public class Diagnosis internal constructor(public val json: String, fields: Fields = Fields(json)) {
    public val ok: Boolean = fields.flag("ok")

    /** The native library's version; null if it did not load. */
    public val version: String? = fields.child("build")?.textOrNull("version")

    public val problems: List<Problem> = fields.children("problems").map(::Problem)

    override fun toString(): String = json

    public class Problem internal constructor(fields: Fields) {
        public val what: String = fields.text("what")
        public val why: String = fields.text("why")
        public val fix: String = fields.text("fix")
    }
}
