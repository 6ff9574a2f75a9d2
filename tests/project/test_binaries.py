"""What the compiler and the linker made of the library: it is safe to load anywhere, and its numbers are its own."""

import json
import platform
import re
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.tidy import sources_of

ROOT = Path(__file__).resolve().parents[2]
NUMERIC_MODULES = {"base", "quant", "graph", "models", "plan", "backend", "runtime"}
INEXACT_LIBM = re.compile(r"(exp(2|10|m1)?|log(2|10|1p)?|pow|a?(sin|cos|tan)h?|sincos|atan2|erfc?|cbrt|hypot|fma)[fl]?")

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 instructions")


@dataclass
class Object:
    source: Path  # within src/; of a unit, the first
    path: Path
    baseline: bool
    symbols: dict[str, str]  # mangled name: nm's letter

    def named(self, letters):
        return {name for name, letter in self.symbols.items() if letter in letters}


@pytest.fixture(scope="module")
def binutils(tool):
    return lambda name, *arguments: subprocess.check_output([tool(name), *arguments], text=True)


@pytest.fixture(scope="module")
def objects(lodger_build, lodger_lib, binutils):
    """The object files that go into the library."""
    found = []
    for entry in json.loads((lodger_build / "compile_commands.json").read_text()):
        command, source = shlex.split(entry["command"]), sources_of(Path(entry["file"]))[0]
        path = Path(entry["directory"]) / command[command.index("-o") + 1]
        if source.is_relative_to(ROOT / "src") and "emulated" not in str(path.relative_to(lodger_build)):
            symbols = dict(line.split()[:2] for line in binutils("nm", "--portability", path).splitlines())
            baseline = not any(flag.startswith(("-mavx", "-mfma", "-mf16c")) for flag in command)
            found.append(Object(source.relative_to(ROOT / "src"), path, baseline, symbols))
    assert {entry.source.parts[0] for entry in found} >= NUMERIC_MODULES
    return found


@pytest.fixture(scope="module")
def vector_functions(objects, binutils):
    """For each object, the functions that hold a VEX or EVEX instruction."""
    found = {}
    for entry in objects:
        parts = re.split(r"^\w+ <(.*)>:$", binutils("objdump", "-d", "--no-show-raw-insn", entry.path), flags=re.M)
        bodies = zip(parts[1::2], parts[2::2], strict=True)
        found[entry.path] = {name for name, body in bodies if re.search(r":\t(\{vex\} )?v[a-z]", body)}
    return found


def test_the_library_needs_only_the_c_library(lodger_lib, binutils):
    dynamic = binutils("objdump", "--private-headers", lodger_lib)
    needed = set(re.findall(r"NEEDED +([a-z+_]+)", dynamic))
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "ld"}


def test_loading_or_unloading_the_library_runs_none_of_our_code(objects, binutils):
    hooks = {"__cxa_atexit", "__cxa_thread_atexit", "__cxa_guard_acquire", "atexit"}
    sections = re.compile(r"\s\.(init_array|fini_array|ctors|dtors)")
    wrong = [
        str(entry.source)
        for entry in objects
        if entry.named("U") & hooks or sections.search(binutils("objdump", "--section-headers", entry.path))
    ]
    assert wrong == []


def test_our_code_keeps_nothing_for_each_thread(objects, binutils):
    """The one byte of platform/thread_storage.h is never read or written."""
    definition = re.compile(r"^ *\d+: \w+ +\w+ TLS +\w+ +\w+ +\d+ (\D+)", re.M)
    tables = "".join(binutils("readelf", "--syms", "--wide", entry.path) for entry in objects)
    assert definition.findall(tables) == (["lodger_thread_anchor"] if platform.machine() == "x86_64" else [])


def test_numeric_code_calls_no_inexact_function_of_libm(objects):
    numeric = [entry for entry in objects if entry.source.parts[0] in NUMERIC_MODULES]
    calls = [(str(entry.source), name) for entry in numeric for name in entry.named("U")]
    assert [(source, name) for source, name in calls if INEXACT_LIBM.fullmatch(name)] == []


@x86_only
def test_only_instruction_set_files_hold_avx_instructions(objects, vector_functions):
    holding = {str(entry.source) for entry in objects if vector_functions[entry.path]}
    assert holding
    assert holding == {str(entry.source) for entry in objects if not entry.baseline}


@x86_only
def test_instruction_set_files_share_no_inline_function(objects, vector_functions):
    """The linker keeps one copy of an inline function, and a CPU without AVX may be given the AVX copy."""
    copies = Counter(name for entry in objects for name in entry.named("W"))
    wrong = [
        f"{entry.source}: {name}"
        for entry in objects
        for name in entry.named("W") & vector_functions[entry.path]
        if copies[name] > 1 or not re.search("avx|vnni", name, re.IGNORECASE)
    ]
    assert wrong == []
