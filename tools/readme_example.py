"""Runs the README's Python example with the installed package, on a smaller model and with short replies."""

import ast
import re
import sys
from pathlib import Path

README = Path(__file__).resolve().parent.parent / "README.md"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 24


def shortened(source: str) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr == "Model":
                node.args[0] = ast.Constant(MODEL)
            elif node.func.attr in ("chat", "stream", "complete"):
                node.keywords = [keyword for keyword in node.keywords if keyword.arg != "max_tokens"]
                node.keywords.append(ast.keyword("max_tokens", ast.Constant(MAX_TOKENS)))
    return ast.fix_missing_locations(tree)


def main() -> None:
    block = re.search(r"^```python\n(.*?)^```", README.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    if block is None:
        sys.exit(f"{README} has no Python example.")
    exec(compile(shortened(block[1]), "the README's example", "exec"), {"__name__": "__main__"})


if __name__ == "__main__":
    main()
