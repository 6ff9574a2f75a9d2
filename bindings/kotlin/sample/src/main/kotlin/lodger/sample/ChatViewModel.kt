package lodger.sample

import android.app.Application
import android.net.Uri
import android.provider.OpenableColumns
import androidx.lifecycle.ViewModel
import androidx.lifecycle.viewModelScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.flow.StateFlow
import kotlinx.coroutines.flow.update
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import lodger.Conversation
import lodger.FinishReason
import lodger.LoadOptions
import lodger.Lodger
import lodger.LodgerException
import lodger.MemoryVerdict
import lodger.Model
import lodger.ModelSource
import lodger.Piece
import lodger.android.LodgerAndroid
import java.io.File
import kotlin.time.DurationUnit
import kotlin.time.TimeMark
import kotlin.time.TimeSource

/** Owns the model and the chat, and so carries both through a rotation. */
class ChatViewModel(private val app: Application) : ViewModel() {
    private val mutableState = MutableStateFlow(ChatState())
    val state: StateFlow<ChatState> = mutableState

    /** Downloads, loads and holds one model. Cancelling it unloads, and so does the end of the view model. */
    private var session: Job? = null
    private var reply: Job? = null
    private var model: Model? = null
    private var conversation: Conversation? = null
    private val folder by lazy { File(app.filesDir, "models") }

    init {
        viewModelScope.launch { listDownloads() }
    }

    fun open(uri: Uri) = begin { nameOf(uri) to LodgerAndroid.fromUri(app, uri) }

    fun openDownloaded(name: String) = begin { name to ModelSource.of(File(folder, name)) }

    fun download(url: String) = begin {
        val name = File(Uri.parse(url.trim()).lastPathSegment ?: "model.gguf").name
        show { copy(modelName = name, status = "Connecting…") }
        val file =
            Lodger.download(url, File(folder, name), onProgress = { bytes, total ->
                val status = "Downloading: ${bytes / 1_000_000} of ${total?.div(1_000_000) ?: "?"} MB"
                show { copy(status = status, progress = total?.let { bytes.toDouble() / it }) }
            })
        try {
            Lodger.describe(ModelSource.of(file))
        } catch (error: LodgerException.BadModel) {
            // Such as a network's sign-in page, which must not stand in the way of another try.
            withContext(Dispatchers.IO) { file.delete() }
            throw error
        }
        listDownloads()
        name to ModelSource.of(file)
    }

    fun unload() {
        session?.cancel()
    }

    /** Stops a reply, a download or a load. */
    fun stop() {
        (if (state.value.phase == Phase.REPLYING) reply else session)?.cancel()
    }

    fun newChat() {
        if (state.value.phase != Phase.READY) return
        conversation = model?.conversation()
        show { copy(bubbles = emptyList(), status = "Ready.") }
    }

    fun send(text: String) {
        val chat = conversation?.takeIf { state.value.phase == Phase.READY } ?: return
        val bubbles = state.value.bubbles + Bubble(Speaker.USER, text) + Bubble(Speaker.MODEL, "")
        show { copy(phase = Phase.REPLYING, status = "Reading…", bubbles = bubbles) }
        reply =
            viewModelScope.launch {
                val meter = SpeedMeter()
                try {
                    chat.chat(text).collect { piece -> showPiece(piece, meter.add(piece)) }
                } catch (error: LodgerException) {
                    notice(error.message)
                } finally {
                    val spoken = state.value.bubbles.filter { it.text.isNotEmpty() }
                    show { copy(phase = Phase.READY, status = meter.reading ?: "Ready.", bubbles = spoken) }
                }
            }
    }

    private fun begin(find: suspend () -> Pair<String, ModelSource>) {
        val previous = session?.apply { cancel() }
        session =
            viewModelScope.launch {
                // Two models may not fit in memory together.
                withContext(NonCancellable) { previous?.join() }
                try {
                    show { ChatState(Phase.PREPARING, status = "Opening…", downloads = downloads) }
                    val (name, source) = find()
                    load(name, source)
                    awaitCancellation()
                } catch (error: LodgerException) {
                    notice(error.message)
                } finally {
                    end()
                }
            }
    }

    private suspend fun load(name: String, source: ModelSource) {
        show { copy(modelName = name, status = "Loading…", progress = null) }
        val options: LoadOptions.() -> Unit = { contextSize = CONTEXT_SIZE }
        val memory = Lodger.describe(source, options).memory
        if (memory?.verdict == MemoryVerdict.TIGHT) notice(memory.advice)
        model = Lodger.load(source, onProgress = { show { copy(progress = it) } }, options)
        conversation = model?.conversation()
        show { copy(phase = Phase.READY, status = "Ready.") }
    }

    private suspend fun end() = withContext(NonCancellable) {
        conversation = null
        model?.unload()
        model = null
        reply?.join()
        show { ChatState(bubbles = bubbles, downloads = downloads) }
    }

    private fun showPiece(piece: Piece, speed: String?) {
        show {
            val grown = Bubble(Speaker.MODEL, bubbles.last().text + piece.text)
            copy(status = speed ?: status, bubbles = bubbles.dropLast(1) + grown)
        }
        if (piece.finishReason == FinishReason.LENGTH) notice("The chat has filled the context. Start a new one.")
    }

    private suspend fun listDownloads() {
        val names = withContext(Dispatchers.IO) { folder.list().orEmpty().filter { ".part" !in it }.sorted() }
        show { copy(downloads = names) }
    }

    private suspend fun nameOf(uri: Uri): String = withContext(Dispatchers.IO) {
        runCatching {
            app.contentResolver.query(uri, arrayOf(OpenableColumns.DISPLAY_NAME), null, null, null)?.use {
                if (it.moveToFirst()) it.getString(0) else null
            }
        }.getOrNull() ?: uri.lastPathSegment ?: "Model"
    }

    private fun notice(text: String?) = show { copy(bubbles = bubbles + Bubble(Speaker.NOTICE, text.orEmpty())) }

    private fun show(change: ChatState.() -> ChatState) = mutableState.update(change)

    private companion object {
        const val CONTEXT_SIZE = 4096
    }
}

/** The speed so far, by this thread's clock, until the last piece brings the library's own figure. */
private class SpeedMeter {
    private var start: TimeMark? = null
    private var tokens = 0
    var reading: String? = null
        private set

    fun add(piece: Piece): String? {
        val seconds = start?.elapsedNow()?.toDouble(DurationUnit.SECONDS)
        if (seconds == null) start = TimeSource.Monotonic.markNow() else tokens += piece.tokens.size
        val speed = piece.usage?.tokensPerSecond ?: seconds?.let { tokens / it }
        if (speed != null && speed > 0 && speed.isFinite()) reading = "%.1f tokens/s".format(speed)
        return reading
    }
}
