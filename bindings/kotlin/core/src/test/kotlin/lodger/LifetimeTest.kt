package lodger

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.cancel
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.last
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.launch
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.atomic.AtomicBoolean
import kotlin.concurrent.thread

class LifetimeTest {
    @get:Rule
    val folder = TemporaryFolder()

    // A copy that no other test can have left mapped.
    private val file by lazy { first.copyTo(File(folder.root, "own.gguf")) }

    private val slowly: LoadOptions.() -> Unit = {
        quant = "q4_k_m"
        noCache = true
        threads = 1
    }

    @Test
    fun `cancelling a collector stops the work`() = withModel(options = longContext) { model ->
        val started = CompletableDeferred<Unit>()
        val job = launch { model.chat("Go on.", options = endless).collect { started.complete(Unit) } }
        started.await()
        assertFalse(isIdle())
        job.cancelAndJoin()
        eventually("The model stops", ::isIdle)
        assertEquals(3, model.chat("Again.", maxTokens = 3, options = endless).joined().tokens.size)
    }

    @Test
    fun `unload ends running work and frees the model`() = test {
        val model = Lodger.load(file, options = longContext)
        val started = CompletableDeferred<Unit>()
        val reply = async { model.chat("Go on.", options = endless).onEach { started.complete(Unit) }.last() }
        started.await()
        val measuring = CompletableDeferred<Unit>()
        val bench = async { runCatching { model.bench({ measuring.complete(Unit) }) { generate = 500_000 } } }
        measuring.await()
        assertTrue(isMapped(file))
        model.unload()
        assertFalse(isMapped(file))
        assertEquals(FinishReason.CANCELLED, reply.await().finishReason)
        assertFails<LodgerException.Unloaded>("") { bench.await().getOrThrow() }
        model.unload()
        model.close()
    }

    @Test
    fun `a collector can unload its own model`() = withModel(options = longContext) { model ->
        val last = model.chat("Go on.", options = endless).onEach { model.unload() }.last()
        assertEquals(FinishReason.CANCELLED, last.finishReason)
    }

    @Test
    fun `unload works and returns in a cancelled scope`() = test {
        val model = Lodger.load(file)
        var mappedAfterwards: Boolean? = null
        launch(Dispatchers.Default) {
            cancel()
            try {
                awaitCancellation()
            } finally {
                model.unload()
                mappedAfterwards = isMapped(file)
            }
        }.join()
        assertEquals(false, mappedAfterwards)
    }

    @Test
    fun `a load reports progress and can be cancelled halfway`() = test {
        val fractions = mutableListOf<Double>()
        val job = launch {
            Lodger.load(slowFolder, options = slowly, onProgress = {
                fractions += it
                if (it > 0) cancel()
            })
        }
        job.join()
        assertTrue("$fractions", job.isCancelled && fractions.last() > 0 && fractions.last() < 1)
        assertEquals(false to emptyList<Int>(), isMapped(slowFolder) to descriptorsOf(slowFolder))
    }

    @Test
    fun `a load that is cancelled at any moment leaves nothing behind`() = test {
        val cancelled = (0 until 100).count { round ->
            var model: Model? = null
            val job = launch(Dispatchers.Default) { model = Lodger.load(file, { if (round % 10 == 0) cancel() }) }
            val until = System.nanoTime() + if (round % 10 == 0) 0 else round * 50_000
            while (System.nanoTime() < until) Thread.yield()
            if (round % 10 == 0) job.join() else job.cancelAndJoin()
            model?.close() == null
        }
        assertTrue(cancelled > 0)
        eventually("Nothing is left") { !isMapped(file) && descriptorsOf(file).isEmpty() }
    }

    @Test
    fun `a progress callback that throws ends the load`() = test {
        val error = runCatching { Lodger.load(file, { error("Mine") }) }.exceptionOrNull()
        assertEquals("Mine", error?.message)
        assertFalse(isMapped(file))
    }

    @Test
    fun `a forgotten model is freed but not while a flow uses it`() = test {
        val job = launch {
            var pieces = 0
            Lodger.load(file, options = longContext).chat("Go on.", options = endless).collect {
                System.gc()
                assertTrue(it.finishReason == null && isMapped(file))
                if (++pieces == 5) cancel()
            }
        }
        job.join()
        eventually("The model is freed") {
            System.gc()
            !isMapped(file)
        }
    }

    @Test
    fun `a model is freed when a coroutine is forgotten in the middle of a reply`() = test {
        val started = CompletableDeferred<Unit>()
        CoroutineScope(Dispatchers.Default).launch {
            Lodger.load(file, options = longContext).chat("Go on.", options = endless).collect {
                started.complete(Unit)
                awaitCancellation()
            }
        }
        started.await()
        eventually("The model is freed") {
            System.gc()
            !isMapped(file)
        }
    }

    @Test
    fun `a turn that is waiting during an unload ends as a running one does`() =
        withModel(options = longContext) { model ->
            val chat = model.conversation()
            val turns =
                List(2) { async(start = CoroutineStart.UNDISPATCHED) { chat.chat("Go on.", options = endless).last() } }
            model.unload()
            assertEquals(List(2) { FinishReason.CANCELLED }, turns.map { it.await().finishReason })
            assertFails<LodgerException.Unloaded>("closed") { chat.chat("Late.").last() }
        }

    @Test
    fun `a collector can ask again at the last piece and is refused before it`() =
        withModel(options = longContext) { model ->
            val chat = model.conversation()
            chat.chat("One", maxTokens = 2).collect {
                if (it.finishReason != null) chat.chat("Two", maxTokens = 2).last()
            }
            assertEquals(listOf("One", "Two"), chat.messages.filter { it.role == "user" }.map { it.content })
            assertFails<LodgerException.InvalidArgument>("in the middle of another") {
                chat.chat("Three", options = endless).collect { chat.chat("Four").last() }
            }
            chat.chat("Five", maxTokens = 1).last()
            assertEquals(6, chat.messages.size)
        }

    @Test
    fun `no native call runs on the thread of the caller`() = test {
        val caller = Thread.currentThread()
        val seen = ConcurrentHashMap.newKeySet<Thread>()
        val done = AtomicBoolean()
        val sampler = thread {
            while (!done.get()) {
                for ((thread, stack) in Thread.getAllStackTraces()) {
                    if (stack.any { "lodger.Native" in it.className }) seen += thread
                }
                Thread.sleep(2)
            }
        }
        try {
            val model = Lodger.load(slowFolder) { noCache = true }
            model.tokenize("word ".repeat(200_000))
            model.logits(List(256) { it })
            model.chat("word ".repeat(50), maxTokens = 50, options = endless).collect { delay(1) }
            model.trim()
            model.unload()
            Lodger.doctor()
        } finally {
            done.set(true)
            sampler.join()
        }
        assertTrue(seen.isNotEmpty() && caller !in seen)
    }
}
