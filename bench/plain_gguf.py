"""Writes a random Llama in BF16 or Q4_K_M with the standard library alone, as fast as the disk takes it.

Matrices repeat a few megabytes of random blocks. A device stores each copy, so its speed is that of real weights.
"""

import math
import random
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.shapes import Shape, tensor_kind

ALIGNMENT = 32
PERIOD_BYTES = 1 << 22
_UINT32, _INT32, _FLOAT32, _STRING, _ARRAY = 4, 5, 6, 8, 9


class Kind(NamedTuple):
    number: int
    block_weights: int
    block_bytes: int
    halves: tuple[tuple[int, float], ...] = ()  # by offset: the scales that give a mean of 0 and a spread of 0.02


KINDS = {
    "F32": Kind(0, 1, 4),
    "BF16": Kind(30, 1, 2),
    "Q4_K": Kind(12, 256, 144, ((0, 7.75e-5), (2, 7.5 * 7.75e-5))),
    "Q6_K": Kind(14, 256, 210, ((208, 1.46e-5),)),
}


class Entry(NamedTuple):
    name: str
    sizes: tuple[int, ...]
    kind: str

    @property
    def size(self) -> int:
        return math.prod(self.sizes) // KINDS[self.kind].block_weights * KINDS[self.kind].block_bytes


def entries(shape: Shape, quant: str) -> Iterator[Entry]:
    """The shape's rows have to divide by 256."""
    groups = [("", 0, shape.ends()), *((f"blk.{index}.", index, shape.layer(index)) for index in range(shape.layers))]
    for prefix, layer, tensors in groups:
        for name, sizes in tensors.items():
            kind = tensor_kind(shape, quant, name, layer, sizes[-1]) if len(sizes) > 1 else "F32"
            yield Entry(prefix + name, sizes, kind)


def _period(name: str) -> bytes:
    if name == "F32":
        return struct.pack("<f", 1) * (PERIOD_BYTES // 4)
    kind = KINDS[name]
    blocks = PERIOD_BYTES // kind.block_bytes | 1
    data = bytearray(random.Random(name).randbytes(blocks * kind.block_bytes))
    if name == "BF16":  # of either sign, from 2^-7 to 2^-5
        data[1::2] = data[1::2].translate(bytes(byte & 0x80 | 0x3C for byte in range(256)))
    for offset, value in kind.halves:
        for index, byte in enumerate(struct.pack("<e", value)):
            data[offset + index :: kind.block_bytes] = bytes([byte]) * blocks
    return bytes(data)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _value(value: object, integer: int = _UINT32) -> tuple[int, bytes]:
    if isinstance(value, list):
        items = [_value(item, _INT32) for item in value]
        return _ARRAY, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return _STRING, _text(value)
    return (_FLOAT32, struct.pack("<f", value)) if isinstance(value, float) else (integer, struct.pack("<i", value))


def _keys(shape: Shape) -> dict[str, object]:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = shape.vocabulary - len(tokens)
    return {
        "general.architecture": shape.architecture,
        **{f"{shape.architecture}.{key}": value for key, value in shape.metadata().items()},
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens + [f"w{index}" for index in range(words)],
        "tokenizer.ggml.scores": [0.0] * shape.vocabulary,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * words,  # unknown, control, byte and normal
    }


def write(shape: Shape, quant: str, path: Path) -> None:
    tensors, keys = list(entries(shape, quant)), _keys(shape)
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(keys))
    for key, value in keys.items():
        value_type, data = _value(value)
        header += _text(key) + struct.pack("<I", value_type) + data
    offset = 0
    for entry in tensors:
        layout = f"<I{len(entry.sizes)}QIQ"
        header += _text(entry.name)
        header += struct.pack(layout, len(entry.sizes), *reversed(entry.sizes), KINDS[entry.kind].number, offset)
        offset += entry.size + -entry.size % ALIGNMENT

    periods = {kind: memoryview(_period(kind)) for kind in {entry.kind for entry in tensors}}
    starts = random.Random(0)
    with path.open("wb") as file:
        file.write(header)
        for entry in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            period, block = periods[entry.kind], KINDS[entry.kind].block_bytes
            start, left = starts.randrange(len(period) // block) * block, entry.size
            while left:
                left -= file.write(period[start : start + left])
                start = 0
        file.write(bytes(-file.tell() % ALIGNMENT))
