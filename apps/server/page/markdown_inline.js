// Markdown within a paragraph, in one pass: CommonMark's spans, and GitHub's strikethrough and bare addresses.
import { tag } from "./dom.js";

/** @import {Part} from "./dom.js" */
/** @typedef {{mark: string, length: number, left: number, closes: boolean, index: number}} Opener */

// These two bound both the search for an opener and the depth of the result.
const MOST_OPENERS = 24;
const LONGEST_RUN = 4;

const SYNTAX = /\\[!-/:-@[-`{-~\n]|`+|\*+|_+|~+|!?\[|\]|\n|<br ?\/?>|<[a-z]+:[^\s<>]+>|&#?\w{1,8};|\bhttps?:\/\//gi;
const DESTINATION = /\( ?(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\)){0,8192}))(?: "[^"\n]*"| '[^'\n]*')? ?\)/y;
const UNFINISHED_DESTINATION = /(?:\([^\s)]{0,512})?$/y;
const ADDRESS = /[^\s<>[\]`"\u3000-\u303f\uff00-\uffef]*/y;
const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" }));

/** @param {RegExp} sticky @param {string} text @param {number} position */
function matchAt(sticky, text, position) {
  sticky.lastIndex = position;
  return sticky.exec(text);
}

/**
 * Null unless the address is whole, and of a scheme that cannot run code.
 * @param {string} address @param {Part[]} label
 */
function link(address, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(address) || !URL.canParse(address)) return null;
  const { href } = new URL(address);
  return tag("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** @param {Part[]} parts @returns {Part[]} */
function withoutLinks(parts) {
  return parts.flatMap((part) => {
    if (typeof part === "string") return part;
    return part.tag === "a" ? part.children : { ...part, children: withoutLinks(part.children) };
  });
}

/** @param {Part[]} parts */
function joinTexts(parts) {
  /** @type {Part[]} */
  const joined = [];
  for (const part of parts) {
    if (typeof part === "string" && typeof joined.at(-1) === "string") joined[joined.length - 1] += part;
    else if (part) joined.push(part);
  }
  return joined;
}

/** @param {string} entity */
function decode(entity) {
  const code = entity[1] === "#" ? Number(`0${entity.slice(2, -1)}`) : 0;
  if (Number.isInteger(code) && code > 0 && code <= 0x10ffff) return String.fromCodePoint(code);
  return ENTITIES.get(entity.slice(1, -1)) ?? entity;
}

/** Leaves off the punctuation of the sentence around it. @param {string} text */
function trimAddress(text) {
  let spare = text.split(")").length - text.split("(").length;
  let end = text.length;
  while (".,:;!?*_~'".includes(text[end - 1]) || (text[end - 1] === ")" && spare-- > 0)) end--;
  return text.slice(0, end);
}

class InlineParser {
  /** @type {Part[]} */
  #parts = [];
  /** @type {Opener[]} */
  #openers = [];
  /** Where the runs of backticks of each length start, last first. @type {Map<number, number[]>} */
  #ticks = new Map();
  #position = 0;
  #text;
  #growing;

  /** @param {string} text @param {boolean} growing */
  constructor(text, growing) {
    this.#text = text;
    this.#growing = growing;
    for (const { 0: run, index } of [...text.matchAll(/`+/g)].reverse()) {
      if (!this.#ticks.get(run.length)?.push(index)) this.#ticks.set(run.length, [index]);
    }
  }

  parse() {
    for (let found; (found = matchAt(SYNTAX, this.#text, this.#position));) {
      this.#parts.push(this.#text.slice(this.#position, found.index));
      this.#position = found.index + found[0].length;
      this.#read(found[0]);
    }
    this.#parts.push(this.#text.slice(this.#position));
    // A mark within a word, as in 2*3, more likely stays alone.
    for (const opener of this.#growing ? this.#openers.toReversed() : []) {
      while (opener.left > 0 && !opener.closes) this.#wrap(opener, Math.min(opener.left, 2));
    }
    return joinTexts(this.#parts);
  }

  /** @param {string} token */
  #read(token) {
    if (token.endsWith("\n") || /^<br[ />]/i.test(token)) this.#parts.push(tag("br"));
    else if (token[0] === "\\") this.#parts.push(token[1]);
    else if (token[0] === "&") this.#parts.push(decode(token));
    else if (token[0] === "<") this.#parts.push(link(token.slice(1, -1), [token.slice(1, -1)]) ?? token);
    else if (token[0] === "`") this.#readCode(token);
    else if ("*_~".includes(token[0])) this.#readRun(token);
    else if (token.endsWith("[")) this.#open(token, { mark: token, length: 0, left: 0, closes: false });
    else if (token === "]") this.#readLinkEnd();
    else this.#readAddress(token);
  }

  /** @param {string} text @param {Omit<Opener, "index">} opener */
  #open(text, opener) {
    if (this.#openers.push({ ...opener, index: this.#parts.length }) > MOST_OPENERS) this.#openers.shift();
    this.#parts.push(text);
  }

  /** @param {string} run */
  #readCode(run) {
    const starts = this.#ticks.get(run.length) ?? [];
    while ((starts.at(-1) ?? Infinity) < this.#position) starts.pop();
    const end = starts.pop() ?? (this.#growing ? this.#text.length : undefined);
    if (end === undefined) return void this.#parts.push(run);
    const code = this.#text.slice(this.#position, end).replaceAll("\n", " ");
    const padded = code.startsWith(" ") && code.endsWith(" ") && code.trim();
    if (code) this.#parts.push(tag("code", {}, [padded ? code.slice(1, -1) : code]));
    this.#position = end + run.length;
  }

  /** @param {string} run */
  #readRun(run) {
    const mayGrow = this.#growing && this.#position === this.#text.length;
    if (mayGrow) return;
    const { 0: mark, length } = run;
    if (mark === "~" ? length !== 2 : length > LONGEST_RUN) return void this.#parts.push(run);
    const before = this.#text[this.#position - length - 1] ?? " ";
    const after = this.#text[this.#position] ?? " ";
    // Chinese and Japanese put no space between punctuation and the next word.
    const isBoundary = (/** @type {string} */ letter) => /[\s\p{P}\p{S}\u3040-\u9fff]/u.test(letter);
    /** @type {(inner: string, outer: string) => boolean} */
    const flanks = (inner, outer) => /\S/.test(inner) && (!/[\p{P}\p{S}]/u.test(inner) || isBoundary(outer));
    const opens = flanks(after, before) && (mark !== "_" || isBoundary(before));
    const closes = flanks(before, after) && (mark !== "_" || isBoundary(after));

    // CommonMark's rule of three, which lets *a**b**c* nest.
    const fits = (/** @type {Opener} */ opener) =>
      opener.mark === mark && !((opens || opener.closes) && (opener.length + length) % 3 === 0 && length % 3 !== 0);
    let left = length;
    for (let opener; closes && left > 0 && (opener = this.#openers.findLast(fits));) {
      const used = Math.min(left, opener.left, 2);
      this.#wrap(opener, used);
      this.#openers.length = this.#openers.indexOf(opener) + (opener.left > 0 ? 1 : 0);
      left -= used;
    }
    if (opens && left > 0) this.#open(mark.repeat(left), { mark, length, left, closes });
    else this.#parts.push(mark.repeat(left));
  }

  /** @param {Opener} opener @param {number} used */
  #wrap(opener, used) {
    const name = opener.mark === "~" ? "s" : used === 2 ? "strong" : "em";
    const children = joinTexts(this.#parts.splice(opener.index + 1));
    opener.left -= used;
    this.#parts[opener.index] = opener.mark.repeat(opener.left);
    this.#parts.push(tag(name, {}, children));
  }

  #readLinkEnd() {
    const at = this.#openers.findLastIndex(({ mark }) => mark.endsWith("["));
    if (at < 0) return void this.#parts.push("]");
    const [{ mark, index }] = this.#openers.splice(at, 1);
    const found = matchAt(DESTINATION, this.#text, this.#position);
    const anchor = found && link(found[1] ?? found[2], []);
    if (found && anchor) {
      const label = joinTexts(withoutLinks(this.#parts.splice(index).slice(1)));
      if (label.length === 0) label.push(found[1] ?? found[2]);
      // An image is only linked: loading it would send whatever its address holds to another site.
      anchor.children = mark === "![" ? joinTexts(["Image: ", ...label]) : label;
      this.#parts.push(anchor);
      this.#openers = this.#openers.slice(0, at).filter((opener) => !opener.mark.endsWith("["));
      this.#position += found[0].length;
    } else if (this.#growing && matchAt(UNFINISHED_DESTINATION, this.#text, this.#position)?.[0]) {
      this.#parts[index] = "";
      this.#position = this.#text.length;
    } else {
      this.#parts.push("]");
    }
  }

  /** @param {string} scheme */
  #readAddress(scheme) {
    const address = trimAddress(scheme + matchAt(ADDRESS, this.#text, this.#position)?.[0]);
    this.#parts.push(link(address, [address]) ?? address);
    this.#position += address.length - scheme.length;
  }
}

/**
 * @param {string} text
 * @param {boolean} growing More text will follow, so what is open is shown as if it were closed.
 */
export const parseInline = (text, growing) => new InlineParser(text, growing).parse();
