// How a box for a message behaves, whether the message is new or edited.

/** On a touch screen Enter starts a line, and focus would raise a keyboard over the reply. */
export const isTouch = () => matchMedia("(pointer: coarse)").matches;

/**
 * Safari ends a composition just before the key that ends it, which then has only this code.
 * @param {KeyboardEvent} event
 */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Makes it as tall as its text. @param {HTMLTextAreaElement} box */
export function fit(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

/** @param {HTMLTextAreaElement} box @param {() => void} send */
export function sendOnEnter(box, send) {
  box.addEventListener("input", () => fit(box));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    if (isTouch() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    send();
  });
}
