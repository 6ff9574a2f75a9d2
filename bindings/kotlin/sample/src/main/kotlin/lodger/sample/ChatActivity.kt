package lodger.sample

import android.app.Activity
import android.app.AlertDialog
import android.content.Intent
import android.content.res.Configuration
import android.os.Bundle
import android.text.InputType
import android.widget.EditText
import android.widget.FrameLayout
import androidx.lifecycle.ViewModelProvider
import androidx.lifecycle.ViewModelStore
import androidx.lifecycle.viewmodel.initializer
import androidx.lifecycle.viewmodel.viewModelFactory
import kotlinx.coroutines.MainScope
import kotlinx.coroutines.cancel
import kotlinx.coroutines.launch

/** A framework Activity with views made in code, so that the same source runs where there is no resource compiler. */
class ChatActivity : Activity() {
    private val scope = MainScope()
    private lateinit var store: ViewModelStore
    private lateinit var chat: ChatViewModel
    private var dialog: AlertDialog? = null

    override fun onCreate(saved: Bundle?) {
        val night =
            resources.configuration.uiMode and Configuration.UI_MODE_NIGHT_MASK == Configuration.UI_MODE_NIGHT_YES
        setTheme(
            if (night) android.R.style.Theme_Material_NoActionBar else android.R.style.Theme_Material_Light_NoActionBar,
        )
        super.onCreate(saved)
        store = lastNonConfigurationInstance as? ViewModelStore ?: ViewModelStore()
        val factory = viewModelFactory { initializer { ChatViewModel(application) } }
        chat = ViewModelProvider.create(store, factory)[ChatViewModel::class]

        val screen = ChatScreen(this, Palette(night), chat, ::chooseModel)
        setContentView(screen.root)
        scope.launch { chat.state.collect(screen::show) }
    }

    override fun onRetainNonConfigurationInstance(): Any = store

    override fun onDestroy() {
        dialog?.dismiss()
        scope.cancel()
        if (!isChangingConfigurations) store.clear()
        super.onDestroy()
    }

    override fun onActivityResult(request: Int, result: Int, data: Intent?) {
        if (request == PICK_MODEL && result == RESULT_OK) data?.data?.let(chat::open)
    }

    private fun chooseModel() {
        val downloads = chat.state.value.downloads
        dialog =
            AlertDialog
                .Builder(this)
                .setTitle("Load a model")
                .setItems((downloads + "Pick a GGUF file…" + "Download…").toTypedArray()) { _, index ->
                    when (index - downloads.size) {
                        0 -> startActivityForResult(pickIntent(), PICK_MODEL)
                        1 -> askForAddress()
                        else -> chat.openDownloaded(downloads[index])
                    }
                }.show()
    }

    private fun pickIntent() = Intent(Intent.ACTION_OPEN_DOCUMENT).addCategory(Intent.CATEGORY_OPENABLE).setType("*/*")

    private fun askForAddress() {
        val address = EditText(this)
        address.id = android.R.id.input
        address.inputType =
            InputType.TYPE_CLASS_TEXT or InputType.TYPE_TEXT_VARIATION_URI or InputType.TYPE_TEXT_FLAG_MULTI_LINE
        address.setText(DEFAULT_MODEL)
        val frame = FrameLayout(this)
        frame.setPadding(dp(20), dp(8), dp(20), 0)
        frame.addView(address)
        dialog =
            AlertDialog
                .Builder(this)
                .setTitle("Download a GGUF file")
                .setView(frame)
                .setPositiveButton("Download") { _, _ -> chat.download(address.text.toString()) }
                .setNegativeButton("Cancel", null)
                .show()
    }

    private companion object {
        const val PICK_MODEL = 1
        const val DEFAULT_MODEL = "https://huggingface.co/HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/resolve/main/" +
            "smollm2-360m-instruct-q8_0.gguf"
    }
}
