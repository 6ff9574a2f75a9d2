package lodger

import kotlinx.coroutines.CancellationException
import java.io.File

/** Loads and downloads models. Every function may be called from the main thread. Java has [AsyncLodger]. */
public object Lodger {
    /** Loads a GGUF file, the first part of a split one, or a Hugging Face folder. */
    public suspend fun load(
        path: String,
        onProgress: (Double) -> Unit = {},
        options: LoadOptions.() -> Unit = {},
    ): Model = load(ModelSource.of(path), onProgress, options)

    public suspend fun load(
        file: File,
        onProgress: (Double) -> Unit = {},
        options: LoadOptions.() -> Unit = {},
    ): Model = load(ModelSource.of(file), onProgress, options)

    /**
     * Loads a model, and returns when it is ready. [onProgress] runs in the caller's context with fractions that end
     * with 1. A load that fails or is cancelled leaves nothing behind.
     */
    public suspend fun load(
        source: ModelSource,
        onProgress: (Double) -> Unit = {},
        options: LoadOptions.() -> Unit = {},
    ): Model {
        var model: Model? = null
        try {
            model = open(source, options)
            model.load(onProgress)
            return model
        } catch (error: Throwable) {
            if (error !is CancellationException) Host.current.log("A load failed: ${error.message}", warning = true)
            model?.unload()
            throw error
        }
    }

    /** Reads only headers, which is enough to tokenise, render, describe and save. Generating loads the weights. */
    public suspend fun open(source: ModelSource, options: LoadOptions.() -> Unit = {}): Model {
        val host = Host.current
        val chosen = offload { LoadOptions().also(host::fillDefaults) }.apply(options)
        return offload(discard = Model::close) { Model(source.open(chosen.toJson()).also(host::adopt)) }
    }

    /** Describes a model without loading it. [Description.memory] says whether it would fit with these options. */
    public suspend fun describe(source: ModelSource, options: LoadOptions.() -> Unit = {}): Description {
        val model = open(source, options)
        try {
            return model.describe()
        } finally {
            offloadSurely(model.native::close)
        }
    }

    /** The prompt that [ChatOptions.chatTemplate], which must be set, makes of these messages. */
    public suspend fun renderPrompt(messages: List<Message>, options: ChatOptions.() -> Unit): String =
        offload { Model(NativeModel.none()) }.renderPrompt(messages, options)

    /** Runs a self-test. A native library that cannot load is a problem in the result, not an exception. */
    public suspend fun doctor(): Diagnosis = offload {
        try {
            NativeLibrary.require()
            Diagnosis(NativeModel.doctor().decodeToString())
        } catch (error: LodgerException.NativeLibrary) {
            val problem =
                mapOf(
                    "what" to "The native library did not load.",
                    "why" to error.message,
                    "fix" to "Use a jar or an AAR with the native library for ${System.getProperty("os.arch")}.",
                )
            Diagnosis(mapOf("ok" to false, "problems" to listOf(problem)).toJson().decodeToString())
        }
    }

    /**
     * Downloads [url] to [file], which appears whole or not at all, and returns it. After a cancellation or a failure,
     * the same call goes on from where it stopped. A file that is already there is kept, unless it differs from
     * [DownloadOptions.sha256]. [onProgress] runs in the caller's context; the total is null while it is unknown.
     */
    public suspend fun download(
        url: String,
        file: File,
        onProgress: (bytes: Long, totalBytes: Long?) -> Unit = { _, _ -> },
        options: DownloadOptions.() -> Unit = {},
    ): File = file.also { Download(url, file, DownloadOptions().apply(options)).run(onProgress) }
}
