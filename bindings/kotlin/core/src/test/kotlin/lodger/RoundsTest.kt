package lodger

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import org.junit.Assert.assertEquals
import org.junit.Assert.assertNotEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import java.io.File
import java.util.concurrent.atomic.AtomicInteger

/** It runs in a JVM of its own, whose heap is fixed and touched, so that the resident size shows native memory. */
class RoundsTest {
    private val interrupted = AtomicInteger()
    private val refused = AtomicInteger()

    private fun Model.reply(maxTokens: Int?) = chat("Name three rivers.", maxTokens, 0.0, endless)

    private suspend fun round(index: Int, file: File, expected: List<Int>) = coroutineScope {
        val model = Lodger.load(file) {
            noCache = index % 4 < 2
            threads = 2
        }
        assertEquals(expected, model.reply(expected.size).joined().tokens)

        val started = CompletableDeferred<Unit>()
        val racers = List(3) {
            async {
                try {
                    val reply = model.reply(null).onEach { started.complete(Unit) }.joined()
                    assertEquals(expected.take(reply.tokens.size), reply.tokens.take(expected.size))
                    if (reply.finishReason == FinishReason.CANCELLED) interrupted.incrementAndGet()
                } catch (_: LodgerException.Unloaded) {
                    refused.incrementAndGet()
                }
            }
        }
        if (index % 3 != 0) started.await()
        if (index % 5 == 0) racers[0].cancel()
        val unloads = listOf(launch { model.unload() }, launch { model.close() })
        launch { runCatching { model.trim() } }
        unloads[index % 2].join()
        assertTrue(!isMapped(file))
        racers.drop(1).awaitAll()
    }

    /** Threads, descriptors and anonymous memory in KiB, once Lodger's idle threads have left. */
    private suspend fun settled(): Triple<Int, Int, Long> {
        eventually("Lodger's threads end") {
            System.gc()
            Thread.getAllStackTraces().keys.none { it.name.startsWith("lodger") }
        }
        // Native threads have the name of the thread that made them. The JVM starts its other threads when it likes.
        fun ours() = File("/proc/self/task").listFiles()!!.count {
            runCatching { File(it, "comm").readText().startsWith("lodger") }.getOrDefault(false)
        }
        eventually("Lodger's native threads end") { ours() == 0 }
        return Triple(processFigure("Threads").toInt(), File("/proc/self/fd").list()!!.size, processFigure("RssAnon"))
    }

    @Test
    fun `200 rounds of load and chat with racing unloads leave memory and threads flat`() = test {
        val files = listOf(first, second)
        val expected = files.map { file -> Lodger.load(file).use { it.reply(8).joined().tokens } }
        assertNotEquals(expected[0], expected[1])
        suspend fun rounds(count: Int) = withContext(Dispatchers.IO) {
            // Every thread that the dispatcher may need exists before the first measurement.
            List(16) { launch { Thread.sleep(100) } }.forEach { it.join() }
            repeat(count) { round(it, files[it % 2], expected[it % 2]) }
        }

        rounds(40)
        val before = settled()
        interrupted.set(0)
        refused.set(0)
        rounds(200)
        val after = settled()

        println(
            "Threads, descriptors and KiB: $before, then $after. Replies: $interrupted interrupted, $refused refused.",
        )
        assertTrue(interrupted.get() >= 200)
        assertTrue(after.first <= before.first + 2)
        assertEquals(before.second, after.second)
        // Keeping the second model's weights in each of its uncached rounds would be 60 MiB.
        assertTrue(after.third - before.third < 16 * 1024)
    }
}
