package lodger

import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.delay
import kotlinx.coroutines.withContext
import java.io.EOFException
import java.io.File
import java.io.IOException
import java.io.InputStream
import java.net.HttpURLConnection
import java.net.MalformedURLException
import java.net.URL

private const val MAX_REDIRECTS = 10
private const val MAX_TRIES_WITHOUT_PROGRESS = 3
private const val RETRY_DELAY_MS = 250L
private const val TIMEOUT_MS = 30_000
private const val REPORT_INTERVAL_NS = 50_000_000
private val SHA256 = Regex("[0-9a-f]{64}")
private val UNSAFE_IN_URL = Regex("""(?:[^!-~]|["<>\\^`{|}])+""")
private val CONTENT_RANGE = Regex("""bytes (\d{1,18})-\d+/(\d{1,18})""")

/**
 * One call of [Lodger.download]. A cancelled call does not wait for the network, but it does wait for a write, so
 * nothing touches the file after it has returned.
 */
internal class Download(address: String, private val file: File, options: DownloadOptions) {
    private val url =
        httpUrl(null, address) ?: invalid("\"${address.substringBefore('?')}\" is not an http(s) address.")

    // A query may hold a signature, so messages leave it out.
    private val name = "${url.host}${url.path}"
    private val token = options.token?.trim()?.ifEmpty { null }
    private val givenSha256 = options.sha256?.trim()?.lowercase()

    private var steppedBack = false

    private class Answer(val connection: HttpURLConnection, val status: Int, val announcedSha256: String?)

    init {
        if (givenSha256?.matches(SHA256) == false) {
            invalid("sha256 must be 64 hexadecimal digits, not \"$givenSha256\".")
        }
        if (token?.any { it !in '!'..'~' } == true) invalid("The token holds a space or a character that is not ASCII.")
    }

    suspend fun run(onProgress: (Long, Long?) -> Unit) = inTurn(file) {
        val size = sizeIfWhole()
        if (size != null) onProgress(size, size) else complete(onProgress)
    }

    private suspend fun complete(onProgress: (Long, Long?) -> Unit) {
        // A cancelled call must not hold the lock past its turn.
        val part = withContext(NonCancellable) { offload { PartialFile(file, url.toString()) } }
        try {
            val sha256 = fetchWithRetries(part, onProgress)
            if (sha256 != null && part.sha256() != sha256) {
                offloadSurely { part.restart(null) }
                throw LodgerException.Io(
                    "$name arrived with the wrong SHA-256. Check the address and the checksum, and try again.",
                )
            }
            offloadSurely(part::publish)
            onProgress(part.size, part.size)
        } finally {
            offloadSurely(part::close)
        }
    }

    private suspend fun sizeIfWhole(): Long? = withContext(workerDispatcher) {
        if (file.isDirectory) invalid("$file is a folder. Name the file to download to.")
        if (file.isFile && (givenSha256 == null || sha256Of(file) == givenSha256)) file.length() else null
    }

    private suspend fun fetchWithRetries(part: PartialFile, onProgress: (Long, Long?) -> Unit): String? {
        var furthest = part.size
        var failures = 0
        while (true) {
            try {
                return fetch(part, onProgress)
            } catch (error: IOException) {
                failures = if (part.size > furthest) 0 else failures + 1
                furthest = maxOf(furthest, part.size)
                if (failures == MAX_TRIES_WITHOUT_PROGRESS) {
                    throw LodgerException.Io(
                        "$name could not be downloaded ($error). Check the network, and try again.",
                        error,
                    )
                }
                delay(RETRY_DELAY_MS * failures * failures)
            }
        }
    }

    /** Gives the SHA-256 that the file should have. An IOException is the network's, and worth another try. */
    private suspend fun fetch(part: PartialFile, onProgress: (Long, Long?) -> Unit): String? {
        val offset = if (part.validator != null || givenSha256 != null) part.size else 0
        val answer = offload(discard = { it.connection.disconnect() }) { request(offset, part.validator) }
        val connection = answer.connection
        try {
            val total = accept(answer, part, offset)
            val body = offload { connection.inputStream }
            copy(body, part) { onProgress(part.size, total) }
            if (total != null && part.size != total) throw EOFException("it ended after ${part.size} of $total bytes")
            return givenSha256 ?: answer.announcedSha256
        } finally {
            // On the JVM this waits for a read that is in progress.
            workers.execute { runCatching(connection::disconnect) }
        }
    }

