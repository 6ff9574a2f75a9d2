// Markdown's blocks, a line at a time: CommonMark's, but for HTML and link definitions, and GitHub's tables.

/**
 * @typedef {object} Block
 * @property {"root" | "quote" | "list" | "item" | "paragraph" | "heading" | "rule" | "fence" | "code" | "table"} kind
 * @property {number} start Where the line that opened it begins. For a table, that may be its second.
 * @property {Block[]} children
 * @property {string[]} lines
 * @property {string} mark What opened a list, heading or fence.
 * @property {string} info A fence's language, or a list's first number.
 * @property {number} indent The columns before an item's content, or before a fence.
 */

// Markers nested deeper than this stay text.
const MOST_CONTAINERS = 16;

const QUOTE = /^ {0,3}>[ \t]?/;
const ITEM = /^ {0,3}(?:([-+*])|(\d{1,9})([.)]))(?=[ \t]|$)/;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]|$)/;
const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const UNDERLINE = /^ {0,3}(=+|-+)[ \t]*$/;

/** @param {string} line */
const isRule = (line) => /^ {0,3}[-*_]/.test(line) && /^(?:---+|\*\*\*+|___+)$/.test(line.replace(/[ \t]/g, ""));

/** @param {string} line */
function indentOf(line) {
  let columns = 0;
  for (let i = 0; line[i] === " " || line[i] === "\t"; i++) columns += line[i] === " " ? 1 : 4 - (columns % 4);
  return columns;
}

/** Later tabs are kept, since code may depend on them. @param {string} line @param {number} columns */
function unindent(line, columns) {
  let length = 0;
  while (indentOf(line.slice(0, length)) < columns && /[ \t]/.test(line[length] ?? "")) length++;
  return " ".repeat(Math.max(0, indentOf(line.slice(0, length)) - columns)) + line.slice(length);
}

/** @param {string} row */
export function cellsOf(row) {
  const cells = row.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string} header @param {string} line */
function beginsTable(header, line) {
  if (!line.includes("|") || !line.includes("-") || /[^-|: \t]/.test(line)) return false;
  const cells = cellsOf(line);
  return cells.every((cell) => /^:?-+:?$/.test(cell)) && cells.length === cellsOf(header).length;
}

/**
 * What is left of a line inside a container, or null if it is outside.
 * @param {Block} container @param {string} line
 */
function inside(container, line) {
  if (container.kind === "quote") return QUOTE.test(line) ? line.replace(QUOTE, "") : null;
  const indent = indentOf(line);
  // Models often put bullets only two columns inside a numbered item.
  const nested = indent >= 2 && indent === container.indent - 1 && container.info && /^ *[-+*] /.test(line);
  return indent >= container.indent || nested || !line.trim() ? unindent(line, container.indent) : null;
}

class BlockParser {
  #start = 0;
  root = this.#make("root");
  /** The quotes and items that are open. @type {Block[]} */
  #containers = [];
  /** How many of them the line is inside. */
  #depth = 0;
  /** The block that may take more lines. @type {Block | null} */
  #leaf = null;

  /** @param {Block["kind"]} kind @param {Partial<Block>} fields @returns {Block} */
  #make(kind, fields = {}) {
    return { kind, start: this.#start, children: [], lines: [], mark: "", info: "", indent: 0, ...fields };
  }

  /** Ends whatever the line is not inside, and gives the blocks that it joins. */
  #close() {
    this.#containers.length = this.#depth;
    this.#leaf = null;
    return (this.#containers.at(-1) ?? this.root).children;
  }

