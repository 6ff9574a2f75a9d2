// Questions in the browser's own modal dialog, which holds the focus and gives it back.
import { button, create, find, onAction, tag } from "./dom.js";

/** @import {Attributes} from "./dom.js" */

/**
 * Shows a dialog until it closes, and tells whether its form was submitted.
 * @param {HTMLDialogElement} dialog @returns {Promise<boolean>}
 */
export function submitted(dialog) {
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => dialog.open || resolve(false);
    dialog.onsubmit = (event) => {
      event.preventDefault();
      dialog.close();
      resolve(true);
    };
  });
}

/**
 * Gives what was typed, or null if the user declined. A question with no field is a warning.
 * @param {{title: string, text: string, confirm: string, field?: Attributes}} question
 */
export async function ask({ title, text, confirm, field }) {
  const form = tag("form", {}, [
    tag("h2", {}, [title]),
    field ? tag("label", {}, [text, tag("input", { required: true, ...field })]) : tag("p", { id: "warning" }, [text]),
    tag("div", { class: "buttons" }, [
      button("cancel", "Cancel"),
      tag("button", { class: field ? "primary" : "danger" }, [confirm]),
    ]),
  ]);
  document.body.append(create(tag("dialog", { "aria-label": title, "aria-describedby": !field && "warning" }, [form])));
  const dialog = find("body > dialog:last-child", HTMLDialogElement);
  const input = dialog.querySelector("input");
  onAction(dialog, { cancel: () => dialog.close() });
  const answer = submitted(dialog);
  input?.select();
  const agreed = await answer;
  dialog.remove();
  return agreed ? (input?.value.trim() ?? "") : null;
}
