// The saved chats. Each has a key of its own, so one that is damaged or changed in another tab touches no other.
import { isChat } from "./chat.js";
import { decode, encode, lasting, newId } from "./storage.js";

/** @import {Chat} from "./chat.js" */

const PREFIX = "lodger.chat.";

export class ChatStore {
  /**
   * For each chat, its id and the stored text as this tab last saw it.
   * @type {Map<Chat, {id: string, text: string}>}
   */
  #entries = new Map();
  /** Those that the browser refused to store. @type {Set<Chat>} */
  unsaved = new Set();
  /** The stored texts that this page cannot read and so never changes, by key. @type {Map<string, string>} */
  unreadable = new Map();
  #isBusy;

  /** @param {(chat: Chat) => boolean} isBusy Whether this tab is writing a reply into it. */
  constructor(isBusy) {
    this.#isBusy = isBusy;
    this.refresh();
  }

  /** Newest first. */
  list() {
    return [...this.#entries.keys()].sort((a, b) => b.updated_ms - a.updated_ms);
  }

  /** Empty for a chat that is not in the list. @param {Chat} chat */
  idOf(chat) {
    return this.#entries.get(chat)?.id ?? "";
  }

  /** @param {string} id */
  find(id) {
    return this.list().find((chat) => this.idOf(chat) === id);
  }

  /** Takes in what other tabs did, but for the chats to which this one has changes of its own. */
  refresh() {
    const keys = new Set(lasting.keys().filter((key) => key.startsWith(PREFIX)));
    this.unreadable.clear();
    for (const [chat, entry] of this.#entries) {
      const text = lasting.get(PREFIX + entry.id);
      if (text !== entry.text && !this.unsaved.has(chat) && !this.#isBusy(chat)) {
        const changed = decode(text ?? "", isChat);
        if (!text || !changed) {
          this.#entries.delete(chat);
          continue;
        }
        Object.assign(chat, changed);
        entry.text = text;
      }
      keys.delete(PREFIX + entry.id);
    }
    for (const key of keys) {
      const text = lasting.get(key) ?? "";
      const chat = decode(text, isChat);
      if (chat) this.#entries.set(chat, { id: key.slice(PREFIX.length), text });
      else this.unreadable.set(key, text);
    }
  }

  /** If another tab changed the chat meanwhile, both are kept: this tab's gets a new id. @param {Chat} chat */
  save(chat) {
    let entry = this.#entries.get(chat) ?? { id: newId(), text: "" };
    const diverged = (lasting.get(PREFIX + entry.id) ?? entry.text) !== entry.text;
    if (diverged) {
      entry = { id: newId(), text: "" };
      chat.title += " (copy)";
    }
    this.#entries.set(chat, entry);
    const text = encode(chat);
    if (lasting.set(PREFIX + entry.id, text)) {
      entry.text = text;
      this.unsaved.delete(chat);
    } else {
      this.unsaved.add(chat);
    }
    if (diverged) this.refresh();
  }

  /** @param {Chat} chat */
  remove(chat) {
    this.#free([PREFIX + this.idOf(chat)], chat);
  }

  removeUnreadable() {
    this.#free([...this.unreadable.keys()]);
  }

  /** @param {string[]} keys @param {Chat} [chat] */
  #free(keys, chat) {
    for (const key of keys) lasting.set(key, "");
    if (chat) this.unsaved.delete(chat);
    this.refresh();
    if (chat) this.#entries.delete(chat);
    for (const waiting of [...this.unsaved]) this.save(waiting);
  }
}
