"""Writes the inputs that the fuzzers start from, in the form that bundle.h describes.

Usage: python -m tests.fuzz.seeds LODGER FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.fuzz.model_seeds import model_seeds
from tests.fuzz.text_seeds import text_seeds


def _bytes_of(part):
    if isinstance(part, dict | list):
        part = json.dumps(part, ensure_ascii=False, separators=(",", ":"))
    return part.encode() if isinstance(part, str) else part


def write_seeds(lodger, folder):
    """Into FOLDER/TARGET/. The command `lodger` converts folders to GGUF."""
    with tempfile.TemporaryDirectory() as scratch:
        for target, name, parts in [*model_seeds(lodger, Path(scratch)), *text_seeds()]:
            (folder / target).mkdir(parents=True, exist_ok=True)
            bundle = b"".join(f"\n==> {key} <==\n".encode() + _bytes_of(part) for key, part in parts.items())
            (folder / target / name).write_bytes(bundle)


if __name__ == "__main__":
    write_seeds(*map(Path, sys.argv[1:]))
