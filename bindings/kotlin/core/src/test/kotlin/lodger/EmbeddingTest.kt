package lodger

import kotlinx.coroutines.async
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.delay
import kotlinx.coroutines.launch
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import java.io.File

class EmbeddingTest {
    private val embedder = File(models, "bert-first")
    private val texts = listOf("one two", "", "Žé 模型 🙂")

    /** Minutes of work for the reference device. */
    private val longJob = List(20_000) { "a ".repeat(90) }

    private fun command(vararg arguments: String): List<String> {
        val process = ProcessBuilder(System.getProperty("command"), *arguments).start()
        process.outputStream.use { it.write(texts.joinToString("\n").toByteArray()) }
        return process.inputStream.bufferedReader().readLines()
    }

    @Test
    fun vectorsAreTheCommands() = withModel(embedder) { model ->
        val result =
            model.embed(texts) {
                promptName = "query"
                normalize = true
            }
        val lines = command("embed", embedder.path, "--prompt-name", "query", "--normalize", "on")
        assertEquals(lines.map { it.split(" ").map(String::toFloat) }, result.vectors.map { it.toList() })
        assertEquals("embed" to 72, model.describe().let { it.task to it.dimensions })
        assertTrue(model.embed(emptyList()).vectors.isEmpty())

        val plain = model.embed(texts.take(1)) { promptName = "" }
        val ids = model.tokenize(texts[0])
        assertArrayEquals(plain.vectors[0], model.embedTokens(listOf(ids)).vectors[0], 0f)
        assertEquals(listOf(ids.size + 2), plain.usage.tokenCounts)
    }

    @Test
    fun scoresAreTheCommands() = withModel(File(models, "bert-rerank")) { model ->
        val ranking = model.rerank("a query", texts)
        val rows = command("rerank", File(models, "bert-rerank").path, "a query").map { it.split("\t") }
        assertEquals(rows.map { it[1].toInt() }, ranking.order)
        rows.forEach { assertEquals(it[0].toFloat(), ranking.scores[it[1].toInt()], 1e-4f) }
        assertFails<LodgerException.InvalidArgument>("cannot embed") { model.embed(texts) }
    }

    @Test
    fun aLongTextIsRefusedOrCut() = withModel(embedder) { model ->
        val mixed = listOf("a", "a ".repeat(200))
        assertFails<LodgerException.ContextFull>("index 1") { model.embed(mixed) }
        assertEquals(listOf(1), model.embed(mixed) { truncate = true }.usage.truncated)
    }

    @Test
    fun cancellingStopsTheWorkAndUnloadingEndsACall() = withModel(embedder, { device = "reference" }) { model ->
        val job = launch { model.embed(longJob) }
        delay(700)
        assertTrue(job.isActive)
        job.cancelAndJoin()
        eventually("The work goes on", ::isIdle)
        assertEquals(3, model.embed(texts).vectors.size)

        val call = async { assertFails<LodgerException.Unloaded>("") { model.embed(longJob) } }
        delay(300)
        model.unload()
        call.await()
    }
}
