package lodger.samples

import android.content.Context
import android.net.Uri
import androidx.lifecycle.ViewModel
import androidx.lifecycle.viewModelScope
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.job
import lodger.Documents
import lodger.await
import lodger.isMapped
import lodger.models
import lodger.startProviders
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import org.junit.runner.RunWith
import org.robolectric.RobolectricTestRunner
import org.robolectric.RuntimeEnvironment
import org.robolectric.annotation.Config
import java.io.File

/** The names that the manual's Android samples may use. tests/docs/kotlin_sources.py has them compiled against it. */
class Given(val context: Context, val uri: Uri) : ViewModel() {
    val reply = MutableStateFlow("")
}

@RunWith(RobolectricTestRunner::class)
@Config(sdk = [35], manifest = Config.NONE)
class ManualTest {
    @get:Rule
    val folder = TemporaryFolder()

    @Test
    fun `the samples answer as the command does and unload their model`() {
        startProviders()
        val file = File(models, "first.gguf").copyTo(File(folder.root, "first.gguf"))
        for (name in System.getProperty("samples").split(',')) {
            val given = Given(RuntimeEnvironment.getApplication(), Documents.uriOf(file))
            Class.forName("$name.SampleKt").getMethod("sample", Given::class.java).invoke(null, given)
            await("$name ends") { given.viewModelScope.coroutineContext.job.children.none() }
            assertEquals(File(models, "first.reply").readText(), given.reply.value)
            assertFalse(isMapped(file))
        }
    }
}
