"""An installed Lodger, moved to another folder, serves the command and its consumers. So does the source tree."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.binaries import cmake_cache

EXAMPLE = ROOT / "examples" / "chat.c"
CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(Consumer C)
find_package(Lodger 0.1 REQUIRED)
add_executable(example "${EXAMPLE}")
target_link_libraries(example PRIVATE Lodger::lodger)
"""
PARENT = """
cmake_minimum_required(VERSION 3.22)
project(Parent CXX)
include(FetchContent)
FetchContent_Declare(lodger SOURCE_DIR "${SOURCE}" BINARY_DIR "${BINARY}")
set(CMAKE_CXX_COMPILER_LAUNCHER ${LAUNCHER})
FetchContent_MakeAvailable(lodger)
unset(CMAKE_CXX_COMPILER_LAUNCHER)
add_executable(example "${SOURCE}/examples/chat.cpp")
target_link_libraries(example PRIVATE Lodger::lodger)
target_compile_features(example PRIVATE cxx_std_17)
"""


def output_of(*command, timeout=120, **environment):
    return subprocess.check_output(
        command, env=os.environ | environment, stdin=subprocess.DEVNULL, text=True, timeout=timeout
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


@pytest.mark.slow
def test_a_project_with_no_build_type_builds_lodger_as_a_part_of_itself(lodger_build, tool, smollm, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PARENT)
    build, cache = tmp_path / "build", cmake_cache(lodger_build)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as binary:
        shared = ["CMAKE_CXX_COMPILER", "LODGER_WARNINGS_AS_ERRORS", "LODGER_KERNEL_CACHE", "LODGER_CUDA_ROOT"]
        settings = {name: cache[name] for name in [*shared, "LODGER_CUDA_TARGETS"]}
        settings |= {"SOURCE": ROOT, "BINARY": binary, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
        # Seen from a folder beside the native build, every object is in the cache.
        if ccache := shutil.which("ccache"):
            launcher = ["env", "-C", binary, f"CCACHE_BASEDIR={ROOT}", "CCACHE_NOHASHDIR=1", ccache]
            settings["LAUNCHER"] = ";".join(launcher)
        options = [f"-D{name}={value}" for name, value in settings.items()]
        output_of(
            tool("cmake"), "-S", tmp_path, "-B", build, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}", *options
        )
        output_of(tool("cmake"), "--build", build, "--parallel", "2", timeout=3000)
        assert_answers(build / "example", smollm)
        assert not Path(binary, "bin").exists()

    flags = {
        entry["file"]: entry["command"].split() for entry in json.loads((build / "compile_commands.json").read_text())
    }
    assert not {"-O2", "-Wall", "-DNDEBUG"} & set(flags.pop(str(EXAMPLE.with_suffix(".cpp"))))
    assert all("-O2" in words for words in flags.values())