  /** @param {Block["kind"]} kind @param {Partial<Block>} fields */
  #add(kind, fields = {}) {
    const block = this.#make(kind, fields);
    this.#close().push(block);
    return block;
  }

  /** @param {string} line @param {number} start */
  read(line, start) {
    this.#start = start;
    for (this.#depth = 0; this.#depth < this.#containers.length; this.#depth++) {
      const rest = inside(this.#containers[this.#depth], line);
      if (rest === null) break;
      line = rest;
    }
    if (this.#continueLeaf(line)) return;
    for (let rest; this.#depth < MOST_CONTAINERS && (rest = this.#openContainer(line)) !== null;) line = rest;
    this.#readLeaf(line);
  }

  /** @param {string} line */
  #continueLeaf(line) {
    const leaf = this.#leaf;
    if (!leaf || this.#depth < this.#containers.length) return false;
    if (leaf.kind === "fence") {
      const mark = line.trim();
      if (indentOf(line) < 4 && mark.startsWith(leaf.mark) && /^(?:`+|~+)$/.test(mark)) this.#leaf = null;
      else leaf.lines.push(unindent(line, leaf.indent));
    } else if (leaf.kind === "code" && (indentOf(line) >= 4 || !line.trim())) {
      leaf.lines.push(unindent(line, 4));
    } else if (leaf.kind === "paragraph" && UNDERLINE.test(line)) {
      Object.assign(leaf, { kind: "heading", mark: line.includes("=") ? "#" : "##" });
      this.#leaf = null;
    } else if (leaf.kind === "paragraph" && beginsTable(leaf.lines[leaf.lines.length - 1], line)) {
      const lines = [...leaf.lines.splice(-1), line];
      if (leaf.lines.length === 0) Object.assign(leaf, { kind: "table", lines });
      else this.#leaf = this.#add("table", { lines });
    } else {
      return false;
    }
    return true;
  }

  /** Gives the rest of the line if it opens a quote or an item. @param {string} line */
  #openContainer(line) {
    if (QUOTE.test(line)) {
      this.#depth = this.#containers.push(this.#add("quote"));
      return line.replace(QUOTE, "");
    }
    const found = ITEM.exec(line);
    if (!found || isRule(line)) return null;
    const { 0: marker, 2: info = "" } = found;
    const rest = line.slice(marker.length);
    // A wrapped sentence may begin with a year.
    const interrupts = this.#leaf?.kind === "paragraph" && this.#depth === this.#containers.length;
    if (interrupts && (!rest.trim() || info.length > 2)) return null;

    const mark = found[1] ?? found[3];
    const last = this.#close().at(-1);
    const list = last?.kind === "list" && last.mark === mark ? last : this.#add("list", { mark, info });
    const gap = rest.trim() && indentOf(rest) <= 4 ? indentOf(rest) : 1;
    const item = this.#make("item", { info, indent: marker.length + (rest[0] === "\t" ? 1 : gap) });
    list.children.push(item);
    this.#depth = this.#containers.push(item);
    return unindent(rest, gap);
  }

  /** @param {string} line */
  #readLeaf(line) {
    const text = line.trim();
    const heading = HEADING.exec(line);
    const fence = FENCE.exec(line);
    if (!text) {
      this.#close();
    } else if (heading) {
      const title = line.slice(heading[0].length).trim();
      this.#add("heading", { mark: heading[1], lines: [title.replace(/(?:^| )#+$/, "").trim()] });
    } else if (fence) {
      const [info] = line.slice(fence[0].length).trim().split(/\s/, 1);
      this.#leaf = this.#add("fence", { mark: fence[2], indent: fence[1].length, info });
    } else if (isRule(line)) {
      this.#add("rule");
    } else if (this.#leaf?.kind === "paragraph") {
      this.#leaf.lines.push(text);
    } else if (this.#leaf?.kind === "table" && this.#depth === this.#containers.length && text.includes("|")) {
      this.#leaf.lines.push(text);
    } else if (indentOf(line) >= 4) {
      this.#leaf = this.#add("code", { lines: [unindent(line, 4)] });
    } else {
      this.#leaf = this.#add("paragraph", { lines: [text] });
    }
  }
}

/** Gives the outermost blocks. @param {string} text */
export function parseBlocks(text) {
  const parser = new BlockParser();
  for (const { 0: whole, 1: line, index } of text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)) {
    if (whole) parser.read(line, index);
  }
  return parser.root.children;
}
