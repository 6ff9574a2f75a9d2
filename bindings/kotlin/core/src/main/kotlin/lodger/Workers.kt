package lodger

import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.async
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.coroutines.withContext
import kotlinx.coroutines.withTimeoutOrNull
import java.util.concurrent.SynchronousQueue
import java.util.concurrent.ThreadPoolExecutor
import java.util.concurrent.TimeUnit
import kotlin.coroutines.resumeWithException

private const val PROGRESS_INTERVAL_MS = 50L

internal fun daemon(name: String, work: Runnable): Thread = Thread(work, name).apply { isDaemon = true }

/**
 * The threads on which blocking calls wait. In a bounded pool, such as Dispatchers.IO, waiting streams could hold up
 * the unload that would end them. An idle thread exits after a second.
 */
internal val workers =
    ThreadPoolExecutor(0, Int.MAX_VALUE, 1, TimeUnit.SECONDS, SynchronousQueue()) { work ->
        daemon("lodger-call", work)
    }

internal val workerDispatcher = workers.asCoroutineDispatcher()

/**
 * Runs blocking [work] on another thread. A cancelled caller goes on at once, and a result that it therefore never
 * sees is handed to [discard].
 */
internal suspend fun <T> offload(discard: (T) -> Unit = {}, work: () -> T): T = suspendCancellableCoroutine { caller ->
    workers.execute {
        if (!caller.isActive) return@execute
        runCatching(work).fold(
            { result -> caller.resume(result) { _, _, _ -> workers.execute { discard(result) } } },
            { error -> caller.resumeWithException(if (error is OutOfMemoryError) heapExhausted(error) else error) },
        )
    }
}

/** Runs blocking [work] on another thread and waits for it, even in a cancelled coroutine. */
internal suspend fun offloadSurely(work: () -> Unit) = withContext(NonCancellable) { offload(work = work) }

/** As [offload], and meanwhile tells [onProgress], in the caller's context, how far the model's [work] has come. */
internal suspend fun <T> NativeModel.offloadWatched(onProgress: (Double) -> Unit, work: () -> T): T = coroutineScope {
    val call = async { offload(work = work) }
    // The wait is on our own dispatcher, so that a test's virtual clock does not turn it into a busy loop.
    while (withContext(workerDispatcher) { withTimeoutOrNull(PROGRESS_INTERVAL_MS) { call.join() } } == null) {
        val fraction = offload(work = ::progress)
        if (fraction < 1) onProgress(fraction)
    }
    call.await().also { onProgress(1.0) }
}

private fun heapExhausted(cause: OutOfMemoryError) = LodgerException.OutOfMemory(
    "The Java heap has no room for this call's data (${cause.message}). Ask for less.",
    cause,
)
