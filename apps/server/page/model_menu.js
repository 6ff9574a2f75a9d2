// The choice among the server's models.
import { listModels } from "./api.js";
import { find, patch, tag } from "./dom.js";
import { messageOf } from "./reply.js";

/** @import {Model} from "./api.js" */

/** Without its publisher. @param {string} id */
export const shortName = (id) => id.slice(id.indexOf("/") + 1);

export class ModelMenu {
  #menu = find("#model", HTMLSelectElement);
  /** @type {Model[]} */
  #models = [];
  #wanted = "";
  /** Why the list could not be had. */
  problem = "";

  constructor() {
    this.#menu.addEventListener("change", () => (this.#wanted = this.#menu.value));
  }

  /** @returns {Model | undefined} */
  get chosen() {
    return this.#models.find(({ id }) => id === this.#wanted) ?? this.#models[0];
  }

  /** Chooses this model, if the server has it. @param {string} [id] */
  prefer(id = this.#wanted) {
    this.#wanted = id;
    this.#menu.value = this.chosen?.id ?? "";
  }

  async load() {
    try {
      this.#models = await listModels();
      this.problem = "";
    } catch (error) {
      this.problem = messageOf(error);
    }
    const ids = this.#models.map(({ id }) => id);
    const distinct = new Set(ids.map(shortName)).size === ids.length;
    const options = ids.map((id) => tag("option", { value: id }, [distinct ? shortName(id) : id]));
    patch(this.#menu, options);
    this.#menu.hidden = options.length === 0;
    this.prefer();
  }

  /** @param {boolean} afresh Whether to ask the server again, which may have restarted with other models. */
  async require(afresh) {
    if (afresh || !this.chosen) await this.load();
    if (this.problem || !this.chosen) throw new Error(this.problem);
    return this.chosen;
  }
}
