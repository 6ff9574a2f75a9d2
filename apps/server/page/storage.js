// The browser's storage, which may be full, forbidden or damaged, and may hold what a newer page wrote.

const VERSION = 1;

/** crypto.randomUUID is absent from a page that a phone reaches over plain HTTP. */
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** @template T @param {() => T} action @param {T} otherwise */
function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

class Shelf {
  #storage;

  /** @param {() => Storage} storage Even naming it throws where the browser forbids it. */
  constructor(storage) {
    this.#storage = storage;
  }

  keys() {
    return attempt(() => Object.keys(this.#storage()), []);
  }

  /** @param {string} key */
  get(key) {
    return attempt(() => this.#storage().getItem(key), null);
  }

  /** Tells whether it worked. Empty text removes the key. @param {string} key @param {string} text */
  set(key, text) {
    return attempt(() => {
      if (text) this.#storage().setItem(key, text);
      else this.#storage().removeItem(key);
      return true;
    }, false);
  }
}

/** Shared by all tabs, and kept. */
export const lasting = new Shelf(() => localStorage);

const session = new Shelf(() => sessionStorage);
/** @type {Map<string, string>} */
const memory = new Map();

/** This tab's own. It outlasts a reload if the browser lets it. */
export const thisTab = {
  get: (/** @type {string} */ key) => memory.get(key) ?? session.get(key) ?? "",
  set(/** @type {string} */ key, /** @type {string} */ text) {
    memory.set(key, text);
    session.set(key, text);
  },
};

/** @param {unknown} data */
export const encode = (data) => JSON.stringify({ version: VERSION, data });

/**
 * Null if the text is damaged or of another version.
 * @template T
 * @param {string} text @param {(value: any) => value is T} isValid @returns {T | null}
 */
export function decode(text, isValid) {
  const record = attempt(() => JSON.parse(text), null);
  return record?.version === VERSION && isValid(record.data) ? record.data : null;
}
