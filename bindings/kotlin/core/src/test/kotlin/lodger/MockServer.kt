package lodger

import com.sun.net.httpserver.Headers
import com.sun.net.httpserver.HttpExchange
import com.sun.net.httpserver.HttpServer
import java.net.InetAddress
import java.net.InetSocketAddress
import java.util.concurrent.CopyOnWriteArrayList
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executors
import kotlin.random.Random

/** Serves one file on loopback, with Range and If-Range. */
class MockServer : AutoCloseable {
    @Volatile var content = Random(1).nextBytes(300_000)

    @Volatile var etag: String? = "\"one\""

    @Volatile var honoursRange = true

    @Volatile var honoursIfRange = true

    /** An answer ends after this many bytes: broken off, or stalled until the server closes. */
    @Volatile var limit = Int.MAX_VALUE

    @Volatile var stalls = false

    /** Answers in place of the file: a status and headers. */
    @Volatile var instead: ((path: String) -> Pair<Int, Map<String, String>>?) = { null }

    val requests = CopyOnWriteArrayList<Headers>()
    private val closed = CountDownLatch(1)
    private val threads = Executors.newCachedThreadPool()
    private val server = HttpServer.create(InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0)
    val url = "http://127.0.0.1:${server.address.port}/model.gguf"

    init {
        server.executor = threads
        server.createContext("/") { exchange ->
            requests += exchange.requestHeaders
            answer(exchange)
            exchange.close()
        }
        server.start()
    }

    fun header(name: String) = requests.map { it.getFirst(name) }

    override fun close() {
        closed.countDown()
        server.stop(0)
        threads.shutdown()
    }

    private fun answer(exchange: HttpExchange) {
        instead(exchange.requestURI.path)?.let { (status, headers) ->
            headers.forEach(exchange.responseHeaders::add)
            return exchange.sendResponseHeaders(status, -1)
        }
        val current = !honoursIfRange || exchange.requestHeaders.getFirst("If-Range") in listOf(null, etag)
        val range = exchange.requestHeaders.getFirst("Range")?.takeIf { honoursRange && current }
        val start = range?.filter(Char::isDigit)?.toInt()
        if (start != null && start >= content.size) return exchange.sendResponseHeaders(416, -1)
        etag?.let { exchange.responseHeaders.add("ETag", it) }
        if (start != null) {
            exchange.responseHeaders.add("Content-Range", "bytes $start-${content.size - 1}/${content.size}")
        }
        val length = content.size - (start ?: 0)
        val stalling = stalls
        val sent = minOf(length, limit)
        exchange.sendResponseHeaders(if (start == null) 200 else 206, length.toLong())
        exchange.responseBody.write(content, start ?: 0, sent)
        exchange.responseBody.flush()
        if (stalling) closed.await()
        check(sent == length) { "The server drops the connection of a handler that throws." }
    }
}
