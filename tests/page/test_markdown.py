"""The page's Markdown against markdown-it, while it streams, and on hostile replies."""

import random
import re

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.page.browser import HERE

SAMPLE = (HERE / "sample.md").read_text()
SITE = "https://example.invalid"

# `outline` gives a tree's tags, text, addresses and alignments, without the page's own wrappers and buttons.
HELPERS = """async () => {
  const { MarkdownView } = await import("./markdown.js");
  const outline = (node) => {
    if (node instanceof Text) return node.data;
    const name = node.localName;
    if (node.className === "code-head") return "";
    if (name === "pre") return `<pre>${JSON.stringify(node.textContent)}</pre>`;
    const inner = [...node.childNodes].map(outline).join("");
    if (["div", "body", "thead", "tbody"].includes(name)) return inner;
    const align = node.className || /center|right/.exec(node.getAttribute("style"))?.[0];
    const detail = node.href ?? align ?? (node.start === 1 ? "" : node.start) ?? "";
    return `<${name}${detail === "" ? "" : ` ${detail}`}>${inner}</${name}>`;
  };
  const shown = (text, growing, step = Infinity) => {
    const element = document.createElement("div");
    const view = new MarkdownView(element);
    for (let end = step; end < text.length; end += step) view.show(text.slice(0, end), true);
    view.show(text, growing);
    return element;
  };
  Object.assign(window, { outline, shown });
}"""

CASES = [
    SAMPLE.rpartition("https:")[0],
    SAMPLE.rpartition("https:")[0].replace("\n", "\r\n"),
    "Title\n===\nPart\n---\n### Closed ###\n#hashtag\n####### seven\n# C#",
    "*a **b** c* **a *b* c** *a**b**c* **a*b***, __a__ _b_ _a_b a*b*c ** a ** **a: **b",
    "``a ` b`` ` a ` `` ` `` `open *a* \\`b",
    f"[a *b*]({SITE}/x 'title') [a](<{SITE}/b c>) <{SITE}/> [[a]({SITE}/1)] [a] (b) [m](mailto:a@example.invalid)",
    "7. seven\n8. eight\n\n1) other\n\n- a\n+ b\n\n* * *\n\nIt was in\n1984. Then",
    "- a\n\n  b\n- c\nlazy\n\n\n- d\n\nafter\n\n-\n- e",
    "> a\nlazy\n>\n> ```\n> code\n\nout",
    "````md\n```js\nx\n```\n````\n~~~\n\n  a\n\n~~~\n  ```\n   b\n c\n  ```\n```a`b",
    "text\n\n    indented\n\n    more\n\nend\n\n```\nnever closed",
    "Before\na | b\n--|--\n1 | 2\n\n| only |\n|---|\n\n| not | one |\n|---|",
    "- a\n\t- b\n\t\t- c\n1.\tone\n\n\ttwo",
    "<script>alert(1)</script> <b>x</b> &amp;amp; &unknown; a\\\nb  \nc C:\\dir",
]
LINES = [
    "",
    "",
    "text",
    "more *text*",
    "**bold** and `code`",
    "# head",
    "---",
    "```",
    "> quote",
    "> - quoted",
    "- item",
]
LINES += ["* star", "1. one", "- - deep", "  - inner", "  indented", "    far", f"[a]({SITE}/)", "~~gone~~"]
HOSTILE = ["*a ", "*a _b ", "a* ", "[", "[a](", "[a](b ", "![[]()", "`a``", "> ", "- ", "1. a\n", "<a:", "http://"]
HOSTILE += [" ", "|", "#"]


def random_documents(seed, pieces, separator, count):
    chance = random.Random(seed)
    return [separator.join(chance.choices(pieces, k=chance.randint(2, 12))) for _ in range(count)]


@pytest.fixture
def page(shared_tab):
    shared_tab.page.evaluate(HELPERS)
    yield shared_tab.page
    shared_tab.profile.check()


def outlines(page, texts, growing=False):
    return page.evaluate("([texts, growing]) => texts.map((text) => outline(shown(text, growing)))", [texts, growing])


