package lodger

import java.io.File

/**
 * A handle of the C API, whose calls all block. They are instance methods because JNI keeps the receiver reachable, so
 * [Reaper] cannot release the handle under a call.
 */
internal class NativeModel private constructor(private val handle: Long) {
    fun load() = load(handle)

    fun progress(): Double = progress(handle)

    fun trim() = trim(handle)

    fun close() = close(handle)

    fun describe(options: ByteArray): ByteArray = describe(handle, options)

    fun bench(options: ByteArray): ByteArray = bench(handle, options)

    fun renderPrompt(request: ByteArray): ByteArray = renderPrompt(handle, request)

    fun save(file: File) = save(handle, file.path.toUtf8())

    fun addLora(lora: ByteArray): ByteArray = addLora(handle, lora)

    fun saveConversation(file: File, request: ByteArray): ByteArray =
        saveConversation(handle, file.path.toUtf8(), request)

    fun restoreConversation(file: File, request: ByteArray): ByteArray =
        restoreConversation(handle, file.path.toUtf8(), request)

    fun tokenize(text: ByteArray, special: Boolean, addBos: Boolean): IntArray = tokenize(handle, text, special, addBos)

    fun detokenize(tokens: IntArray, special: Boolean): ByteArray = detokenize(handle, tokens, special)

    fun logits(tokens: IntArray, first: Int): FloatArray = logits(handle, tokens, first)

    fun generate(request: ByteArray): Long = generate(handle, request)

    fun embed(request: ByteArray): Long = embed(handle, request)

    fun rerank(request: ByteArray): Long = rerank(handle, request)

    external fun nextEvent(stream: Long): ByteArray

    external fun streamValues(stream: Long): FloatArray

    external fun releaseStream(stream: Long)

    private external fun load(model: Long)

    private external fun progress(model: Long): Double

    private external fun trim(model: Long)

    private external fun close(model: Long)

    private external fun describe(model: Long, options: ByteArray): ByteArray

    private external fun bench(model: Long, options: ByteArray): ByteArray

    private external fun renderPrompt(model: Long, request: ByteArray): ByteArray

    private external fun save(model: Long, path: ByteArray)

    private external fun addLora(model: Long, lora: ByteArray): ByteArray

    private external fun saveConversation(model: Long, path: ByteArray, request: ByteArray): ByteArray

    private external fun restoreConversation(model: Long, path: ByteArray, request: ByteArray): ByteArray

    private external fun tokenize(model: Long, text: ByteArray, special: Boolean, addBos: Boolean): IntArray

    private external fun detokenize(model: Long, tokens: IntArray, special: Boolean): ByteArray

    private external fun logits(model: Long, tokens: IntArray, first: Int): FloatArray

    private external fun generate(model: Long, request: ByteArray): Long

    private external fun embed(model: Long, request: ByteArray): Long

    private external fun rerank(model: Long, request: ByteArray): Long

    companion object {
        fun ofPath(path: String, options: ByteArray): NativeModel = adopt { open(path.toUtf8(), options) }

        fun ofDescriptor(descriptor: Int, offset: Long, size: Long, options: ByteArray): NativeModel =
            adopt { openDescriptor(descriptor, offset, size, options) }

        /** The handle 0, with which a request's own template can be rendered. */
        fun none(): NativeModel {
            NativeLibrary.require()
            return NativeModel(0)
        }

        /** Closes first, because a stream whose collector was forgotten too would keep the model alive. */
        fun free(handle: Long) {
            NativeModel(handle).close()
            release(handle)
        }

        private inline fun adopt(open: () -> Long): NativeModel {
            NativeLibrary.require()
            val handle = open()
            return NativeModel(handle).also { Reaper.watch(it, handle) }
        }

        @JvmStatic
        external fun bind(terminatedPath: ByteArray): ByteArray?

        @JvmStatic
        external fun doctor(): ByteArray

        @JvmStatic
        private external fun release(model: Long)

        @JvmStatic
        private external fun open(path: ByteArray, options: ByteArray): Long

        @JvmStatic
        private external fun openDescriptor(descriptor: Int, offset: Long, size: Long, options: ByteArray): Long

        /** The bridge calls this with every error. */
        @JvmStatic
        fun raise(code: Int, message: ByteArray): Unit = throw exceptionOf(code, message.decodeToString())
    }
}
