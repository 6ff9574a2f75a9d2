package lodger

import java.lang.ref.PhantomReference
import java.lang.ref.ReferenceQueue

/**
 * Releases the handles of models that nobody can reach, which frees those that were never unloaded. Android has
 * `java.lang.ref.Cleaner` only from API 33. The thread runs while there is a handle to watch.
 */
internal object Reaper {
    private val unreachable = ReferenceQueue<NativeModel>()
    private val handles = HashMap<Any, Long>()

    @Synchronized
    fun watch(model: NativeModel, handle: Long) {
        if (handles.isEmpty()) daemon("lodger-reaper", ::reap).start()
        handles[PhantomReference(model, unreachable)] = handle
    }

    private fun reap() {
        while (true) {
            val reference =
                try {
                    unreachable.remove()
                } catch (_: InterruptedException) {
                    continue
                }
            val (handle, last) = synchronized(this) { handles.remove(reference)!! to handles.isEmpty() }
            NativeModel.free(handle)
            if (last) return
        }
    }
}
