// The settings, as the texts of their form's fields. An empty one is not sent, which leaves the model's default.
import { submitted } from "./dialogs.js";
import { find, onAction } from "./dom.js";
import { decode, encode, lasting, newId } from "./storage.js";

/** @import {Model} from "./api.js" */
/** @typedef {Record<string, string | undefined>} Values */

const KEY = "lodger.settings";

/** @param {any} value @returns {value is Values} */
const isValues = (value) =>
  value?.constructor === Object && Object.values(value).every((text) => typeof text === "string");

export class Settings {
  #dialog = find("#settings", HTMLDialogElement);
  #fields = [...this.#dialog.querySelectorAll(":is(input, select, textarea)")].map(
    (field) => /** @type {HTMLInputElement} */ (field),
  );
  #numbers = this.#fields.filter(({ type }) => type === "number");
  /** What the browser refused to store. @type {Values | null} */
  unsaved = null;

  constructor() {
    onAction(this.#dialog, { cancel: () => this.#dialog.close() });
  }

  /** Read at each use, so that all tabs agree. @returns {Values} */
  get #values() {
    return this.unsaved ?? decode(lasting.get(KEY) ?? "", isValues) ?? {};
  }

  applyTheme() {
    document.documentElement.dataset.theme = this.#values.theme ?? "";
  }

  /** @param {Model} [model] */
  async edit(model) {
    const values = this.#values;
    for (const field of this.#fields) field.value = values[field.name] ?? "";
    for (const field of this.#numbers) {
      const standard = model?.defaults?.[field.name];
      field.placeholder = typeof standard === "number" ? `Default: ${Number(standard.toPrecision(6))}` : "Default";
    }
    find("#no-think", HTMLElement).hidden = model?.can_think !== false;
    if (!(await submitted(this.#dialog))) return;

    const edited = Object.fromEntries(this.#fields.map(({ name, value }) => [name, value]));
    const old = lasting.get(KEY);
    const mayReplace = !old || decode(old, isValues) || lasting.set(`${KEY}.unreadable.${newId()}`, old);
    this.unsaved = mayReplace && lasting.set(KEY, encode(edited)) ? null : edited;
    this.applyTheme();
  }

  /**
   * The request for a reply.
   * @param {Model} model @param {{role: string, content: string}[]} history
   * @returns {{max_tokens?: number, [key: string]: unknown}}
   */
  request(model, history) {
    const values = this.#values;
    const given = this.#numbers.filter(({ name }) => values[name]);
    return {
      model: model.id,
      messages: values.system?.trim() ? [{ role: "system", content: values.system }, ...history] : history,
      ...Object.fromEntries(given.map(({ name }) => [name, Number(values[name])])),
      ...(values.think && model.can_think !== false && { think: values.think === "on" }),
    };
  }
}
