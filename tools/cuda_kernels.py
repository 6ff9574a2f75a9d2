"""Compiles one CUDA kernel for each target, with NVRTC and no GPU. The build runs this, with any Python from 3.9 on.

Results are kept under a hash of all that went into them, so every preset, and every later build, finds them again.
"""

from __future__ import annotations

import argparse
import ctypes
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"
OWN = "backend/cuda/kernels"
PORTABLE = "backend/gpu/kernels"
PTX_CAPABILITY = 80
# Exact division and roots would each call a subroutine, for a last bit that a GPU does not promise.
OPTIONS = ["--std=c++17", "--prec-div=false", "--prec-sqrt=false"]
OPTIONS += ["--minimal", "--no-cache"]  # its own cache would start the driver, and give no log
INCLUDE = re.compile(r'^\s*#\s*(?:include|define LODGER_FILE)\s*"([^"]+)"', re.MULTILINE)


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Kernel:
    name: str
    file: str
    arguments: str
    variant: str

    def unit(self, capability: int) -> str:
        """A file of CUDA's own takes the place of the portable one with its name."""
        folder = OWN if (SOURCES / OWN / f"{self.file}.h").exists() else PORTABLE
        return (
            f'#include "{OWN}/ptx.h"\n#include "{OWN}/prelude.h"\n#define LODGER_SM {capability}\n'
            f'#define LODGER_NAME {self.name}\n#define LODGER_FILE "{folder}/{self.file}.h"\n'
            f"#define LODGER_ARGUMENTS {self.arguments}\n#define LODGER_VARIANT {self.variant}\n"
            f'#include "{OWN}/entry.h"\n'
        )


def listed_kernels() -> dict[str, Kernel]:
    text = (SOURCES / PORTABLE / "list.h").read_text(encoding="utf-8")
    lines = re.findall(r"^LODGER_KERNEL\((\w+), (\w+), (\w+), (\w+)\)", text, re.MULTILINE)
    return {line[0]: Kernel(*line) for line in lines}


def headers_of(text: str, found: dict[str, str]) -> dict[str, str]:
    """Adds all that a text includes, by the names that it uses. NVRTC gets these, and reads no file itself."""
    for name in INCLUDE.findall(text):
        if name not in found:
            path = next((path for path in (SOURCES / name, SOURCES / PORTABLE / name) if path.exists()), None)
            if path is None:
                raise CompileError(f"There is no {name} to include.")
            found[name] = path.read_text(encoding="utf-8")
            headers_of(found[name], found)
    return found


def strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


class Nvrtc:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def library(self) -> ctypes.CDLL:
        # It opens this second library by name, and would not look in its own folder.
        for builtins in self.path.parent.glob("*nvrtc-builtins*12*9*"):
            if "alt" not in builtins.name and builtins.suffix != ".a":
                ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(self.path))

    def version(self) -> str:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        return f"{major.value}.{minor.value}"

    def compile(self, unit: str, headers: dict[str, str], options: list[str]) -> dict[str, bytes]:
        """The cubin, the PTX that it was made from, and the log, by their suffixes."""
        program = ctypes.c_void_p()
        texts, names = strings(list(headers.values())), strings(list(headers))
        status = self.library.nvrtcCreateProgram(
            ctypes.byref(program), unit.encode(), b"kernel.cu", len(headers), texts, names
        )
        if status:
            raise CompileError(f"NVRTC cannot make a program (error {status}).")

        def result(what: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(self.library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
            content = ctypes.create_string_buffer(size.value)
            if getattr(self.library, f"nvrtcGet{what}")(program, content):
                raise CompileError(f"NVRTC gives no {what}.")
            return content.raw

        try:
            status = self.library.nvrtcCompileProgram(program, len(options), strings(options))
            log = result("ProgramLog").rstrip(b"\0")
            if status:
                raise CompileError(log.decode(errors="replace") or f"NVRTC failed with error {status}.")
            return {".log": log, ".ptx": result("PTX"), ".image": result("CUBIN")}
        finally:
            self.library.nvrtcDestroyProgram(ctypes.byref(program))


def require_no_local_memory(log: str) -> None:
    """A spill, or an array that cannot stay in registers, is as slow as the weights' own memory."""
    reports = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log)
    if not reports:
        raise CompileError(f"The assembler does not say whether it spills:\n{log}")
    if any(int(count) for report in reports for count in report):
        raise CompileError(f"It spills registers, or uses local memory:\n{log}")


def write(path: Path, content: bytes) -> None:
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    part.write_bytes(content)
    part.replace(path)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Of builds that run side by side, one compiles and the others wait. On Windows each does the work."""
    with path.open("a") as file:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def image_of(nvrtc: Nvrtc, kernel: Kernel, target: str, cache: Path) -> tuple[bytes, str]:
    """The image for a target such as "75" or "ptx", and the compiler's log."""
    capability = PTX_CAPABILITY if target == "ptx" else int(target)
    options = [*OPTIONS, f"--gpu-architecture=sm_{capability}", "--ptxas-options=-v"]
    unit = kernel.unit(capability)
    headers = headers_of(unit, {})
    key = hashlib.sha256(repr((nvrtc.path.stat().st_size, options, unit, headers)).encode()).hexdigest()[:24]
    image = cache / f"{kernel.name}-{capability}-{key}.{'ptx' if target == 'ptx' else 'image'}"
    log = image.with_suffix(".log")
    with locked(cache / f"{kernel.name}-{capability}.lock"):
        if not (image.exists() and log.exists()):
            for suffix, content in nvrtc.compile(unit, headers, options).items():
                write(image.with_suffix(suffix), content)
    return image.read_bytes(), log.read_text(encoding="utf-8", errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvrtc", type=Path, required=True, help="the library")
    parser.add_argument("--kernel", help="a name from list.h; without one, print NVRTC's version")
    parser.add_argument("--targets", nargs="+", default=[], help="capabilities such as 75, or ptx")
    parser.add_argument("--cache", type=Path, default=Path())
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for KERNEL-TARGET.image and .log")
    options = parser.parse_args()
    nvrtc = Nvrtc(options.nvrtc)
    if options.kernel is None:
        print(nvrtc.version())
        return

    kernel = listed_kernels()[options.kernel]
    for folder in (options.cache, options.output):
        folder.mkdir(parents=True, exist_ok=True)
    for target in options.targets:
        try:
            image, log = image_of(nvrtc, kernel, target, options.cache)
            require_no_local_memory(log)
        except CompileError as error:
            sys.exit(f"The CUDA kernel {kernel.name} fails for the target {target}. {error}")
        write(options.output / f"{kernel.name}-{target}.log", log.encode())
        write(options.output / f"{kernel.name}-{target}.image", image)


if __name__ == "__main__":
    main()
