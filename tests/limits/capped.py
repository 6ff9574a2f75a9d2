"""Runs the product under a cap on its memory, and times it by CPU seconds, which a busy machine hardly changes."""

import json
import os
import resource
import struct
from dataclasses import dataclass, replace
from pathlib import Path

MIB = 1 << 20
MOST_SECONDS = 1
# The cap is on data, not on address space: mapped files and the reserves of malloc's arenas are no use of memory.
CAP_KIB = 2 * 10**9 // 1024


def capped(command, folder, program=None):
    """`command`, or another program in its surroundings, behind a script that sets the cap."""
    script = folder / "capped.sh"
    script.write_text(f'#!/bin/sh\nulimit -d {CAP_KIB} && ulimit -t 30 && exec "{program or command.program}" "$@"\n')
    script.chmod(0o755)
    return replace(command, program=script)


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def quickly(work, clock=children_seconds):
    """The result of `work`. It gets three tries, since a neighbour on the same core can slow one down."""
    times = []
    while len(times) < 3:
        start = clock()
        result = work()
        times.append(clock() - start)
        if times[-1] < MOST_SECONDS:
            return result
    raise AssertionError(f"It took {times} CPU seconds to give {result!r:.300}")


@dataclass(frozen=True)
class Hollow:
    """A sparse file: `start`, and then `zeros` bytes that take no room."""

    zeros: int
    start: bytes = b""


def write(path, contents):
    """A function gives the contents, a dict is merged into the JSON that is there, and None removes the file."""
    if contents is None:
        return path.unlink()
    if callable(contents):
        contents = contents()
    if isinstance(contents, dict):
        contents = json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | contents).encode()
    if isinstance(contents, bytes):
        contents = Hollow(0, contents)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(file.write(contents.start) + contents.zeros)
    return path


U32, STRING, ARRAY = 4, 8, 9


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_start(keys=1, tensors=0):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def gguf_key(name, value):
    """A tuple is only the start of an array: the type of its values, and their number."""
    if isinstance(value, tuple):
        return gguf_text(name) + struct.pack("<IIQ", ARRAY, *value)
    if isinstance(value, str):
        return gguf_text(name) + struct.pack("<I", STRING) + gguf_text(value)
    return gguf_text(name) + struct.pack("<II", U32, value)
