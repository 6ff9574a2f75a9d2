"""Libraries that are really broken, built for Linux or for Windows."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lodger import __version__

HANG_TIMEOUT_SECONDS = 4


@dataclass
class Workshop:
    compiler: str
    folder: Path
    good: Path  # a working library of Lodger

    @property
    def windows(self) -> bool:
        return self.good.suffix == ".dll"

    def path(self, name: str) -> Path:
        return self.folder / (f"{name}.dll" if self.windows else f"lib{name}.so")

    def build(self, name: str, code: str = "", needs: Path | None = None, *flags: str) -> Path:
        """A library that exports a function of its own name, which calls that of the library that it needs."""
        path = self.path(name)
        inner = needs.name.removeprefix("lib").partition(".")[0] if needs else ""
        code += (
            f"int {inner}(void); int {name}(void) {{ return {inner}(); }}" if needs else f"int {name}() {{ return 0; }}"
        )
        system = [] if self.windows else ["-fPIC", f"-Wl,-soname,{path.name},-rpath,$ORIGIN"]
        command = [self.compiler, "-shared", "-s", *system, *flags, "-o", path, *([needs] if needs else [])]
        subprocess.run([*command[:1], "-xc", "-", "-xnone", *command[1:]], input=code.encode(), check=True)
        return path

    def chain(self, code: str = "", *flags: str) -> Path:
        """Builds lodger, which needs middle, which needs inner, and gives the last."""
        inner = self.build("inner", code, None, *flags)
        self.build("lodger", needs=self.build("middle", needs=inner))
        return inner

    def at_start(self, statement: str) -> str:
        if self.windows:
            body = f"if (reason == 1) {{ {statement}; }} return 1;"
            return f"void Sleep(unsigned); int DllMain(void* self, unsigned reason, void* unused) {{ {body} }}"
        return f"#include <unistd.h>\n__attribute__((constructor)) static void start(void) {{ {statement}; }}"

    def for_32_bits(self, name: str) -> Path:
        # The 64-bit MinGW links 32-bit DLLs, but has no script for them.
        (script := self.folder / "32.ld").write_text(
            "SECTIONS { .text 0x10001000 : { *(.text) } .edata ALIGN(0x1000) : { *(.edata) } /DISCARD/ : { *(*) } }"
        )
        linking = [f"-Wl,-mi386pe,-e,0,--image-base,0x10000000,-T,{script}"] if self.windows else []
        return self.build(name, "", None, "-m32", "-nostdlib", *linking)

    def with_version(self, version: str) -> Path:
        return self.build("lodger", f'const char* lodger_version(void) {{ return "{version}"; }}')


def cut(source: Path, target: Path) -> Path:
    data = source.read_bytes()
    target.write_bytes(data[: len(data) // 2])
    return target


# Each of these breaks the library "lodger", and gives the file at fault and words that the diagnosis must have.


def missing_library(shop):
    return shop.path("lodger"), "is missing", "LODGER_LIBRARY"


def missing_dependency(shop):
    (inner := shop.chain()).unlink()
    return inner, "is missing", f"{shop.path('middle').name} needs it"


def wrong_architecture(shop):
    return shop.for_32_bits("lodger"), "built for 32-bit x86, but this Python is built for x86-64"


def dependency_of_wrong_architecture(shop):
    shop.chain()
    return shop.for_32_bits("inner"), "wrong architecture", f"{shop.path('middle').name} needs it"


def truncated_library(shop):
    return cut(shop.good, shop.path("lodger")), "is truncated", f"{shop.good.stat().st_size // 2:,} bytes"


def truncated_dependency(shop):
    return cut(inner := shop.chain(), inner), "is truncated"


def not_a_library(shop):
    shop.path("lodger").write_text("version https://git-lfs.github.com/spec/v1\n" * 3)
    return shop.path("lodger"), "is not a library"


def failing_initialiser(shop):
    if shop.windows:
        return shop.chain(shop.at_start("return 0")), "fails to initialise", "WinError 1114"
    return shop.chain(shop.at_start('write(2, "no driver", 9); _exit(0)')), "fails to initialise", "no driver"


def crashing_initialiser(shop):
    return shop.chain(shop.at_start("*(volatile int*)0 = 1")), "fails to initialise", "" if shop.windows else "SIGSEGV"


def hanging_initialiser(shop):
    return shop.chain(shop.at_start("for (;;) Sleep(1000)" if shop.windows else "for (;;) pause()")), "hung"


def own_initialiser_fails(shop):
    code = shop.at_start("return 0" if shop.windows else "__builtin_trap()")
    return shop.build("lodger", code, shop.build("inner")), "fails to initialise"


def other_version(shop):
    return shop.with_version("0.0.9"), f"version 0.0.9, but the Python package is version {__version__}"


def missing_functions(shop):
    return shop.with_version(__version__), "lacks functions", "lodger_generate"


def another_library(shop):
    return shop.build("lodger"), "is not Lodger's library"


CASES = [
    missing_library,
    missing_dependency,
    wrong_architecture,
    dependency_of_wrong_architecture,
    truncated_library,
    truncated_dependency,
    not_a_library,
    failing_initialiser,
    crashing_initialiser,
    hanging_initialiser,
    own_initialiser_fails,
    other_version,
    missing_functions,
    another_library,
]


def timeout_for(case) -> list[int]:
    return [HANG_TIMEOUT_SECONDS] if case is hanging_initialiser else []


def check_diagnosis(output: bytes | str, file: Path, *words: str) -> None:
    """`output` is that of programs/diagnose.py."""
    result = json.loads(output)
    report = result["report"]
    assert not report["ok"] and not report["library"]["loads"] and {"build", "cpu", "devices"} <= report.keys()
    assert result["problems"] == report["problems"]
    (problem,) = report["problems"]
    assert problem["file"].replace("\\", "/").rpartition("/")[2] == file.name, problem
    assert file.name in problem["what"] and problem["fix"]
    assert all(problem[key] in result["message"] for key in ("what", "why", "fix"))
    assert all(word in result["message"] for word in words), result["message"]