def reference_html(text):
    """The page keeps line breaks and each item's paragraph, and shows no line end after code."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    tokens = parser.parse(text)
    for token in tokens:
        token.hidden = False
        if token.type in ("fence", "code_block"):
            token.content = token.content.removesuffix("\n").replace("\n", "\ue000")
    html = parser.renderer.render(tokens, parser.options, {}).replace("\n", "").replace("\ue000", "\n")
    return html.replace(' style="text-align:', ' class="').replace(' class="left"', "")


def test_finished_text_has_the_structure_that_markdown_it_gives(page):
    spans = ["*", "**", "***", "_", "__", "`", "a", "b", " ", " ", ".", "\\*"]
    # The first habit in the next test departs from CommonMark.
    texts = CASES + [text for text in random_documents(1, LINES, "\n", 500) if not re.search(r"(?s)1\. .*\n  -", text)]
    texts = [text + "\n" for text in texts]
    texts += [f"x {text} y" for text in random_documents(2, spans, "", 500) if not re.search(r"[*_]{5}", text)]
    expected = page.evaluate(
        "pages => pages.map((html) => outline(new DOMParser().parseFromString(html, 'text/html').body))",
        [reference_html(text) for text in texts],
    )
    wrong = [row for row in zip(texts, outlines(page, texts), expected, strict=True) if row[1] != row[2]]
    assert wrong == []


def test_the_habits_of_models_are_read_as_they_are_meant(page):
    expected = {
        "1. a\n  - b": "<ol><li><p>a</p><ul><li><p>b</p></li></ul></li></ol>",
        "Steps:\n3. c": "<p>Steps:</p><ol 3><li><p>c</p></li></ol>",
        "a<br>b": "<p>a<br></br>b</p>",
        "|a|\n|-|\n|b|c|\nText": "<table><tr><th>a</th></tr><tr><td>b</td><td>c</td></tr></table><p>Text</p>",
        "**注意：**这里": "<p><strong>注意：</strong>这里</p>",
        f"(See {SITE}/a_(b)_c.)": f"<p>(See <a {SITE}/a_(b)_c>{SITE}/a_(b)_c</a>.)</p>",
        f"[{SITE}/a]({SITE}/b)": f"<p><a {SITE}/b>{SITE}/a</a></p>",
        f"![cat]({SITE}/c.png)": f"<p><a {SITE}/c.png>Image: cat</a></p>",
    }
    assert dict(zip(expected, outlines(page, list(expected)), strict=True)) == expected


def test_half_finished_syntax_does_not_show_while_streaming(page):
    expected = {
        "a **bo": "<p>a <strong>bo</strong></p>",
        "a **bold*": "<p>a <strong>bold</strong></p>",
        "a **": "<p>a </p>",
        "2*3 is": "<p>2*3 is</p>",
        "a `x*": "<p>a <code>x*</code></p>",
        f"see [it]({SITE[:12]}": "<p>see it</p>",
        "```py\nx = 1\n``": '<pre>"x = 1"</pre>',
        "text\n-": "<p>text</p>",
        "text\n\n2.": "<p>text</p>",
        "Here:\n| a | b |\n|--": "<p>Here:</p>",
        "*a\n\nb": "<p>*a</p><p>b</p>",
    }
    assert dict(zip(expected, outlines(page, list(expected), growing=True), strict=True)) == expected


def test_streaming_ends_with_what_the_whole_text_gives(page):
    texts = [SAMPLE, *CASES[2:], *random_documents(3, [*LINES, "a | b", "-|-", "    c | d", "===", "2"], "\n", 200)]
    differs = "(text) => !shown(text, false, text.length % 3 + 1).isEqualNode(shown(text, false))"
    assert page.evaluate(f"texts => texts.filter({differs})", texts) == []


@pytest.mark.parametrize("unit", HOSTILE)
def test_a_hostile_reply_costs_no_more_than_its_length(page, unit):
    # A quadratic parser takes billions of steps over this, and a recursive one overflows its stack.
    text = "|a|\n|-|\n\n" + unit * (100_000 // len(unit)) + "b" + unit[::-1] * 2000
    cost = """(text) => {
      const start = performance.now();
      const element = shown(text, true);
      return [performance.now() - start, element.querySelector("* ".repeat(140)) === null];
    }"""
    milliseconds, shallow = page.evaluate(cost, text)
    assert milliseconds < 5000 and shallow


def test_a_long_reply_is_not_read_again_as_it_grows(page):
    count = """(text) => {
      const { matchAll } = String.prototype;
      let letters = 0;
      String.prototype.matchAll = function (pattern) { letters += this.length; return matchAll.call(this, pattern); };
      shown(text, false, 100);
      String.prototype.matchAll = matchAll;
      return letters;
    }"""
    short, long = (page.evaluate(count, SAMPLE * copies) for copies in (4, 40))
    assert 9 * short < long < 11 * short


def test_slow_drawing_takes_a_bounded_share_of_the_time(page):
    gaps = """async () => {
      const { paced } = await import("./pacing.js");
      const starts = [];
      const ask = paced(() => { for (starts.push(performance.now()); performance.now() < starts.at(-1) + 30; ); }, 1);
      for (; starts.length < 3; await new Promise((resolve) => setTimeout(resolve, 2))) ask();
      return [starts[1] - starts[0], starts[2] - starts[1]];
    }"""
    assert min(page.evaluate(gaps)) > 145


def test_a_reply_never_becomes_markup_a_script_or_a_request(scripted):
    inert = [
        "<script>console.log(1)</script>",
        "<img src=x onerror=console.log(1)> <iframe src='//example.invalid'> <style>*{color:red}</style>",
        "[a](javascript:console.log(1)) [b](JaVaScRiPt:x) [c](<java\tscript:x>) <javascript:x> ![d](javascript:x)",
        "[e](data:text/html,x) [f](file:///x) [g](/v1/models) [h](//example.invalid) [i](blob:x) [j](http://[)",
    ]
    linked = f'![pixel]({SITE}/p.png?secret) [k]({SITE}/"onclick="x)\n\n```"><img/src=x>\n</code><img src=x>\n```'
    scripted.exchange(inert[1], "\n\n".join([*inert, linked]))
    assert scripted.answers.locator("p").all_text_contents()[: len(inert)] == inert
    expect(scripted.said).to_have_text(inert[1])
    names = scripted.answers.evaluate("(root) => [...root.querySelectorAll('*')].map((part) => part.localName)")
    assert set(names) == {"p", "a", "div", "span", "button", "pre", "code"}
    links = scripted.answers.locator("a").evaluate_all("(all) => all.map((a) => [a.href, a.rel])")
    assert links == [[f"{SITE}/{path}", "noopener noreferrer"] for path in ("p.png?secret", "%22onclick=%22x")]


def test_no_script_turns_a_string_into_markup():
    sources = {path.name: path.read_text() for path in (HERE.parents[1] / "apps/server/page").glob("*.js")}
    assert "main.js" in sources
    sinks = re.compile(r"(inner|outer|Adjacent|set)HTML|DOMParser|ContextualFragment|document\.write|srcdoc|\beval\(")
    assert [name for name, text in sources.items() if sinks.search(text)] == []
