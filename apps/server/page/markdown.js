// Shows Markdown that may still be arriving.
import { button, patch, tag } from "./dom.js";
import { cellsOf, parseBlocks } from "./markdown_blocks.js";
import { parseInline } from "./markdown_inline.js";

/** @import {Tag} from "./dom.js" */
/** @import {Block} from "./markdown_blocks.js" */

// A last line of nothing but markers could yet become a rule, an item, a table's second row or a fence.
const UNDECIDED_LINE = /^[\s>#*+\-=_`~|:]{0,400}(?:\d{1,3}[.)]? ?)?$/;

/** @param {string} code @param {string} language */
function codeBlock(code, language) {
  return tag("div", { class: "code" }, [
    tag("div", { class: "code-head" }, [
      tag("span", {}, [language]),
      button("copy-code", "Copy", { "aria-label": "Copy code" }),
    ]),
    tag("pre", { tabindex: "0", dir: "ltr" }, [tag("code", {}, [code])]),
  ]);
}

/** @param {string[]} lines @param {boolean} growing */
function table([header, delimiter, ...body], growing) {
  const alignments = cellsOf(delimiter).map((cell) => cell.endsWith(":") && (cell[0] === ":" ? "center" : "right"));
  /** @type {(name: string, line: string, open: boolean) => Tag} */
  const row = (name, line, open) => {
    const cells = cellsOf(line).map((cell, column, { length }) =>
      tag(name, { class: alignments[column] }, parseInline(cell, open && column === length - 1)),
    );
    return tag("tr", {}, cells);
  };
  const rows = body.map((line, index) => row("td", line, growing && index === body.length - 1));
  const parts = [tag("thead", {}, [row("th", header, false)]), tag("tbody", {}, rows)];
  return tag("div", { class: "table", tabindex: "0" }, [tag("table", {}, parts)]);
}

/** @param {Block} block @param {boolean} growing @returns {Tag} */
function render({ kind, lines, children, mark, info }, growing) {
  switch (kind) {
    case "paragraph": {
      const awaitsTable = growing && lines[lines.length - 1].startsWith("|");
      return tag("p", { dir: "auto" }, parseInline((awaitsTable ? lines.slice(0, -1) : lines).join("\n"), growing));
    }
    case "heading":
      // For a screen reader, these come below the page's heading and the message's.
      return tag(`h${mark.length}`, { "aria-level": "3", dir: "auto" }, parseInline(lines.join("\n"), growing));
    case "rule":
      return tag("hr");
    case "fence":
      return codeBlock(lines.join("\n"), info);
    case "code":
      return codeBlock(lines.join("\n").trimEnd(), "");
    case "table":
      return table(lines, growing);
    case "list":
      return tag(info ? "ol" : "ul", { start: info }, renderAll(children, growing));
    default:
      return tag(kind === "item" ? "li" : "blockquote", {}, renderAll(children, growing));
  }
}

/** @param {Block[]} blocks @param {boolean} growing */
function renderAll(blocks, growing) {
  return blocks.map((block, index) => render(block, growing && index === blocks.length - 1));
}

export class MarkdownView {
  #element;
  #text = "";
  #growing = false;
  /** The length of the text whose blocks can no longer change, and the last of their nodes. */
  #settled = 0;
  /** @type {ChildNode | null} */
  #lastSettled = null;

  /** @param {Element} element */
  constructor(element) {
    this.#element = element;
  }

  /** @param {string} text @param {boolean} growing Whether more may follow. */
  show(text, growing) {
    if (text === this.#text && growing === this.#growing) return;
    if (!text.startsWith(this.#text)) [this.#settled, this.#lastSettled] = [0, null];
    [this.#text, this.#growing] = [text, growing];

    let tail = text.slice(this.#settled);
    const lastLine = tail.lastIndexOf("\n") + 1;
    if (growing && UNDECIDED_LINE.test(tail.slice(lastLine))) tail = tail.slice(0, lastLine);
    const blocks = parseBlocks(tail);
    patch(this.#element, renderAll(blocks, growing && !tail.endsWith("\n\n")), this.#lastSettled);

    // The last block may yet turn out to be part of the one before it.
    const { kind, start } = blocks[blocks.length - 2] ?? {};
    if (!start || kind === "table") return;
    this.#settled += start;
    this.#lastSettled = this.#element.lastChild?.previousSibling?.previousSibling ?? null;
  }
}
