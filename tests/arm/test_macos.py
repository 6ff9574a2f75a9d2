"""The code that differs between systems compiles for macOS. Nothing is linked or run."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("folder", ["src/platform", "apps/os"])
def test_the_system_layer_compiles(tmp_path, folder):
    sources = sorted([*(ROOT / folder).glob("*.cpp"), *(ROOT / folder / "posix").glob("*.cpp")])
    assert len(sources) > 1
    unit = tmp_path / "unit.cpp"
    unit.write_text("".join(f'#include "{source}"\n' for source in sources))
    compiler = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos", "-g0", "-fno-sanitize=undefined"]
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-nullability-completeness"]
    includes = [f"-I{ROOT / folder}/..", f"-I{ROOT}/include"]
    subprocess.run([*compiler, "-std=c++20", *warnings, *includes, "-c", unit, "-o", tmp_path / "unit.o"], check=True)
