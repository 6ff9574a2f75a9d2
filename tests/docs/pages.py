"""Reads the manual. It needs only the standard library, since `make test-kotlin` runs it before Gradle.

A block's language says how it is run, and `text` and `console` that it is output, a synopsis or a diagram. A comment on
the line above the fence makes an exception:

    <!-- tested by: tests/wheels/test_installing.py::test_pip_builds_from -->
    <!-- excerpt of: src/models/qwen3.cpp -->
"""

import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHOWN = ("text", "console")
FENCED = re.compile(
    r"(?:^ *<!-- (?P<kind>tested by|excerpt of): (?P<target>\S+) -->\n)?"
    r"^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    kind: str | None = None
    target: str = ""

    @property
    def needs_jvm(self) -> bool:
        return self.language in ("kotlin", "java") or (self.language == "sh" and self.text.startswith("java "))


def files() -> list[Path]:
    """Those of the checkout, which need not be a git repository."""
    found = []
    for folder, children, names in os.walk(ROOT):
        children[:] = [
            name for name in children if re.match(r"(?!(build|dist|venv)$)[a-zA-Z0-9]|\.ci$|\.github$", name)
        ]
        found += [Path(folder, name) for name in names]
    return sorted(found)


def pages() -> list[Path]:
    return [path for path in files() if path.name == "README.md" or path.match(f"{ROOT}/docs/*.md")]


def blocks_in(text: str, name: str = "") -> list[Block]:
    blocks = []
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start("fence")) + 1
        code = textwrap.dedent(match["text"])
        blocks.append(Block(f"{name}:{line}", match["language"].strip(), code, match["kind"], match["target"] or ""))
    return blocks


def blocks_of(page: Path) -> list[Block]:
    return blocks_in(page.read_text(encoding="utf-8"), page.relative_to(ROOT).as_posix())


def all_blocks() -> list[Block]:
    return [block for page in pages() for block in blocks_of(page)]


def to_run(blocks: list[Block]) -> list[Block]:
    return [block for block in blocks if block.kind is None and block.language not in SHOWN]


def prose_of(text: str) -> str:
    return FENCED.sub("\0", text)
