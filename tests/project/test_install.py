"""An installed Lodger, moved to another folder, serves the command and both kinds of consumer."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "chat.c"
CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(Consumer C)
find_package(Lodger 0.1 REQUIRED)
add_executable(example "${EXAMPLE}")
target_link_libraries(example PRIVATE Lodger::lodger)
"""


def output_of(*command, **environment):
    return subprocess.check_output(
        command, env=os.environ | environment, stdin=subprocess.DEVNULL, text=True, timeout=120
    )


def assert_answers(program, smollm, **environment):
    request = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
    assert "Paris" in output_of(program, smollm, json.dumps(request), **environment)


@pytest.fixture(scope="module")
def prefix(lodger_build, tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of(tool("cmake"), "--install", lodger_build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_installed_command_uses_the_installed_library(prefix, tool):
    assert "lodger" in output_of(prefix / "bin" / "lodger", "--version").lower()
    (line,) = [line for line in output_of(tool("ldd"), prefix / "bin" / "lodger").splitlines() if "liblodger" in line]
    assert str(prefix) in line


def test_find_package_builds_the_c_example(prefix, tool, smollm, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    build = tmp_path / "build"
    output_of(tool("cmake"), "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLE={EXAMPLE}")
    output_of(tool("cmake"), "--build", build)
    assert_answers(build / "example", smollm)


def test_pkg_config_builds_the_c_example(prefix, tool, smollm, tmp_path):
    (description,) = prefix.rglob("lodger.pc")
    flags = output_of(tool("pkg-config"), "--cflags", "--libs", "lodger", PKG_CONFIG_PATH=str(description.parent))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of(tool("cc"), *strict, EXAMPLE, *shlex.split(flags), "-o", tmp_path / "example")
    assert_answers(tmp_path / "example", smollm, LD_LIBRARY_PATH=str(description.parent.parent))
