"""The real vocabularies and chat templates in llama.cpp's source, for the slow suite."""

import struct
from pathlib import Path
from typing import Any

from bench import workspace

_STRING, _ARRAY = 8, 9
_FORMATS = "BbHhIif?..Qqd"  # by GGUF's number for the type


def peer_models() -> Path:
    return workspace.Workspace(workspace.default_folder()).peer_source() / "models"


def read_metadata(path: Path) -> dict[str, Any]:
    """The keys of a GGUF file. The gguf package takes a hundred times as long over a large vocabulary."""
    with path.open("rb") as file:

        def numbers(layout: str) -> Any:
            return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))

        def value(kind: int) -> Any:
            if kind == _STRING:
                return file.read(int.from_bytes(file.read(8), "little")).decode()
            if kind != _ARRAY:
                return numbers(_FORMATS[kind])[0]
            kind, count = numbers("IQ")
            return [value(kind) for _ in range(count)] if kind == _STRING else numbers(f"{count}{_FORMATS[kind]}")

        return {value(_STRING): value(*numbers("I")) for _ in range(numbers("4sIQQ")[-1])}
