package lodger.samples

import android.content.Context
import android.net.Uri
import androidx.lifecycle.ViewModel
import kotlinx.coroutines.flow.MutableStateFlow

/** The names that the manual's Android samples may use. tests/docs/kotlin_sources.py has them compiled against it. */
class Given(val context: Context, val uri: Uri) : ViewModel() {
    val reply = MutableStateFlow("")
}
