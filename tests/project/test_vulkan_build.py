"""cmake/Vulkan.cmake and cmake/VulkanShader.cmake, with scripts for glslc and micromamba."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.project.test_dependencies import write

CMAKE = Path(__file__).resolve().parents[2] / "cmake"
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(Probe NONE)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(lodger_downloads ${{PROJECT_BINARY_DIR}}/_deps)
set(lodger_kernel_cache ${{PROJECT_SOURCE_DIR}}/kernels)
include("{CMAKE}/Vulkan.cmake")
"""


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n").chmod(0o755)


@pytest.fixture
def cmake(tmp_path, tool):
    """On a machine whose glslc is too old."""
    write(tmp_path / "CMakeLists.txt", PROJECT)
    script(tmp_path / "bin/glslc", "exit 1")
    for name in ("cp", "make"):
        (tmp_path / "bin" / name).symlink_to(tool(name))
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "bin")}, "capture_output": True, "text": True}
    return lambda *arguments: subprocess.run([tool("cmake"), *arguments], **options)


def test_without_a_compiler_the_back_end_is_left_out_unless_it_is_required(cmake):
    assert "The Vulkan back end is left out: there is no glslc" in cmake("-B", "build").stdout
    done = cmake("-B", "build", "-DLODGER_REQUIRE_GPU=ON")
    assert done.returncode != 0 and "LODGER_REQUIRE_GPU is on" in done.stderr


def test_the_tools_are_fetched_once_for_all_builds(cmake, tmp_path):
    script(tmp_path / "package/bin/glslc", "exit 0")
    write(tmp_path / "package/include/vulkan/vulkan_core.h", "#define VK_KHR_cooperative_matrix 1\n")
    write(tmp_path / "package/include/vulkan/vk_platform.h", "")
    script(tmp_path / "bin/micromamba", f'cp -r {tmp_path}/package "$5"')
    assert f"compiled by {tmp_path}/kernels/shaderc-" in cmake("-B", "first").stdout
    script(tmp_path / "bin/micromamba", "exit 1")
    assert f"compiled by {tmp_path}/kernels/shaderc-" in cmake("-B", "second").stdout


def test_a_failed_download_is_remembered_until_its_note_is_deleted_or_the_back_end_is_required(cmake, tmp_path):
    script(tmp_path / "bin/micromamba", f'echo >>{tmp_path}/calls; echo "no; network"; exit 1')

    def attempt(*options):
        output = cmake("-B", "build", *options).stdout
        return output, (tmp_path / "calls").read_text().count("\n")

    output, calls = attempt()
    assert "no; network" in output and calls == 1
    output, calls = attempt()
    assert "left out" in output and calls == 1
    Path(re.search("To try again, delete (.*)", output)[1]).unlink()
    assert attempt()[1] == 2
    assert attempt("-DLODGER_REQUIRE_GPU=ON")[1] == 3


def test_a_download_that_was_cut_short_is_never_used(cmake, tmp_path):
    script(tmp_path / "package/bin/glslc", "exit 0")
    script(tmp_path / "bin/micromamba", f'cp -r {tmp_path}/package "$5"; kill -9 $PPID')
    assert cmake("-B", "first").returncode != 0 and list(tmp_path.glob("kernels/shaderc-*/bin/glslc"))
    (tmp_path / "bin/micromamba").unlink()
    assert "left out: there is no glslc" in cmake("-B", "second").stdout


def test_a_shader_is_compiled_again_only_when_something_that_it_reads_has_changed(cmake, tmp_path):
    script(tmp_path / "bin/glslc", '[ "$1" = --version ] && exit; for last; do :; done; echo $$ >"$last"')
    write(tmp_path / "backend/vulkan/shaders/kernel.comp", "")
    write(tmp_path / "backend/kernel.h", '#include "backend/outer.h"\n')
    write(tmp_path / "backend/outer.h", '#include "backend/inner.h"  // why\n')
    write(tmp_path / "backend/inner.h", "one")

    def compiled(name, defines=""):
        settings = {"GLSLC": "glslc", "ROOT": tmp_path, "SOURCE": "backend/kernel.h", "DEFINES": defines}
        settings |= {"CACHE": tmp_path / "kernels", "OUTPUT": tmp_path / name}
        cmake(*(f"-D{key}={value}" for key, value in settings.items()), "-P", CMAKE / "VulkanShader.cmake")
        return (tmp_path / name).read_text()

    first = compiled("a")
    assert compiled("b") == first
    assert compiled("c", "-DHAS_SUBGROUPS") != first
    write(tmp_path / "backend/inner.h", "two")
    assert compiled("d") != first
