"""What the headers of an ELF or PE file say, read without loading it.

Every start of the command reads them, so this file imports little.
"""

import os
import re
import struct
from contextlib import suppress
from io import BufferedReader

X86_64, X86, ARM64, ARM = "x86-64", "32-bit x86", "64-bit Arm", "32-bit Arm"
_ELF_MACHINES = {3: X86, 40: ARM, 62: X86_64, 183: ARM64}
_PE_MACHINES = {0x14C: X86, 0x1C4: ARM, 0x8664: X86_64, 0xAA64: ARM64}
_MAGIC = {b"\x7fELF": "Linux", b"MZ": "Windows", b"\xcf\xfa\xed\xfe": "macOS", b"\xca\xfe\xba\xbe": "macOS"}

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH, _DT_VERNEED = 1, 5, 15, 29, 0x6FFFFFFE
_PE_SIGNATURE = 0x4550
_MAX_ENTRIES = 4096


class Binary:
    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size
        self.system = ""  # empty if the file is no library at all
        self.machine = ""
        self.needed_size = 0
        self.imports: list[str] = []
        self.rpath: list[str] = []
        self.runpath: list[str] = []
        self.glibc: tuple[int, ...] = ()

    @property
    def truncated(self) -> bool:
        return self.size < self.needed_size


def read_binary(path: str) -> Binary:
    """Raises OSError only if the file cannot be read. Of damaged headers it gives what makes sense."""
    with open(path, "rb") as file:
        binary = Binary(path, os.fstat(file.fileno()).st_size)
        start = file.read(4)
        binary.system = next((system for magic, system in _MAGIC.items() if start.startswith(magic)), "")
        if len(start) < 4 and any(magic.startswith(start) for magic in _MAGIC):
            binary.needed_size = 64
        with suppress(_UnreadableError):
            if binary.system == "Linux":
                _read_elf(_Reader(file, binary), binary)
            elif binary.system == "Windows":
                _read_pe(_Reader(file, binary), binary)
    return binary


class _UnreadableError(Exception):
    pass


class _Reader:
    def __init__(self, file: BufferedReader, binary: Binary) -> None:
        self._file = file
        self._binary = binary
        self._segments: list[tuple[int, int, int]] = []
        self.order = "<"

    def require(self, end: int) -> None:
        self._binary.needed_size = max(self._binary.needed_size, end)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        size = struct.calcsize(self.order + layout)
        self.require(offset + size)
        if offset + size > self._binary.size:
            raise _UnreadableError
        self._file.seek(offset)
        return struct.unpack(self.order + layout, self._file.read(size))

    def add_segment(self, address: int, offset: int, size: int) -> None:
        if size:
            self._segments.append((address, offset, size))
            self.require(offset + size)

    def offset_of(self, address: int) -> int:
        for start, offset, size in self._segments:
            if start <= address < start + size:
                return offset + address - start
        raise _UnreadableError

    def string_at(self, address: int) -> str:
        self._file.seek(min(self.offset_of(address), self._binary.size))
        return self._file.read(4096).partition(b"\0")[0].decode(errors="replace")


def _read_elf(reader: _Reader, binary: Binary) -> None:
    width, order = reader.unpack("BB", 4)
    wide = width == 2
    reader.order = ">" if order == 2 else "<"
    header = reader.unpack("2xH4x8xQQ6xHHHH2x" if wide else "2xH4x4xII6xHHHH2x", 16)
    machine, segments_at, sections_at, segment_size, segments, section_size, sections = header
    binary.machine = _ELF_MACHINES.get(machine, f"ELF machine {machine}")
    reader.require(sections_at + sections * section_size)
    dynamic_at = 0
    for index in range(segments):
        layout = "I4xQQ8xQ" if wide else "III4xI"
        kind, offset, address, size = reader.unpack(layout, segments_at + index * segment_size)
        if kind == _PT_LOAD:
            reader.add_segment(address, offset, size)
        elif kind == _PT_DYNAMIC:
            dynamic_at = offset
    tags: dict[int, list[int]] = {}
    for index in range(_MAX_ENTRIES if dynamic_at else 0):
        tag, value = reader.unpack("QQ" if wide else "II", dynamic_at + index * (16 if wide else 8))
        if tag == 0:
            break
        tags.setdefault(tag, []).append(value)
    strings = tags.get(_DT_STRTAB, [0])[0]

    def texts(tag: int) -> list[str]:
        return [reader.string_at(strings + value) for value in tags.get(tag, ())]

    binary.imports = texts(_DT_NEEDED)
    binary.rpath = [folder for text in texts(_DT_RPATH) for folder in text.split(":")]
    binary.runpath = [folder for text in texts(_DT_RUNPATH) for folder in text.split(":")]
    for address in tags.get(_DT_VERNEED, ()):
        for name in _needed_versions(reader, reader.offset_of(address)):
            if match := re.fullmatch(r"GLIBC_([0-9]+(\.[0-9]+)+)", reader.string_at(strings + name)):
                binary.glibc = max(binary.glibc, tuple(map(int, match[1].split("."))))


def _needed_versions(reader: _Reader, library_at: int) -> list[int]:
    """Walks a chain of libraries, each with a chain of versions."""
    names: list[int] = []
    for _ in range(_MAX_ENTRIES):
        count, first, next_library = reader.unpack("2xH4xII", library_at)
        version_at = library_at + first
        for _ in range(min(count, _MAX_ENTRIES - len(names))):
            name, next_version = reader.unpack("8xII", version_at)
            names.append(name)
            version_at += next_version
        if not next_library:
            break
        library_at += next_library
    return names


def _read_pe(reader: _Reader, binary: Binary) -> None:
    (header_at,) = reader.unpack("I", 0x3C)
    signature, machine, sections, optional_size, kind = reader.unpack("IHH12xH2xH", header_at)
    if signature != _PE_SIGNATURE:
        binary.system = ""
        return
    binary.machine = _PE_MACHINES.get(machine, f"PE machine {machine:#x}")
    optional_at = header_at + 24
    for index in range(sections):
        address, size, offset = reader.unpack("12xIII16x", optional_at + optional_size + 40 * index)
        reader.add_segment(address, offset, size)
    (imports,) = reader.unpack("I", optional_at + (120 if kind == 0x20B else 104))
    for index in range(_MAX_ENTRIES if imports else 0):
        (name,) = reader.unpack("12xI4x", reader.offset_of(imports) + 20 * index)
        if not name:
            break
        binary.imports.append(reader.string_at(name))
