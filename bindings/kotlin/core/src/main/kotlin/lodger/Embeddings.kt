package lodger

/** A vector for each text, in the texts' order. */
public class Embeddings internal constructor(public val vectors: List<FloatArray>, public val usage: TextUsage)

/** How well each document answers a query. */
public class Ranking internal constructor(
    /** The model's raw logits, in the documents' order. Higher is better. */
    public val scores: List<Float>,
    public val usage: TextUsage,
) {
    /** The documents' indexes, best first. */
    public val order: List<Int> = scores.indices.sortedByDescending(scores::get)
}

/** What embedding or reranking took. */
public class TextUsage internal constructor(event: Fields) {
    /** For each text, the tokens that the model read, its own frame and any prompt or query included. */
    public val tokenCounts: List<Int> = event.texts("token_counts").map { it.toInt() }

    /** The indexes of the texts that [RerankOptions.truncate] cut. */
    public val truncated: List<Int> = event.texts("truncated").map { it.toInt() }

    public val device: String = event.text("device")
    public val loadMs: Double = event.timing("load_ms")
    public val computeMs: Double = event.timing("compute_ms")
}

/** Reads the stream that [start] gives to its end. Cancelling stops the work. */
internal suspend fun NativeModel.readRows(start: () -> Long): Pair<List<FloatArray>, TextUsage> {
    val stream = offload(discard = ::releaseStream, work = start)
    try {
        return offload {
            val rows = mutableListOf<FloatArray>()
            var event: Fields
            do {
                event = Fields(nextEvent(stream).decodeToString())
                val values = streamValues(stream)
                val size = event.int("dimensions")
                for (first in values.indices step size) rows += values.copyOfRange(first, first + size)
            } while (event.textOrNull("finish_reason") == null)
            rows to TextUsage(event)
        }
    } finally {
        // This also stops the work, and wakes the thread that is waiting for an event.
        offloadSurely { releaseStream(stream) }
    }
}
