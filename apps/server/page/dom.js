// Elements as plain data, and the one way that they reach the document. Strings only ever become text nodes.

/** @typedef {Record<string, string | boolean | undefined>} Attributes */
/** @typedef {{tag: string, attributes: Attributes, children: Part[]}} Tag */
/** @typedef {Tag | string} Part */

/** @type {(name: string, attributes?: Attributes, children?: Part[]) => Tag} */
export const tag = (name, attributes = {}, children = []) => ({ tag: name, attributes, children });

/** @type {(action: string, label: string, attributes?: Attributes) => Tag} */
export const button = (action, label, attributes = {}) =>
  tag("button", { type: "button", "data-action": action, ...attributes }, [label]);

/** A button that shows the icon of its action. @type {typeof button} */
export const iconButton = (action, label, attributes = {}) =>
  button(action, "", { class: "icon", "aria-label": label, title: label, ...attributes });

/** @param {Tag} part */
export function create(part) {
  const element = document.createElement(part.tag);
  update(element, part);
  return element;
}

/** @param {Element} element @param {Tag} part */
function update(element, { attributes, children }) {
  for (const name of element.getAttributeNames()) if (!attributes[name]) element.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) {
    const text = value === true ? "" : value || null;
    if (text !== null && element.getAttribute(name) !== text) element.setAttribute(name, text);
  }
  patch(element, children);
}

/**
 * Makes the children of `parent` that follow `after` match `parts`. It changes as little as it can, so that focus,
 * selection and scrolling survive. Each part is one node.
 * @param {Element} parent @param {Part[]} parts @param {ChildNode | null} after
 */
export function patch(parent, parts, after = null) {
  let node = after ? after.nextSibling : parent.firstChild;
  for (const part of parts) {
    const next = node?.nextSibling ?? null;
    if (typeof part === "string" && node instanceof Text) {
      if (!part.startsWith(node.data)) node.data = part;
      else if (part.length > node.length) node.appendData(part.slice(node.length));
    } else if (typeof part !== "string" && node instanceof Element && node.localName === part.tag) {
      update(node, part);
    } else {
      const made = typeof part === "string" ? part : create(part);
      if (node) node.replaceWith(made);
      else parent.append(made);
    }
    node = next;
  }
  while (node?.nextSibling) node.nextSibling.remove();
  node?.remove();
}

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} within
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page has no ${selector}.`);
  return element;
}

/**
 * Runs the handler that a button inside `root` names in its data-action.
 * @param {HTMLElement} root @param {Record<string, (source: HTMLElement) => unknown>} handlers
 */
export function onAction(root, handlers) {
  root.addEventListener("click", ({ target }) => {
    const source = target instanceof Element && target.closest("[data-action]");
    if (source instanceof HTMLElement && source.ariaDisabled !== "true")
      handlers[source.dataset.action ?? ""]?.(source);
  });
}

/** Tells a screen reader. @param {string} text */
export function announce(text) {
  find("#announcer", HTMLElement).replaceChildren(create(tag("p", {}, [text])));
}
