package lodger.sample

import android.app.Activity
import android.content.DialogInterface
import android.content.Intent
import android.view.View
import android.view.ViewGroup
import android.widget.Button
import android.widget.EditText
import android.widget.ListView
import android.widget.TextView
import com.sun.net.httpserver.HttpServer
import lodger.Documents
import lodger.await
import lodger.isMapped
import lodger.models
import lodger.startProviders
import org.junit.After
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertNotSame
import org.junit.Assert.assertTrue
import org.junit.Before
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import org.junit.runner.RunWith
import org.robolectric.Robolectric
import org.robolectric.RobolectricTestRunner
import org.robolectric.RuntimeEnvironment
import org.robolectric.Shadows.shadowOf
import org.robolectric.annotation.Config
import org.robolectric.shadows.ShadowAlertDialog
import java.io.File
import java.net.InetAddress
import java.net.InetSocketAddress

/** Uses the app as a person would, through its views. */
@RunWith(RobolectricTestRunner::class)
@Config(sdk = [35], manifest = Config.NONE)
class SampleTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val controller = Robolectric.buildActivity(ChatActivity::class.java)
    private val activity get() = controller.get()

    @Before
    fun start() {
        startProviders()
        controller.setup()
    }

    @After
    fun finish() = controller.close()

    private fun View.shown(): List<View> = when {
        visibility != View.VISIBLE || this is ListView -> emptyList()
        this is ViewGroup -> (0 until childCount).flatMap { getChildAt(it).shown() }
        else -> listOf(this)
    }

    private fun labels() = activity.window.decorView.shown().filterIsInstance<TextView>()

    private fun shows(text: String) = labels().any { it.isEnabled && it.text.endsWith(text) }

    private fun tap(label: String) = assertTrue(labels().single { it is Button && it.text == label }.performClick())

    private fun input() = activity.findViewById<EditText>(android.R.id.edit)!!

    private fun bubbles(): List<String> {
        val list = activity.findViewById<ListView>(android.R.id.list)!!
        return List(list.adapter.count) {
            (list.adapter.getView(it, null, list).shown().single() as TextView).text.toString()
        }
    }

    private fun choose(item: String) {
        tap("Load")
        val dialog = shadowOf(ShadowAlertDialog.getLatestAlertDialog())
        dialog.clickOnItem(dialog.items.indexOf(item))
    }

    private fun pick(file: File) {
        choose("Pick a GGUF file…")
        val request = shadowOf(activity).nextStartedActivityForResult.intent
        assertEquals(Intent.ACTION_OPEN_DOCUMENT, request.action)
        shadowOf(activity).receiveResult(request, Activity.RESULT_OK, Intent().setData(Documents.uriOf(file)))
    }

    private fun download(address: String) {
        choose("Download…")
        val dialog = ShadowAlertDialog.getLatestAlertDialog()
        dialog.findViewById<EditText>(android.R.id.input)!!.setText(address)
        dialog.getButton(DialogInterface.BUTTON_POSITIVE).performClick()
    }

    private fun awaitModel(name: String) = await("$name loads") { shows(name) && shows("Send") }

    private fun ask() {
        input().setText("Name three rivers.")
        tap("Send")
        await("The reply begins") { bubbles().isNotEmpty() }
    }

    /** The .reply file has what the command answers. */
    private fun chatsAs(model: String) {
        ask()
        await("The reply ends") { shows("Send") }
        assertEquals(listOf("Name three rivers.", File(models, "$model.reply").readText()), bubbles().take(2))
        assertTrue(shows(" tokens/s"))
    }

    private fun copyOf(name: String) = File(models, name).copyTo(File(folder.root, name))

    @Test
    fun `load and chat and unload and load another and chat`() {
        val (first, second) = listOf("first.gguf", "second.gguf").map(::copyOf)
        assertFalse(shows("Send"))
        pick(first)
        awaitModel("My first.gguf")
        chatsAs("first")
        assertTrue(isMapped(first))

        tap("Unload")
        await("The model is unloaded") { shows("No model is loaded.") }
        assertFalse(isMapped(first))

        pick(second)
        awaitModel("My second.gguf")
        chatsAs("second")
        tap("New")
        await("The chat is cleared") { bubbles().isEmpty() }
    }

    @Test
    fun `a reply goes on through a rotation and can be stopped`() {
        val file = copyOf("slow.gguf")
        pick(file)
        awaitModel("My slow.gguf")
        ask()
        await("Text arrives") { bubbles().last().length > 1 }
        input().setText("A draft")
        val (upright, before) = activity to bubbles().last()

        RuntimeEnvironment.setQualifiers("+land")
        controller.configurationChange()
        assertNotSame(upright, activity)
        await("The reply grows") { bubbles().size == 2 && bubbles().last().length > before.length }
        assertTrue(bubbles().last().startsWith(before) && shows("My slow.gguf"))
        assertEquals("A draft", input().text.toString())

        tap("Stop")
        await("The reply stops") { shows("Send") }
        assertTrue(bubbles().size == 2 && shows(" tokens/s"))

        // Leaving in the middle of a reply frees the model too.
        ask()
        activity.finish()
        controller.pause().stop().destroy()
        await("The model is freed") { !isMapped(file) }
    }

    @Test
    fun `another model can be loaded in the middle of a reply`() {
        val slow = copyOf("slow.gguf")
        pick(slow)
        awaitModel("My slow.gguf")
        ask()
        pick(File(models, "second.gguf"))
        pick(File(models, "first.gguf"))
        awaitModel("My first.gguf")
        assertFalse(isMapped(slow))
        chatsAs("first")
    }

    @Test
    fun `a wrong file is explained and a downloaded model is kept`() {
        pick(File(models, "first.reply"))
        await("The error is shown") { bubbles().any { "GGUF" in it } && shows("No model is loaded.") }

        val server = HttpServer.create(InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0)
        val answers = mutableListOf("<html>Sign in</html>".toByteArray(), File(models, "first.gguf").readBytes())
        server.createContext("/") { exchange ->
            val bytes = answers.removeAt(0)
            exchange.sendResponseHeaders(200, bytes.size.toLong())
            exchange.responseBody.use { it.write(bytes) }
        }
        server.start()
        try {
            val address = "http://127.0.0.1:${server.address.port}/a/tiny.gguf?b"
            download(address)
            await("The page is refused") { bubbles().any { "tiny.gguf" in it } && shows("No model is loaded.") }
            download(address)
            awaitModel("tiny.gguf")
        } finally {
            server.stop(0)
        }
        tap("Unload")
        await("The model is unloaded") { shows("No model is loaded.") }
        choose("tiny.gguf")
        awaitModel("tiny.gguf")
    }
}
