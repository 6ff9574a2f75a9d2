package lodger

import java.io.File
import java.io.IOException
import java.io.InputStream
import java.io.RandomAccessFile
import java.nio.file.Files
import java.nio.file.StandardCopyOption
import java.security.MessageDigest
import java.util.Collections
import java.util.concurrent.ConcurrentHashMap

/**
 * A download in progress, which keeps others out. `NAME.part` has the bytes so far. `NAME.part.source` says whose they
 * are: a hash of the address, then the server's ETag or date. Every function blocks.
 */
internal class PartialFile(private val destination: File, address: String) : AutoCloseable {
    private val bytes = onDisk(destination) { File("$destination.part").canonicalFile }
    private val source = File("$bytes.source")
    private val addressHash = sha256Of(address.byteInputStream())
    private var output: RandomAccessFile? = null
    private var published = false

    @Volatile
    var size: Long = 0
        private set

    @Volatile
    var validator: String? = null
        private set

    init {
        // Closing a second descriptor of the file would drop this process's lock, so this process keeps a list too.
        if (!inProgress.add(bytes)) throw busy()
        try {
            onDisk(destination, ::resume)
        } catch (error: LodgerException) {
            output?.close()
            inProgress.remove(bytes)
            throw error
        }
    }

    fun restart(newValidator: String?) = write {
        setLength(0)
        size = 0
        validator = newValidator
        source.writeText("$addressHash\n${newValidator.orEmpty()}\n")
    }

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

    fun sha256(): String = write {
        seek(0)
        digestOf(::read)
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
            inProgress.remove(bytes)
        }
    }

    private fun resume() {
        bytes.parentFile?.mkdirs()
        val file = RandomAccessFile(bytes, "rw").also { output = it }
        file.channel.tryLock() ?: throw busy()
        val lines = if (source.isFile) source.readLines() else emptyList()
        if (lines.size != 2 || lines[0] != addressHash) return restart(null)
        validator = lines[1].ifEmpty { null }
        size = file.length()
        file.seek(size)
    }

    private fun <T> write(work: RandomAccessFile.() -> T): T = onDisk(destination) { output!!.work() }

    private fun busy() = LodgerException.Io("$destination is already being downloaded. Wait for that to end.")

    private companion object {
        val inProgress: MutableSet<File> = Collections.newSetFromMap(ConcurrentHashMap())
    }
}

internal fun <T> onDisk(file: File, work: () -> T): T = try {
    work()
} catch (error: IOException) {
    throw LodgerException.Io("$file could not be stored ($error). Check the folder and the free space.", error)
}

internal fun sha256Of(input: InputStream): String = digestOf(input::read)

private fun digestOf(read: (ByteArray) -> Int): String {
    val digest = MessageDigest.getInstance("SHA-256")
    val buffer = ByteArray(1 shl 16)
    generateSequence { read(buffer).takeIf { it >= 0 } }.forEach { digest.update(buffer, 0, it) }
    return digest.digest().joinToString("") { "%02x".format(it) }
}
