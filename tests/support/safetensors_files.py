"""Safetensors as float32 arrays. The safetensors package cannot give BF16 to NumPy, which lacks the type."""

import json
import struct
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float32]]


def encode(values: NDArray[np.float32], dtype: str) -> NDArray[np.generic]:
    """BF16 is cut rather than rounded, so values that are already BF16 are kept exactly."""
    if dtype == "BF16":
        return (values.view(np.uint32) >> 16).astype(np.uint16)
    return values.astype({"F16": np.float16, "F32": np.float32}[dtype])


def decode(data: bytes, dtype: str) -> NDArray[np.float32]:
    if dtype == "BF16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, {"F16": np.float16, "F32": np.float32}[dtype]).astype(np.float32)


def write(path: Path, tensors: Tensors, dtype: str) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for name, values in tensors.items():
        start = len(body)
        body += encode(values, dtype).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(body)]}
    path.write_bytes(_framed(header) + body)


def write_hollow(path: Path, shapes: Mapping[str, Sequence[int]]) -> None:
    """BF16 zeros in a sparse file, which takes no room however large the model."""
    header: dict[str, object] = {}
    end = 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * prod(shape)]}
    with path.open("wb") as file:
        file.truncate(file.write(_framed(header)) + end)


def _framed(header: dict[str, object]) -> bytes:
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    return {name: entry for name, entry in header.items() if name != "__metadata__"}


def read(path: Path) -> Tensors:
    data = path.read_bytes()
    body = 8 + struct.unpack_from("<Q", data)[0]
    tensors = {}
    for name, entry in read_header(path).items():
        start, end = entry["data_offsets"]
        tensors[name] = decode(data[body + start : body + end], entry["dtype"]).reshape(entry["shape"])
    return tensors
