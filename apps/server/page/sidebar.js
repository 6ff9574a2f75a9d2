// The list of saved chats, which is a drawer on a narrow screen.
import { ask } from "./dialogs.js";
import { button, find, iconButton, onAction, patch, tag } from "./dom.js";
import { download } from "./sharing.js";

/** @import {Chat} from "./chat.js" */
/** @import {ChatStore} from "./chat_store.js" */

export class Sidebar {
  #element = find("#sidebar", HTMLElement);
  #opener = find("[data-action=open-drawer]", HTMLElement);
  #store;

  /** @param {ChatStore} store @param {{changed(): void, remove(chat: Chat): void}} actions */
  constructor(store, actions) {
    this.#store = store;
    /** @type {(act: (chat: Chat) => Promise<void>) => (source: HTMLElement) => Promise<void>} */
    const withChat = (act) => async (source) => {
      const chat = store.find(source.dataset.chat ?? "");
      if (chat) await act(chat);
      actions.changed();
    };
    onAction(document.body, {
      "open-drawer": () => this.setOpen(true),
      "close-drawer": () => this.setOpen(false),
      rename: withChat(async (chat) => {
        const title = await ask({
          title: "Rename chat",
          text: "Name",
          confirm: "Rename",
          field: { value: chat.title },
        });
        if (title) store.save(Object.assign(chat, { title }));
      }),
      delete: withChat(async (chat) => {
        if (await this.#confirmDeletion(`“${chat.title}”`)) actions.remove(chat);
      }),
      "download-unreadable": () => download("lodger-unreadable.json", Object.fromEntries(store.unreadable)),
      "delete-unreadable": async () => {
        if (await this.#confirmDeletion("What this page cannot read")) store.removeUnreadable();
        actions.changed();
      },
    });
    matchMedia("(width < 48rem)").addEventListener("change", () => this.setOpen(false));
  }

  /** @param {string} what */
  async #confirmDeletion(what) {
    const question = {
      title: "Delete for good?",
      text: `${what} will be removed from this browser.`,
      confirm: "Delete",
    };
    if ((await ask(question)) === null) return false;
    find("[data-action=new]", HTMLElement, this.#element).focus();
    return true;
  }

  /** Tells whether that changed anything. @param {boolean} open */
  setOpen(open) {
    if (open === this.#element.classList.contains("open")) return false;
    this.#element.classList.toggle("open", open);
    find("main", HTMLElement).inert = open;
    this.#opener.ariaExpanded = String(open);
    (open ? find("[data-action=new]", HTMLElement, this.#element) : this.#opener).focus();
    return true;
  }

  /** @param {Chat} current */
  show(current) {
    const rows = this.#store.list().map((chat) => {
      const id = this.#store.idOf(chat);
      const title = chat.title || "Untitled";
      return tag("li", {}, [
        tag("a", { href: `#${id}`, "aria-current": chat === current && "page", dir: "auto" }, [title]),
        iconButton("rename", `Rename ${title}`, { "data-chat": id, title: "Rename" }),
        iconButton("delete", `Delete ${title}`, { "data-chat": id, title: "Delete" }),
      ]);
    });
    patch(find("#chats", HTMLElement), rows);

    const count = this.#store.unreadable.size;
    const subject = count === 1 ? "1 saved chat is" : `${count} saved chats are`;
    const note = tag("p", { class: "notice" }, [
      tag("span", {}, [`${subject} damaged, or from a newer version of Lodger.`]),
      button("download-unreadable", "Download"),
      button("delete-unreadable", "Delete"),
    ]);
    patch(find("#unreadable", HTMLElement), count ? [note] : []);
  }
}
