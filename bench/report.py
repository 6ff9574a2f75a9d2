"""Draws the benchmark's results: python -m bench.report RESULTS.json [--page PAGE.md] [--chart CHART.svg]"""

import argparse
import math
import re
from html import escape
from pathlib import Path
from statistics import median

from bench import results
from bench.results import Comparison, RowResult
from bench.workspace import whole_or_absent

TITLES = {
    "speed": "Speed, in tokens a second (higher is better)",
    "gpu": "Speed through Vulkan, in tokens a second (higher is better)",
    results.SOFTWARE: "Speed on a software driver, which is NOT A GPU and says nothing of one",
    "start": "Process start to first token, in seconds (lower is better)",
    "reuse": "A prompt sent to the server again, in milliseconds (lower is better)",
    "restore": "A saved conversation, in milliseconds (lower is better)",
    "memory": "Peak memory, in MiB (lower is better)",
    "contention": "On a crowded machine, in milliseconds a token (lower is better)",
    "accuracy": "KL divergence from BF16 (lower is better)",
    "constraints": "Constraints with Llama 3's vocabulary, in microseconds (lower is better)",
    "constrained": "Constrained generation, in tokens a second (higher is better)",
    "speculation": "Speculation on SmolLM2-360M Q8_0, in tokens a second (higher is better)",
    "import": "Python's start-up, in milliseconds (lower is better)",
    "python": "Speed from Python, in tokens a second (higher is better)",
}
BEGIN, END = "<!-- results -->", "<!-- /results -->"
COLOURS = {"prompt": "#1f6fb2", "generation": "#e08a1e", "embedding": "#3a9a5c"}


def figure(values: list[float]) -> str:
    value = median(values)
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def table(comparisons: list[Comparison]) -> str:
    cells = [["Work", "Measure", "Lodger", "Other", "Ratio", "Target", "Other is"]]
    for entry in comparisons:
        target = "none" if entry.target is None else f"{entry.target:g}x" + ", **missed**" * entry.missed
        figures = [figure(entry.ours), figure(entry.theirs), f"{entry.ratio:.2f}x"]
        cells.append([entry.work, entry.measure, *figures, target, entry.against])
    return aligned(cells)


def aligned(cells: list[list[str]]) -> str:
    """A Markdown table, whose first row is its heading."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)


def conditions(rows: dict[str, RowResult]) -> str:
    """Where and when each row was measured. A group of rows that agree goes by the group's name."""
    found = {name: (row.date, row.machine, row.lodger, row.peer or "none") for name, row in rows.items()}
    names: dict[tuple[str, ...], list[str]] = {}
    for name, condition in found.items():
        group = name.partition("/")[0]
        agrees = all(other == condition for key, other in found.items() if key.partition("/")[0] == group)
        names.setdefault(condition, []).append(group if agrees else name)
    lines = [[", ".join(dict.fromkeys(these)), *condition] for condition, these in names.items()]
    return aligned([["Rows", "Date", "Machine", "Lodger", "llama.cpp"], *lines])


def markdown(rows: dict[str, RowResult]) -> str:
    comparisons = [entry for row in rows.values() for entry in row.comparisons]
    parts = []
    for name, title in TITLES.items():
        if chosen := [entry for entry in comparisons if entry.table == name]:
            parts += [f"### {title}", table(chosen)]
    return "\n\n".join([*parts, "### Conditions", conditions(rows)]) + "\n"


def chart(rows: dict[str, RowResult]) -> str:
    """A bar for each speed ratio, grouped by work, with a line at llama.cpp's own speed."""
    groups: dict[str, list[Comparison]] = {}
    for row in rows.values():
        for entry in row.comparisons:
            if entry.table == "speed":
                groups.setdefault(entry.work, []).append(entry)
    left, span, top, bar, gap = 290, 460, 62, 13, 9
    longest = math.ceil(max((entry.ratio for group in groups.values() for entry in group), default=1))
    bottom = top + sum(bar * len(group) + gap for group in groups.values())

    def x_of(ratio: float) -> float:
        return round(left + span * ratio / longest, 1)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'

    shapes = [text(16, 26, "Lodger's speed as a multiple of llama.cpp's", 'font-size="15" font-weight="bold"')]
    for index, (half, colour) in enumerate(COLOURS.items()):
        x = left + 100 * index
        shapes += [f'<rect x="{x}" y="38" width="11" height="11" fill="{colour}"/>', text(x + 16, 48, half)]
    for step in range(longest + 1):
        colour = "#222" if step == 1 else "#ddd"
        shapes.append(f'<path d="M{x_of(step)} {top - 4}V{bottom}" stroke="{colour}"/>')
        shapes.append(text(x_of(step), bottom + 16, f"{step}x", 'text-anchor="middle"'))
    y = top
    for work, group in groups.items():
        shapes.append(text(left - 10, y + bar * len(group) / 2 + 4, work, 'text-anchor="end"'))
        for entry in group:
            end = x_of(entry.ratio)
            shapes.append(f'<path d="M{left} {y}H{end}v{bar - 1}H{left}z" fill="{COLOURS[entry.measure]}"/>')
            shapes.append(text(end + 4, y + bar - 3, f"{entry.ratio:.2f}x", 'font-size="11"'))
            y += bar
        y += gap
    size = f'width="{left + span + 60}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description="Tables and a chart of the results.")
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path, help=f"put the tables between {BEGIN} and {END} here, not on the screen")
    parser.add_argument("--chart", type=Path, help="write an SVG chart of the speed ratios")
    options = parser.parse_args()
    rows = results.load(options.results)
    if (options.page or options.chart) and (names := [name for name, row in rows.items() if not row.publishable]):
        parser.error(f"the row {names[0]} is from a software driver, not a GPU, and is never published; remove it")
    if options.page:
        old = options.page.read_text(encoding="utf-8")
        new, count = re.subn(f"{BEGIN}.*?{END}", lambda _: f"{BEGIN}\n\n{markdown(rows)}\n{END}", old, flags=re.DOTALL)
        if count != 1:
            parser.error(f"{options.page} needs one {BEGIN} and one {END}, to show where the tables go")
        with whole_or_absent(options.page) as partial:
            partial.write_text(new, encoding="utf-8")
    else:
        print(markdown(rows), end="")
    if options.chart:
        with whole_or_absent(options.chart) as partial:
            partial.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
