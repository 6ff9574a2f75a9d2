package lodger

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.delay
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import org.junit.Assert.assertTrue
import java.io.File
import java.nio.file.Files

/** The folder that tests/kotlin/conftest.py fills. */
val models = File(System.getProperty("models"))
val firstFolder = File(models, "first")
val first = File(models, "first.gguf")
val second = File(models, "second.gguf")

/** Large enough that quantising it takes a while. */
val slowFolder = File(models, "slow")

val endless: GenerateOptions.() -> Unit = { ignoreEos = true }

/** With the first model and [endless], a reply then goes on for hours. */
val longContext: LoadOptions.() -> Unit = {
    contextSize = 1 shl 20
    threads = 1
}

fun test(body: suspend CoroutineScope.() -> Unit) = runBlocking { withTimeout(600_000, body) }

fun withModel(file: File = first, options: LoadOptions.() -> Unit = {}, body: suspend CoroutineScope.(Model) -> Unit) =
    test { Lodger.load(file, options = options).use { body(it) } }

inline fun <reified T : LodgerException> assertFails(saying: String, body: () -> Any?) {
    val error = runCatching(body).exceptionOrNull()
    if (error !is T || saying !in error.message.orEmpty()) throw AssertionError("Not ${T::class.java}: $saying", error)
}

suspend fun eventually(what: String, holds: () -> Boolean) {
    val deadline = System.nanoTime() + 30_000_000_000
    while (!holds()) {
        assertTrue(what, System.nanoTime() < deadline)
        delay(20)
    }
}

fun isMapped(file: File) = file.canonicalPath in File("/proc/self/maps").readText()

/** The descriptors that are open on [file], or on anything in it. */
fun descriptorsOf(file: File): List<Int> = File("/proc/self/fd").listFiles()!!
    .filter { runCatching { Files.readSymbolicLink(it.toPath()).startsWith(file.canonicalPath) }.getOrDefault(false) }
    .map { it.name.toInt() }

fun processFigure(name: String): Long =
    File("/proc/self/status").readLines().single { it.startsWith("$name:") }.filter(Char::isDigit).toLong()

/** Whether the process stays nearly idle for a third of a second. */
fun isIdle(): Boolean {
    fun used() = ProcessHandle.current().info().totalCpuDuration().get().toMillis()
    val before = used()
    Thread.sleep(300)
    return used() - before < 10
}
