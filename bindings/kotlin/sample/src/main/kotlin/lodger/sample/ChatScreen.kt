package lodger.sample

import android.content.Context
import android.content.res.ColorStateList
import android.graphics.Color
import android.graphics.Typeface
import android.text.InputType
import android.text.TextUtils
import android.view.Gravity
import android.view.View
import android.view.ViewGroup.LayoutParams.MATCH_PARENT
import android.view.ViewGroup.LayoutParams.WRAP_CONTENT
import android.view.inputmethod.EditorInfo
import android.widget.AbsListView
import android.widget.Button
import android.widget.EditText
import android.widget.FrameLayout
import android.widget.LinearLayout
import android.widget.ListView
import android.widget.ProgressBar
import android.widget.TextView

/** A header with the model and its state, the chat, and a line to type in. */
class ChatScreen(
    private val context: Context,
    private val palette: Palette,
    private val chat: ChatViewModel,
    chooseModel: () -> Unit,
) {
    private val title = headerText(17f, Typeface.DEFAULT_BOLD)
    private val status = headerText(13f, Typeface.DEFAULT)
    private val load = button("Load", Color.WHITE, chooseModel)
    private val unload = button("Unload", Color.WHITE, chat::unload)
    private val newChat = button("New", Color.WHITE, chat::newChat)
    private val send = button("Send", palette.link, ::submit)
    private val stop = button("Stop", palette.link, chat::stop)
    private val bubbles = BubbleAdapter(context, palette)

    private val progress =
        ProgressBar(context, null, android.R.attr.progressBarStyleHorizontal).apply {
            max = 1000
            progressTintList = ColorStateList.valueOf(palette.link)
            indeterminateTintList = progressTintList
        }

    private val hint =
        TextView(context).apply {
            gravity = Gravity.CENTER
            textSize = 16f
        }

    private val list =
        ListView(context).apply {
            id = android.R.id.list
            adapter = bubbles
            emptyView = hint
            divider = null
            isStackFromBottom = true
            transcriptMode = AbsListView.TRANSCRIPT_MODE_NORMAL
            setPadding(0, context.dp(8), 0, context.dp(8))
        }

    // With an id, Android keeps a draft through a rotation.
    private val input =
        EditText(context).apply {
            id = android.R.id.edit
            hint = "Message"
            maxLines = 4
            inputType =
                InputType.TYPE_CLASS_TEXT or InputType.TYPE_TEXT_FLAG_CAP_SENTENCES or
                InputType.TYPE_TEXT_FLAG_MULTI_LINE
            imeOptions = EditorInfo.IME_FLAG_NO_FULLSCREEN
            background = context.rounded(palette.bubble)
            setPadding(context.dp(16), context.dp(10), context.dp(16), context.dp(10))
        }

    /** Its padding lies under the system's bars, which therefore take the header's colour. */
    val root: View =
        FrameLayout(context).apply {
            fitsSystemWindows = true
            setBackgroundColor(palette.accent)
            addView(page())
        }

    fun show(state: ChatState) {
        val busy = state.phase == Phase.PREPARING || state.phase == Phase.REPLYING
        val loaded = state.phase == Phase.READY || state.phase == Phase.REPLYING
        title.text = state.modelName ?: "Lodger"
        status.text = state.status
        hint.text = if (state.phase == Phase.EMPTY) "Load a model to begin.\nThe chat stays on this device." else ""
        progress.isIndeterminate = state.progress == null
        progress.progress = ((state.progress ?: 0.0) * progress.max).toInt()
        progress.showIf(state.phase == Phase.PREPARING)
        unload.showIf(loaded)
        newChat.showIf(state.phase == Phase.READY && state.bubbles.isNotEmpty())
        stop.showIf(busy)
        send.showIf(!busy)
        send.isEnabled = state.phase == Phase.READY
        send.alpha = if (send.isEnabled) 1f else 0.4f
        root.keepScreenOn = busy
        bubbles.show(state.bubbles)
    }

    private fun submit() {
        val text = input.text.toString().trim()
        if (text.isEmpty()) return
        chat.send(text)
        input.text.clear()
        list.setSelection(bubbles.count - 1)
    }

    private fun page() = column().apply {
        setBackgroundColor(palette.page)
        val names = column()
        names.addView(title)
        names.addView(status)
        addView(row(names, newChat, unload, load).apply { setBackgroundColor(palette.accent) })
        addView(progress)
        addView(hint, LinearLayout.LayoutParams(MATCH_PARENT, 0, 1f))
        addView(list, LinearLayout.LayoutParams(MATCH_PARENT, 0, 1f))
        addView(row(input, stop, send))
    }

    private fun column() = LinearLayout(context).apply { orientation = LinearLayout.VERTICAL }

    private fun row(wide: View, vararg buttons: View) = LinearLayout(context).apply {
        gravity = Gravity.CENTER_VERTICAL
        setPaddingRelative(context.dp(12), context.dp(8), context.dp(4), context.dp(8))
        addView(wide, LinearLayout.LayoutParams(0, WRAP_CONTENT, 1f))
        buttons.forEach(::addView)
    }

    private fun headerText(size: Float, face: Typeface?) = TextView(context).apply {
        textSize = size
        typeface = face
        isSingleLine = true
        ellipsize = TextUtils.TruncateAt.MIDDLE
        setTextColor(Color.WHITE)
    }

    private fun button(label: String, colour: Int, action: () -> Unit) =
        Button(context, null, android.R.attr.borderlessButtonStyle).apply {
            text = label
            isAllCaps = false
            minWidth = context.dp(56)
            minimumWidth = minWidth
            setTextColor(colour)
            setOnClickListener { action() }
        }

    private fun View.showIf(shown: Boolean) {
        visibility = if (shown) View.VISIBLE else View.GONE
    }
}
