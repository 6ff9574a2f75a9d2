// Text on its way out of the page: to the clipboard, or to a file.
import { announce, create, tag } from "./dom.js";

const CONFIRMATION_MS = 1500;

/** navigator.clipboard is absent from a page that a phone reaches over plain HTTP. @param {string} text */
function copyBySelection(text) {
  const field = Object.assign(document.createElement("textarea"), { value: text, readOnly: true, className: "unseen" });
  document.body.append(field);
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  return copied;
}

/** @param {string} text @param {HTMLElement} source The button, which shows the outcome. */
export async function copy(text, source) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    copied = copyBySelection(text);
    source.focus();
  }
  source.dataset.outcome = copied ? "Copied" : "The browser refused to copy";
  announce(source.dataset.outcome);
  setTimeout(() => delete source.dataset.outcome, CONFIRMATION_MS);
}

/** @param {string} name @param {unknown} data */
export function download(name, data) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(data, null, 2)], { type: "application/json" }));
  create(tag("a", { href, download: name })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
