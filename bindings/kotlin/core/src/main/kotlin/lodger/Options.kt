package lodger

import java.io.File

// Options are set in a lambda, on an object that only the library makes, so adding one breaks no compiled caller.
// Null leaves the choice to the model or the library. docs/options.md has the defaults and ranges.

/** How a model is loaded. */
public class LoadOptions internal constructor() {
    /** "auto", "cpu", "vulkan", "cuda", one of those two with a number as in "cuda:1", or "reference". */
    public var device: String? = null

    public var threads: Int? = null

    /** The most tokens in a sequence, prompt and reply together. */
    public var contextSize: Int? = null

    /** Quantises unquantised weights while loading, as in "q8_0". */
    public var quant: String? = null

    /** How keys and values are stored. */
    public var kv: KvType? = null

    /** Where packed weights are kept for the next load. On Android it starts as a folder in the app's cache. */
    public var cacheDir: File? = null

    /** Neither reads nor writes packed weights. */
    public var noCache: Boolean = false

    /** In bytes; a model that cannot fit is refused. On Android it starts as ActivityManager's figure. */
    public var availableMemory: Long? = null

    /** The most bytes that running replies and the kept state of finished ones take together. */
    public var stateMemory: Long? = null

    /** How many replies may wait for a place. One more throws [LodgerException.Busy]. */
    public var maxWaiting: Int? = null

    /** The most bytes to take of a GPU. The CPU runs the layers that do not fit. */
    public var gpuMemory: Long? = null

    /** LoRA adapters. A single one applies by default; among several, each request names one. */
    public var lora: List<Lora> = emptyList()

    /** A small model with the same vocabulary, which guesses ahead. */
    public var draft: File? = null

    /** As [quant], for [draft]. */
    public var draftQuant: String? = null

    /** False turns off all guessing ahead. On the CPU no reply depends on it. */
    public var speculate: Boolean? = null

    internal fun toJson(): ByteArray = given(
        "device" to device,
        "threads" to threads,
        "context" to contextSize,
        "quant" to quant,
        "kv" to kv?.name?.lowercase(),
        "cache_dir" to cacheDir?.path,
        "no_cache" to noCache,
        "available_memory" to availableMemory,
        "state_memory" to stateMemory,
        "max_waiting" to maxWaiting,
        "gpu_memory" to gpuMemory,
        "lora" to lora.map { it.fields() }.ifEmpty { null },
        "draft" to draft?.path,
        "draft_quant" to draftQuant,
        "speculate" to speculate?.let { if (it) "auto" else "off" },
    ).toJson()
}

public enum class KvType { F16, Q8_0 }

/** A PEFT folder or a GGUF adapter. By default it is named after its file, and its scale is 1. */
public class Lora @JvmOverloads constructor(
    public val file: File,
    public val name: String? = null,
    public val scale: Double? = null,
) {
    internal fun fields(): Map<String, Any?> = given("path" to file.path, "name" to name, "scale" to scale)
}

/** What becomes of a chat that outgrows the context. */
public enum class OnFull {
    /** The turn throws [LodgerException.ContextFull]. */
    ERROR,

    /** The model is not shown the oldest turns. [Usage.droppedMessages] counts them. */
    DROP_OLDEST,
}

/** How a reply is generated. */
public open class GenerateOptions internal constructor() {
    /** By default a reply may fill the context. */
    public var maxTokens: Int? = null

    /** 0 always picks the best token. */
    public var temperature: Double? = null

    public var topK: Int? = null
    public var topP: Double? = null
    public var minP: Double? = null
    public var repeatPenalty: Double? = null
    public var presencePenalty: Double? = null
    public var frequencyPenalty: Double? = null

    /** Added to the logits of these token ids. */
    public var logitBias: Map<Int, Double> = emptyMap()

    /** With the same seed, a request gives the same reply. */
    public var seed: Long? = null

    /** The reply ends just before the first of these. */
    public var stop: List<String> = emptyList()

    /** End tokens do not end the reply. */
    public var ignoreEos: Boolean = false

    /** Fills [Piece.logprobs], and lists this many of the likeliest tokens with each. */
    public var logprobs: Int? = null

    /** A JSON Schema, as text, that the reply must fit. [schemaOf] makes one from a type. */
    public var schema: String? = null

    /** A regular expression that the whole reply must match. */
    public var regex: String? = null

    /** A GBNF grammar that the reply must follow. */
    public var grammar: String? = null

    /** The name of one of the model's adapters. The empty name means none. */
    public var lora: String? = null

    /** Replaces the adapter's own scale. */
    public var loraScale: Double? = null

