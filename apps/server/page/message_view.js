// One message, with its buttons.
import { button, create, find, iconButton, onAction, patch, tag } from "./dom.js";
import { MarkdownView } from "./markdown.js";
import { shortName } from "./model_menu.js";
import { copy } from "./sharing.js";
import { fit, isComposing, sendOnEnter } from "./text_box.js";

/** @import {Message} from "./chat.js" */
/** @import {Part} from "./dom.js" */
/** @typedef {{edit(text: string): void, regenerate(): void, turn(step: number): void}} Actions */
/** @typedef {{version: number, versions: number, busy: boolean, writing: boolean}} Place */

const ENDINGS = new Map([
  ["stopped", "Stopped."],
  ["token_limit", "Cut off at the token limit. You can raise it in Settings."],
  ["context_full", "Cut off because the model's context is full. Start a new chat to go on."],
]);

/** What the reader should know of how a reply ended, if anything. @param {Message} reply */
export function endingOf({ end, error, content }) {
  if (!end) return "This reply is unfinished.";
  return error ?? ENDINGS.get(end) ?? (content.trim() ? "" : "The model gave no answer.");
}

/** @param {Message} reply */
function factsOf({ model, tokens, tokens_per_second: speed }) {
  const count = tokens && `${tokens.toLocaleString("en")}\u00a0${tokens === 1 ? "token" : "tokens"}`;
  const rate = speed && `${speed.toFixed(1)}\u00a0tokens/s`;
  return [model && shortName(model), count, rate].filter(Boolean).join(" · ");
}

/** @param {Place} place @returns {Part[]} */
function versionButtons({ version, versions, busy }) {
  if (versions < 2) return [];
  return [
    iconButton("previous", "Previous version", { "aria-disabled": String(busy || version === 0) }),
    tag("span", {}, [`${version + 1} of ${versions}`]),
    iconButton("next", "Next version", { "aria-disabled": String(busy || version === versions - 1) }),
  ];
}

/** @param {Message["role"]} role */
function frame(role) {
  const heading = tag("h2", { class: "unseen" }, [role === "user" ? "You" : "Reply"]);
  const reasoning = tag("details", { hidden: true }, [tag("summary"), tag("div", { class: "markdown reasoning" })]);
  const body =
    role === "user"
      ? [tag("div", { class: "said", dir: "auto" })]
      : [reasoning, tag("div", { class: "markdown answer" }), tag("div", { class: "ending" })];
  return create(tag("article", { class: role }, [heading, ...body, tag("div", { class: "tools" })]));
}

export class MessageView {
  element;
  #content = "";
  #busy = false;
  #thinking = false;
  #foldedByHand = false;
  #markdown;

  /** @param {Message["role"]} role @param {Actions} actions */
  constructor(role, actions) {
    this.element = frame(role);
    this.#markdown = [...this.element.querySelectorAll(".markdown")].map((part) => new MarkdownView(part));
    this.element.querySelector("summary")?.addEventListener("click", () => (this.#foldedByHand = true));
    onAction(this.element, {
      copy: (source) => copy(this.#content, source),
      "copy-code": (source) => copy(source.closest(".code")?.querySelector("code")?.textContent ?? "", source),
      edit: () => this.#edit(actions.edit),
      regenerate: actions.regenerate,
      previous: () => actions.turn(-1),
      next: () => actions.turn(1),
    });
  }

  /** @param {string} selector */
  #part(selector) {
    return find(selector, HTMLElement, this.element);
  }

  /** @param {Message} message @param {Place} place */
  show(message, place) {
    this.#content = message.content;
    this.#busy = place.busy;
    const waits = { "aria-disabled": String(place.busy) };
    const versions = tag("span", { class: "versions" }, versionButtons(place));
    if (message.role === "user") {
      patch(this.#part(".said"), [message.content]);
      patch(this.#part(".tools"), [
        versions,
        iconButton("copy", "Copy message"),
        iconButton("edit", "Edit message", waits),
      ]);
      return;
    }
    this.element.ariaBusy = String(place.writing);
    this.#showText(message, place.writing);
    const ending = place.writing ? "" : endingOf(message);
    const retry = message.error ? [button("regenerate", "Try again", waits)] : [];
    const note = tag("p", { class: message.error ? "notice error" : "note" }, [tag("span", {}, [ending]), ...retry]);
    patch(this.#part(".ending"), ending ? [note] : []);
    patch(this.#part(".tools"), [
      iconButton("copy", "Copy reply", { hidden: !message.content }),
      iconButton("regenerate", "Regenerate", waits),
      versions,
      tag("span", { class: "facts" }, [factsOf(message)]),
    ]);
  }

  /**
   * The reasoning is open while it is written, unless the reader decides.
   * @param {Message} reply @param {boolean} writing
   */
  #showText({ content, reasoning = "" }, writing) {
    const details = find("details", HTMLDetailsElement, this.element);
    const thinking = writing && !content.trim();
    if (thinking !== this.#thinking && !this.#foldedByHand) details.open = thinking;
    this.#thinking = thinking;
    details.hidden = !reasoning.trim();
    patch(this.#part("summary"), [thinking ? "Thinking…" : "Reasoning"]);
    this.#markdown[0].show(reasoning, thinking);
    this.#markdown[1].show(content, writing);
  }

  /** @param {(text: string) => void} resend */
  #edit(resend) {
    const buttons = [button("cancel", "Cancel"), button("resend", "Resend", { class: "primary" })];
    const editor = create(
      tag("div", { class: "editor" }, [
        tag("textarea", { "aria-label": "Edited message", rows: "1", dir: "auto" }),
        tag("div", { class: "buttons" }, buttons),
      ]),
    );
    const box = find("textarea", HTMLTextAreaElement, editor);
    const cancel = () => {
      editor.remove();
      this.#part("[data-action=edit]").focus();
    };
    const send = () => {
      if (this.#busy || !box.value.trim()) return;
      editor.remove();
      resend(box.value);
    };
    onAction(editor, { cancel, resend: send });
    sendOnEnter(box, send);
    editor.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || isComposing(event)) return;
      event.stopPropagation();
      cancel();
    });
    this.element.append(editor);
    box.value = this.#content;
    fit(box);
    box.focus();
  }
}
