"""How the CUDA back end is built: cmake/Cuda.cmake, tools/cuda_kernels.py and the checks against cuda.h."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.support.binaries import cmake_cache, cuda_images
from tools.cuda_kernels import listed_kernels

ROOT = Path(__file__).resolve().parents[2]
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(Probe NONE)
set(PROJECT_SOURCE_DIR "{ROOT}")
set(lodger_downloads ${{PROJECT_BINARY_DIR}}/_deps)
set(lodger_kernel_cache ${{PROJECT_BINARY_DIR}}/kernels)
include("{ROOT}/cmake/Cuda.cmake")
"""
ARRAY_IN_MEMORY = """
FUNCTION void Main() {
  float values[64];
  NO_UNROLL for (uint i = 0u; i < 64u; ++i) values[i] = arena[i];
  arena[0] = values[batch[0]];
}
"""


@pytest.fixture(scope="module")
def settings(lodger_build):
    cache = cmake_cache(lodger_build)
    if "LODGER_NVRTC" not in cache:
        unavailable("the build has no CUDA back end")
    return cache


@pytest.fixture
def images(lodger_build, settings):
    return lodger_build / "src/backend/cuda/images"


def test_the_library_has_each_kernel_for_each_target(lodger_lib, settings):
    wanted = itertools.product(settings["LODGER_CUDA_TARGETS"].split(";"), listed_kernels())
    assert sorted(cuda_images(lodger_lib.read_bytes())) == sorted(wanted)


def test_bash_leaves_the_list_of_targets_whole(lodger_build, settings, tool):
    """It runs the build's commands on Fedora and Arch, and expands braces even as sh."""
    entries = json.loads((lodger_build / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if "LODGER_CUDA_TARGET_LIST" in entry["command"])
    words = subprocess.check_output([tool("bash"), "--posix", "-c", f"printf '%s\\n' {command}"], text=True)
    assert words.splitlines() == shlex.split(command)


def test_every_access_names_its_kind_of_memory(images, settings):
    """A generic access is slower, and shows that a kernel's structure was not optimised away."""
    if "ptx" not in settings["LODGER_CUDA_TARGETS"]:
        unavailable("LODGER_CUDA_TARGETS has no ptx")
    for name in listed_kernels():
        spaces = set(re.findall(r"\s(?:ld|st)\.(?:volatile\.)?(\w+)", (images / f"{name}-ptx.image").read_text()))
        assert {"param", "global"} <= spaces <= {"param", "global", "shared"}, name


def test_a_kernel_is_compiled_once_until_it_changes_and_may_not_use_local_memory(settings, tmp_path):
    for folder in ("src/backend/cuda/kernels", "src/backend/gpu/kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "tools").mkdir()
    command = [sys.executable, shutil.copy(ROOT / "tools/cuda_kernels.py", tmp_path / "tools")]
    command += ["--nvrtc", settings["LODGER_NVRTC"], "--kernel", "Adapt", "--targets", "75", "--cache", "cache"]

    def build():
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.stderr if done.returncode else {path.stat().st_ino for path in tmp_path.glob("cache/*.image")}

    first = build()
    assert cuda_images((tmp_path / "Adapt-75.image").read_bytes()) == [("75", "Adapt")]
    (tmp_path / "src/backend/gpu/kernels/norm.h").write_text("not its file")
    assert build() == first
    (tmp_path / "src/backend/gpu/kernels/adapt.h").write_text(ARRAY_IN_MEMORY)
    for _ in ("compiled", "kept"):
        assert "Adapt fails for the target 75. It spills registers, or uses local memory" in build()


def test_a_header_with_another_signature_or_symbol_stops_the_build(lodger_build, settings, tmp_path):
    shutil.copytree(lodger_build / "_deps/cuda", tmp_path, dirs_exist_ok=True)
    header = (tmp_path / "cuda.h").read_text()
    header = header.replace("cuInit(unsigned int Flags);", "cuInit(size_t Flags);")
    header = re.sub(r"(#define cuMemFree +)cuMemFree_v2", r"\1cuMemFree_v3", header)
    (tmp_path / "cuda.h").write_text(header + "CUresult cuMemFree_v2(CUdeviceptr);\n")
    command = [settings["CMAKE_CXX_COMPILER"], "-std=c++20", "-fsyntax-only", f"-I{tmp_path}", "-Isrc"]
    errors = subprocess.run([*command, "src/backend/cuda/driver.cpp"], cwd=ROOT, capture_output=True, text=True).stderr
    assert re.search("error.*cuInit has another signature", errors)
    assert re.search("error.*cuMemFree has another symbol", errors)


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("LODGER_CUDA=ON", 0, "The CUDA back end is left out: NVRTC 12.9 and cuda.h are not in"),
        ("LODGER_CUDA=OFF", 0, "The CUDA back end is left out: LODGER_CUDA is off"),
        ("LODGER_REQUIRE_GPU=ON", 1, "LODGER_REQUIRE_GPU is on, but the CUDA back end cannot be built"),
        ("LODGER_CUDA_TARGETS=sm_75", 1, 'Give a list such as "75;80;ptx"'),
    ],
)
def test_configuring_on_a_machine_that_cannot_have_the_compiler(tool, tmp_path, option, status, words):
    if os.path.exists("/usr/local/cuda-12.9"):
        pytest.skip("this machine has the toolkit")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    options = [
        f"-DPython3_EXECUTABLE={tmp_path}/venv/bin/python",
        f"-DCMAKE_MAKE_PROGRAM={tool('make')}",
        f"-D{option}",
    ]
    done = subprocess.run(
        [tool("cmake"), "-B", "build", *options], cwd=tmp_path, env={}, capture_output=True, text=True
    )
    assert done.returncode == status
    assert words in " ".join((done.stdout + done.stderr).split())
