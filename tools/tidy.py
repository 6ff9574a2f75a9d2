"""Runs clang-tidy over C++ sources, in the units that a build compiles them in, which is several times quicker.

Usage: python -m tools.tidy BUILD_FOLDER SOURCE...
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers"]

# Sources that only another system's build compiles. Clang finds the headers of Debian's cross compilers.
FOREIGN = {
    r"src/platform/windows/.*": ["--target=x86_64-w64-mingw32", "-Isrc"],
    r"apps/os/windows/.*": ["--target=x86_64-w64-mingw32", "-Iapps"],
    r"tests/windows/.*": ["--target=x86_64-w64-mingw32", "-Iinclude", "-Isrc"],
    r".*/isa/neon\.cpp": ["--target=aarch64-linux-gnu", "-Isrc"],
    r".*/isa/dotprod\.cpp": ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod", "-Isrc"],
    r".*/isa/i8mm\.cpp": ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod+i8mm", "-Isrc"],
}


def sources_of(unit: Path) -> list[Path]:
    """The files that one of CMake's unity files includes. Any other file stands for itself."""
    if unit.parent.name != "Unity":
        return [unit.resolve()]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.*)"', unit.read_text("utf-8"), re.MULTILINE)]


def arguments_for(build: Path, sources: set[Path]) -> Iterator[list[str]]:
    """Gives clang-tidy's arguments for one unit after another, until they have covered every source."""
    left = set(sources)
    for entry in json.loads((build / "compile_commands.json").read_text("utf-8")):
        if covered := left.intersection(sources_of(Path(entry["file"]))):
            left -= covered
            yield ["-p", str(build), entry["file"]]

    groups = defaultdict(list)
    for source in sorted(left):
        name = source.relative_to(ROOT).as_posix()
        if pattern := next((pattern for pattern in FOREIGN if re.fullmatch(pattern, name)), None):
            groups[pattern].append(source)
        else:
            yield [name, "--", *FLAGS, "-Iinclude", "-Isrc", "-Itests"]
    for index, (pattern, members) in enumerate(groups.items()):
        unit = build / f"tidy_{index}.cpp"
        unit.write_text("".join(f'#include "{member}"\n' for member in members), "utf-8")
        yield [str(unit), "--", *FLAGS, *FOREIGN[pattern]]


def passes(arguments: list[str]) -> bool:
    command = [str(Path(sys.executable).with_name("clang-tidy")), "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    done = subprocess.run([*command, *arguments], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(done.stdout, flush=True)
    return done.returncode == 0


def main() -> int:
    build, *sources = (Path(word).resolve() for word in sys.argv[1:])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, arguments_for(build, set(sources))))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
