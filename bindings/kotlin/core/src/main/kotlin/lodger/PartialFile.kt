package lodger

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.withContext
import java.io.File
import java.io.IOException
import java.io.RandomAccessFile
import java.nio.channels.OverlappingFileLockException
import java.nio.file.Files
import java.nio.file.StandardCopyOption
import java.security.MessageDigest
import java.util.concurrent.ConcurrentHashMap

/**
 * A download in progress, which keeps other processes out. `NAME.part` has the bytes so far. `NAME.part.source` says
 * whose they are: a hash of the address, then the server's ETag or date. Make it [inTurn]. Plain functions block.
 */
internal class PartialFile(private val destination: File, address: String) : AutoCloseable {
    private val bytes = partOf(destination)
    private val source = File("$bytes.source")
    private val addressHash = hex(MessageDigest.getInstance("SHA-256").digest(address.toByteArray()))
    private var output: RandomAccessFile? = null
    private var published = false

    @Volatile
    var size: Long = 0
        private set

    @Volatile
    var validator: String? = null
        private set

    init {
        try {
            onDisk(destination, ::resume)
        } catch (error: LodgerException) {
            output?.close()
            throw error
        }
    }

    fun restart(newValidator: String?) = write {
        setLength(0)
        size = 0
        validator = newValidator
        source.writeText("$addressHash\n${newValidator.orEmpty()}\n")
    }

    fun dropLastByte() = write { setLength(--size) }

    fun requireRoom(totalBytes: Long?) {
        val needed = (totalBytes ?: return) - size
        val free = bytes.usableSpace
        // A file system that does not say reports 0.
        if (free in 1..<needed) {
            throw LodgerException.Io(
                "$destination needs $needed more bytes, but $free are free. Make room, and try again.",
            )
        }
    }

    fun append(buffer: ByteArray, count: Int) = write {
        write(buffer, 0, count)
        size += count
    }

    suspend fun sha256(): String = withContext(workerDispatcher) {
        write {
            seek(0)
            digestOf(::read)
        }
    }

    fun publish() = write {
        fd.sync()
        close() // Windows cannot rename an open file
        Files.move(bytes.toPath(), destination.toPath(), StandardCopyOption.ATOMIC_MOVE)
        published = true
    }

    override fun close() {
        try {
            write { close() }
        } finally {
            if (size == 0L && !published) bytes.delete()
            if (size == 0L || published) source.delete()
        }
    }

    private fun resume() {
        bytes.parentFile?.mkdirs()
        val file = RandomAccessFile(bytes, "rw").also { output = it }
        try {
            file.channel.tryLock() ?: throw busy()
        } catch (_: OverlappingFileLockException) {
            throw busy()
        }
        val lines = if (source.isFile) source.readLines() else emptyList()
        if (lines.size != 2 || lines[0] != addressHash) return restart(null)
        validator = lines[1].ifEmpty { null }
        size = file.length()
        file.seek(size)
    }

    private fun <T> write(work: RandomAccessFile.() -> T): T = onDisk(destination) { output!!.work() }

    private fun busy() = LodgerException.Io("$destination is already being downloaded. Wait for that to end.")
}

private fun partOf(destination: File) = onDisk(destination) { File("$destination.part").canonicalFile }

private val inProgress = ConcurrentHashMap<File, Job>()

/**
 * Runs [work] when this process's other downloads to [destination] have ended. One that was cancelled may still be
 * closing its file, and closing a second descriptor of that file would drop the process's lock.
 */
internal suspend fun inTurn(destination: File, work: suspend () -> Unit) {
    val key = offload { partOf(destination) }
    val turn = Job()
    while (true) (inProgress.putIfAbsent(key, turn) ?: break).join()
    try {
        work()
    } finally {
        inProgress.remove(key)
        turn.complete()
    }
}

internal fun <T> onDisk(file: File, work: () -> T): T = try {
    work()
} catch (error: IOException) {
    throw LodgerException.Io("$file could not be stored ($error). Check the folder and the free space.", error)
}

internal suspend fun sha256Of(file: File): String = withContext(workerDispatcher) {
    onDisk(file) { file.inputStream().use { digestOf(it::read) } }
}

/** Stops when the scope is cancelled, because a model's hash takes many seconds. */
private fun CoroutineScope.digestOf(read: (ByteArray) -> Int): String {
    val digest = MessageDigest.getInstance("SHA-256")
    val buffer = ByteArray(1 shl 16)
    generateSequence { read(buffer).takeIf { it >= 0 } }.forEach {
        ensureActive()
        digest.update(buffer, 0, it)
    }
    return hex(digest.digest())
}

private fun hex(bytes: ByteArray) = bytes.joinToString("") { "%02x".format(it) }
