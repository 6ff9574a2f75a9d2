package lodger.android

import android.app.ActivityManager
import android.content.ComponentCallbacks2
import android.content.Context
import android.content.res.Configuration
import android.util.Log
import lodger.Host
import lodger.LoadOptions
import lodger.NativeModel
import lodger.workers
import java.io.File
import java.util.WeakHashMap

internal class AndroidHost(val app: Context) :
    Host(),
    ComponentCallbacks2 {
    // Weak, so that a forgotten model is still freed.
    private val models = WeakHashMap<NativeModel, Unit>()

    override fun fillDefaults(options: LoadOptions) {
        options.cacheDir = File(app.cacheDir, "lodger")
        val memory = ActivityManager.MemoryInfo()
        app.getSystemService(ActivityManager::class.java)?.getMemoryInfo(memory)
        options.availableMemory = memory.availMem.takeIf { it > 0 }
    }

    override fun adopt(model: NativeModel) {
        synchronized(models) { models[model] = Unit }
    }

    override fun log(message: String, warning: Boolean) {
        Log.println(if (warning) Log.WARN else Log.INFO, "Lodger", message)
    }

    // The levels below TRIM_MEMORY_UI_HIDDEN are deprecated, but Android 8 to 13 send them.
    @Suppress("DEPRECATION")
    override fun onTrimMemory(level: Int) {
        if (level >= ComponentCallbacks2.TRIM_MEMORY_RUNNING_LOW) trimAll()
    }

    @Deprecated("Android 13 is the last to call it.")
    override fun onLowMemory() = trimAll()

    override fun onConfigurationChanged(configuration: Configuration) {}

    private fun trimAll() {
        val known = synchronized(models) { models.keys.toList() }
        if (known.isEmpty()) return
        workers.execute {
            // A model that has been unloaded refuses, and has nothing to give.
            val trimmed = known.count { runCatching(it::trim).isSuccess }
            if (trimmed > 0) log("Gave back the spare memory of $trimmed model(s).")
        }
    }
}
