// The messages of the open chat. It follows a growing reply until the reader scrolls back.
import { pathOf, versionsOf } from "./chat.js";
import { find } from "./dom.js";
import { MessageView } from "./message_view.js";

/** @import {Chat} from "./chat.js" */
/**
 * @typedef {object} Actions Each takes the index of a message.
 * @property {(index: number, text: string) => void} edit
 * @property {(index: number) => void} regenerate
 * @property {(index: number) => void} choose
 */

const NEAR_END_PX = 24;

export class Transcript {
  #scroller = find("#scroller", HTMLElement);
  #list = find("#messages", HTMLElement);
  #jump = find("#jump", HTMLElement);
  /** By the index of the message. @type {Map<number, MessageView>} */
  #views = new Map();
  /** @type {Chat | null} */
  #chat = null;
  #following = true;
  #top = 0;
  #actions;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    this.#scroller.addEventListener("scroll", () => this.#noteScroll());
    new ResizeObserver(() => this.#keepUp()).observe(this.#scroller);
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const left = scrollHeight - clientHeight - scrollTop;
    if (scrollTop < this.#top && left > 1) this.#following = false;
    else if (left < NEAR_END_PX) this.#following = true;
    this.#top = scrollTop;
    this.#jump.hidden = this.#following;
  }

  #keepUp() {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
    this.#noteScroll();
  }

  follow() {
    this.#following = true;
    this.#keepUp();
  }

  /** @param {Chat} chat @param {boolean} busy Whether its last reply is being written. */
  show(chat, busy) {
    this.#noteScroll();
    const path = pathOf(chat);
    const kept = new Set(chat === this.#chat ? path : []);
    this.#following ||= chat !== this.#chat;
    this.#chat = chat;
    for (const [index, view] of this.#views) {
      if (kept.has(index)) continue;
      view.element.remove();
      this.#views.delete(index);
    }
    const versions = versionsOf(chat);
    for (const index of path) {
      const message = chat.messages[index];
      const all = versions.get(message.parent) ?? [];
      const place = { version: all.indexOf(index), versions: all.length, busy, writing: busy && index === chat.last };
      (this.#views.get(index) ?? this.#add(chat, index)).show(message, place);
    }
    this.#keepUp();
  }

  /** Shows only what may have grown, so that the cost does not depend on the length of the chat. @param {Chat} chat */
  showProgress(chat) {
    this.#noteScroll();
    this.#views.get(chat.last)?.show(chat.messages[chat.last], { version: 0, versions: 1, busy: true, writing: true });
    this.#keepUp();
  }

  /** The words of the last reply, without its Markdown. */
  lastAnswer() {
    const answer = this.#list.lastElementChild?.querySelector(".answer");
    return answer instanceof HTMLElement ? answer.innerText : "";
  }

  /** @param {Chat} chat @param {number} index */
  #add(chat, index) {
    const view = new MessageView(chat.messages[index].role, {
      edit: (text) => this.#actions.edit(index, text),
      regenerate: () => this.#actions.regenerate(index),
      turn: (step) => {
        const all = versionsOf(chat).get(chat.messages[index].parent) ?? [];
        const other = all[all.indexOf(index) + step];
        this.#actions.choose(other);
        const shown = this.#views.get(other)?.element;
        if (shown) find(`[data-action=${step < 0 ? "previous" : "next"}]`, HTMLElement, shown).focus();
      },
    });
    this.#views.set(index, view);
    this.#list.append(view.element);
    return view;
  }
}
