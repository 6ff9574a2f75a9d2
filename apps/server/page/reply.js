// Writes a model's reply into its message.
import { streamReply } from "./api.js";

/** @import {Message} from "./chat.js" */

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Never throws: `reply.end` says how it went, and whatever arrived is kept.
 * @param {Message} reply
 * @param {() => Promise<{max_tokens?: number}>} prepare Gives the request.
 * @param {AbortSignal} signal
 * @param {() => void} onProgress
 */
export async function writeReply(reply, prepare, signal, onProgress) {
  try {
    const request = await prepare();
    for await (const { choices, timings } of streamReply(request, signal)) {
      const [{ delta, finish_reason }] = choices;
      reply.content += delta.content ?? "";
      if (delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
      if (finish_reason) {
        reply.tokens = timings?.generated_tokens;
        reply.tokens_per_second = timings?.tokens_per_second;
        const limit = reply.tokens === request.max_tokens ? "token_limit" : "context_full";
        reply.end = finish_reason === "length" ? limit : "done";
      }
      onProgress();
    }
  } catch (error) {
    Object.assign(reply, signal.aborted ? { end: "stopped" } : { end: "failed", error: messageOf(error) });
  }
}
