// The server's routes. Addresses are relative, so the page also works under a proxy's prefix.
import { ask } from "./dialogs.js";
import { thisTab } from "./storage.js";

/** @typedef {{id: string, task: string, can_think?: boolean, defaults?: Record<string, number>}} Model */
/**
 * @typedef {object} Chunk
 * @property {{delta: {content?: string, reasoning_content?: string}, finish_reason?: string}[]} choices
 * @property {{generated_tokens: number, tokens_per_second: number}} [timings]
 */

const KEY = "lodger.key";

/** Requests that are refused together share one question. @type {Promise<string | null> | null} */
let keyQuestion = null;

/** @param {boolean} wasWrong */
function askForKey(wasWrong) {
  keyQuestion ??= ask({
    title: wasWrong ? "That key was not accepted" : "This server needs a key",
    text: "API key (kept until this tab closes)",
    confirm: "Continue",
    field: {
      type: "password",
      autocomplete: "off",
      pattern: "\\s*[!-~]+\\s*",
      title: "ASCII letters, digits and punctuation",
    },
  }).finally(() => (keyQuestion = null));
  return keyQuestion;
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options = {}) {
  for (;;) {
    const key = thisTab.get(KEY);
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The server cannot be reached. Check that it is running.");
    });
    if (response.ok) return response;
    const message = (await response.json().catch(() => null))?.error?.message;
    if (response.status !== 401) throw new Error(message ?? `The server answered with status ${response.status}.`);
    const typed = await askForKey(key !== "");
    if (typed === null) throw new Error("This server needs its API key.");
    thisTab.set(KEY, typed);
  }
}

/** The models that can chat. */
export async function listModels() {
  /** @type {Model[]} */
  const models = (await (await request("v1/models")).json()).data;
  const able = models.filter(({ task }) => task === "generate");
  if (able.length === 0)
    throw new Error("None of this server's models can chat. Start it with one that generates text.");
  return able;
}

/** Ends quietly if the connection breaks. @param {ReadableStream<BufferSource>} body */
async function* linesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let text; (text = (await reader.read().catch(() => null))?.value);) {
    const lines = text.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * Gives the chunks of a reply, and throws unless it reaches its end.
 * @param {object} fields @param {AbortSignal} signal @returns {AsyncGenerator<Chunk>}
 */
export async function* streamReply(fields, signal) {
  const body = JSON.stringify({ ...fields, stream: true });
  const response = await request("v1/chat/completions", { method: "POST", body, signal });
  let finished = false;
  for await (const line of response.body ? linesOf(response.body) : []) {
    if (!/^data: ?\{/.test(line)) continue;
    const chunk = JSON.parse(line.slice("data:".length));
    if (chunk.error) throw new Error(chunk.error.message);
    if (chunk.choices.length === 0) continue;
    finished ||= Boolean(chunk.choices[0].finish_reason);
    yield chunk;
  }
  if (!finished) throw new Error("The connection to the server broke before the reply ended.");
}
