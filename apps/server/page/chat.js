// A chat is a tree, so that an edit or a second try replaces nothing. One path through it is shown and sent.

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {number} parent The index of the message before it, or -1.
 * @property {string} content
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {string} [end] "done", "stopped", "token_limit", "context_full" or "failed"; absent while unfinished.
 * @property {string} [error]
 * @property {number} [tokens]
 * @property {number} [tokens_per_second]
 */

/**
 * @typedef {object} Chat
 * @property {string} title
 * @property {number} updated_ms
 * @property {Message[]} messages
 * @property {number} last The index of the message that ends the path shown, or -1.
 */

const TITLE_LETTERS = 60;
const OPTIONAL_TYPES = Object.entries({
  reasoning: "string",
  model: "string",
  end: "string",
  error: "string",
  tokens: "number",
  tokens_per_second: "number",
});

/** @returns {Chat} */
export const newChat = () => ({ title: "", updated_ms: 0, messages: [], last: -1 });

/** @param {any} value @returns {value is Chat} */
export function isChat(value) {
  /** @type {(index: any, count: number) => boolean} */
  const isIndex = (index, count) => Number.isInteger(index) && index >= -1 && index < count;
  /** @type {(message: any, index: number) => boolean} */
  const isMessage = (message, index) =>
    ["user", "assistant"].includes(message?.role) &&
    typeof message.content === "string" &&
    isIndex(message.parent, index) &&
    OPTIONAL_TYPES.every(([key, type]) => message[key] === undefined || typeof message[key] === type);
  return (
    typeof value?.title === "string" &&
    typeof value.updated_ms === "number" &&
    Array.isArray(value.messages) &&
    value.messages.every(isMessage) &&
    isIndex(value.last, value.messages.length)
  );
}

/** Adds a message, which ends the path shown from now on. @param {Chat} chat @param {Message} message */
export function append(chat, message) {
  const opening = message.content.trim().slice(0, 1000).replace(/\s+/g, " ");
  chat.title ||= [...opening].slice(0, TITLE_LETTERS).join("");
  chat.last = chat.messages.push(message) - 1;
  chat.updated_ms = Date.now();
}

/** The indexes of the messages shown. @param {Chat} chat */
export function pathOf(chat) {
  const path = [];
  for (let index = chat.last; index >= 0; index = chat.messages[index].parent) path.push(index);
  return path.reverse();
}

/** For each parent, the indexes of the messages that follow it. @param {Chat} chat */
export const versionsOf = (chat) => Map.groupBy(chat.messages.keys(), (index) => chat.messages[index].parent);

/** Shows a message and the newest of what followed it. @param {Chat} chat @param {number} index */
export function choose(chat, index) {
  const versions = versionsOf(chat);
  for (let next = /** @type {number | undefined} */ (index); next !== undefined; next = versions.get(next)?.at(-1)) {
    chat.last = next;
  }
}

/**
 * What the model is given. Many templates insist that the roles alternate, so the messages on either side of an
 * empty reply are joined.
 * @param {Chat} chat
 */
export function historyOf(chat) {
  /** @type {{role: string, content: string}[]} */
  const history = [];
  for (const { role, content } of pathOf(chat).map((index) => chat.messages[index])) {
    const previous = history.at(-1);
    if (previous?.role === role) previous.content += `\n\n${content}`;
    else if (content) history.push({ role, content });
  }
  return history;
}