    /** Makes [part] end where the answer's body begins, and gives the size of the whole file if that is known. */
    private suspend fun accept(answer: Answer, part: PartialFile, offset: Long): Long? {
        val header = { field: String -> answer.connection.getHeaderField(field) }
        val validator = header("ETag")?.takeUnless { it.startsWith("W/") } ?: header("Last-Modified")
        if (answer.status == HttpURLConnection.HTTP_OK) {
            val total = header("Content-Length")?.toLongOrNull()
            offloadSurely {
                part.restart(validator)
                part.requireRoom(total)
            }
            return total
        }
        if (answer.status != HttpURLConnection.HTTP_PARTIAL && answer.status != 416) throw refusal(answer.status)
        if (answer.status == 416 && offset > 0 && !steppedBack) {
            // Perhaps every byte is here. The answer for the last one will tell, and will name the file's version.
            steppedBack = true
            offloadSurely(part::dropLastByte)
            throw IOException("the server has nothing from byte $offset")
        }
        val range = CONTENT_RANGE.matchEntire(header("Content-Range").orEmpty())?.groupValues
        // Some content networks ignore If-Range.
        val changed = validator != null && part.validator != null && validator != part.validator
        if (range == null || range[1].toLong() != offset || changed) {
            offloadSurely { part.restart(null) }
            throw IOException("the server did not go on from byte $offset")
        }
        return range[2].toLong().also { offloadSurely { part.requireRoom(it) } }
    }

    private suspend fun copy(body: InputStream, part: PartialFile, report: () -> Unit) {
        val buffer = ByteArray(1 shl 18)
        var reportedAt = System.nanoTime() - REPORT_INTERVAL_NS
        while (true) {
            // The main thread is woken only for a report.
            val more =
                withContext(workerDispatcher) {
                    do {
                        val count = offload { body.read(buffer) }
                        if (count < 0) return@withContext false
                        part.append(buffer, count)
                    } while (System.nanoTime() - reportedAt < REPORT_INTERVAL_NS)
                    true
                }
            if (!more) return
            report()
            reportedAt = System.nanoTime()
        }
    }

    /** Follows redirects itself, so that it decides who sees the token. */
    private fun request(offset: Long, validator: String?): Answer {
        var target = url
        var announced: String? = null
        repeat(MAX_REDIRECTS + 1) {
            val connection = connect(target, offset, validator)
            val status = statusOf(connection)
            announced = announced ?: connection.getHeaderField("X-Linked-Etag")?.trim('"')?.takeIf(SHA256::matches)
            val location = connection.getHeaderField("Location")
            if (status !in 300..399 || location == null) return Answer(connection, status, announced)
            connection.disconnect()
            target = httpUrl(target, location)?.takeIf { it.protocol == "https" || target.protocol == "http" }
                ?: throw LodgerException.Io("$name redirects to an address that is not https. Use another address.")
        }
        throw LodgerException.Io("$name redirects more than $MAX_REDIRECTS times. Use another address.")
    }

    private fun statusOf(connection: HttpURLConnection): Int = try {
        connection.responseCode
    } catch (error: SecurityException) {
        throw LodgerException.Io("$name cannot be reached. Add the INTERNET permission to the app's manifest.", error)
    }

    private fun connect(target: URL, offset: Long, validator: String?) =
        (target.openConnection() as HttpURLConnection).apply {
            instanceFollowRedirects = false
            useCaches = false
            connectTimeout = TIMEOUT_MS
            readTimeout = TIMEOUT_MS
            setRequestProperty("Accept", "*/*")
            setRequestProperty("Accept-Encoding", "identity")
            if (token != null && originOf(target) == originOf(this@Download.url)) {
                setRequestProperty("Authorization", "Bearer $token")
            }
            if (offset > 0) setRequestProperty("Range", "bytes=$offset-")
            if (offset > 0 && validator != null) setRequestProperty("If-Range", validator)
        }

    private fun refusal(status: Int): Exception = when (status) {
        404, 410 -> LodgerException.NotFound("$name does not exist (HTTP $status). Check the address.")
        401, 403 -> LodgerException.Io("$name needs permission (HTTP $status). Give a token that may read it.")
        408, 429, in 500..599 -> IOException("HTTP $status")
        else -> LodgerException.Io("$name answered HTTP $status. Check the address.")
    }
}

private fun originOf(url: URL) =
    listOf(url.protocol, url.host.lowercase(), url.port.takeIf { it >= 0 } ?: url.defaultPort)

/** Encodes what a browser would in an address that somebody has typed. */
private fun escaped(address: String) = address.replace(UNSAFE_IN_URL) { run ->
    run.value.toUtf8().joinToString("") { "%%%02X".format(it) }
}

private fun httpUrl(base: URL?, address: String): URL? = try {
    URL(base, escaped(address.trim())).takeIf {
        it.protocol in setOf("http", "https") && it.host.isNotEmpty() && it.port <= 65535
    }
} catch (_: MalformedURLException) {
    null
}