    internal open fun fields(): Map<String, Any?> = given(
        "max_tokens" to maxTokens,
        "temperature" to temperature,
        "top_k" to topK,
        "top_p" to topP,
        "min_p" to minP,
        "repeat_penalty" to repeatPenalty,
        "presence_penalty" to presencePenalty,
        "frequency_penalty" to frequencyPenalty,
        "logit_bias" to logitBias.toMap().ifEmpty { null },
        "seed" to seed,
        "stop" to stop.toList().ifEmpty { null },
        "ignore_eos" to ignoreEos,
        "logprobs" to logprobs?.let { true },
        "top_logprobs" to logprobs,
        "schema" to schema?.let { parseObject(it, "schema") },
        "regex" to regex,
        "grammar" to grammar,
    ) + adapterFields(lora, loraScale)
}

/** Adds what a chat template reads. Maps may hold strings, numbers, booleans, null, lists and maps. */
public class ChatOptions internal constructor() : GenerateOptions() {
    /** The functions that the model may call. */
    public var tools: List<Tool> = emptyList()

    /** "auto", "none", "required", or the name of the tool to call. */
    public var toolChoice: String? = null

    /** False allows one call in a reply. */
    public var parallelToolCalls: Boolean? = null

    /**
     * Takes [Piece.reasoning] and [Piece.toolCalls] out of the text. A constraint, [toolChoice], a false
     * [parallelToolCalls] and a tool made by [tool] each turn it on.
     */
    public var parseReply: Boolean? = null

    public var documents: List<Map<String, Any?>> = emptyList()

    /** Whether the model reasons before it answers. Null leaves that to its template. */
    public var think: Boolean? = null

    /** More variables for the template. */
    public var templateVariables: Map<String, Any?> = emptyMap()

    /** Jinja text to use, or the name of one of the model's templates. */
    public var chatTemplate: String? = null

    /** Ends the prompt with the start of a new reply. True unless the last message is continued. */
    public var addGenerationPrompt: Boolean? = null

    /** The model extends the last message. */
    public var continueFinalMessage: Boolean = false

    public var onFull: OnFull? = null

    override fun fields(): Map<String, Any?> = super.fields() +
        given(
            "tools" to tools.map { it.fields() }.ifEmpty { null },
            "tool_choice" to toolChoice?.let(::toolChoiceOf),
            "parallel_tool_calls" to parallelToolCalls,
            "parse_reply" to (parseReply ?: true.takeIf { toolChoice != null || tools.any { it.body != null } }),
            "documents" to documents.toList().ifEmpty { null },
            "think" to think,
            "chat_template_kwargs" to templateVariables.toMap().ifEmpty { null },
            "chat_template" to chatTemplate,
            "add_generation_prompt" to addGenerationPrompt,
            "continue_final_message" to continueFinalMessage.takeIf { it },
            "on_full" to onFull?.name?.lowercase()?.replace('_', '-'),
        )
}

/** How texts are read. */
public open class RerankOptions internal constructor() {
    /** Cuts a text that is too long, instead of refusing it. [TextUsage.truncated] tells which. */
    public var truncate: Boolean = false

    /** One of the model's own prompts, such as "query", to begin with. The empty name means none. */
    public var promptName: String? = null

    /** As [GenerateOptions.lora]. */
    public var lora: String? = null

    public var loraScale: Double? = null

    internal open fun fields(): Map<String, Any?> =
        given("truncate" to truncate, "prompt_name" to promptName) + adapterFields(lora, loraScale)
}

/** How texts are embedded. */
public class EmbedOptions internal constructor() : RerankOptions() {
    /** Whether each vector is scaled to length 1. */
    public var normalize: Boolean? = null

    override fun fields(): Map<String, Any?> = super.fields() + given("normalize" to normalize)
}

/** What a benchmark measures. */
public class BenchOptions internal constructor() {
    /** Tokens read as one prompt; 0 skips this half. */
    public var prompt: Int? = null

    /** Single-token steps; 0 skips this half. */
    public var generate: Int? = null

    /** Tokens already in the context. */
    public var depth: Int? = null

    /** Sequences that generate together. */
    public var parallel: Int? = null

    public var repeat: Int? = null

    /** Also times each step of the plan, in [Benchmark.json]. */
    public var steps: Boolean = false

    internal fun toJson(): ByteArray = given(
        "prompt" to prompt,
        "generate" to generate,
        "depth" to depth,
        "parallel" to parallel,
        "repeat" to repeat,
        "steps" to steps,
    ).toJson()
}

/** How a file is downloaded. */
public class DownloadOptions internal constructor() {
    /** The file's SHA-256 in hexadecimal. By default it is the one that the Hugging Face hub announces, if any. */
    public var sha256: String? = null

    /** A bearer token. It goes only to the scheme, host and port of the address that you gave. */
    public var token: String? = null
}

private fun adapterFields(name: String?, scale: Double?): Map<String, Any?> =
    given("lora" to if (name == "") false else name, "lora_scale" to scale)

private fun toolChoiceOf(choice: String): Any = when (choice) {
    "auto", "none", "required" -> choice
    else -> mapOf("type" to "function", "function" to mapOf("name" to choice))
}

internal fun given(vararg fields: Pair<String, Any?>): Map<String, Any?> = fields.filter { it.second != null }.toMap()
