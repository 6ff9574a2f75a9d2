"""cmake/Dependencies.cmake, with local repositories for GitHub and a script for micromamba."""

import re
import subprocess
from pathlib import Path

import pytest

DEPENDENCIES = Path(__file__).resolve().parents[2] / "cmake" / "Dependencies.cmake"
XXHASH = "#define XXH_VERSION_MAJOR    0\n#define XXH_VERSION_MINOR    8\n#define XXH_VERSION_RELEASE  {}\n"
SIMDE = "#define SIMDE_VERSION_MAJOR 0\n#define SIMDE_VERSION_MINOR 8\n#define SIMDE_VERSION_MICRO 2\n"
UPSTREAM = [
    ("nlohmann/json", "v3.12.0", "include/nlohmann/json.hpp", "// JSON for Modern C++\n// version 3.12.0\n"),
    ("Cyan4973/xxHash", "v0.8.3", "xxhash.h", XXHASH.format(3)),
    ("CLIUtils/CLI11", "v2.7.2", "include/CLI/Version.hpp", '#define CLI11_VERSION "2.7.2"\n'),
    ("yhirose/cpp-httplib", "v0.43.2", "httplib.h", '#define CPPHTTPLIB_VERSION "0.43.2"\n'),
    ("simd-everywhere/simde", "v0.8.2", "simde/simde-common.h", SIMDE),
    ("google/googletest", "v1.15.2", "CMakeLists.txt", "add_library(GTest::gtest_main INTERFACE IMPORTED GLOBAL)\n"),
]
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(Probe NONE)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
set(LODGER_BUILD_APPS ON)
set(LODGER_BUILD_TESTS ON)
include("{DEPENDENCIES}")
foreach(target nlohmann_json::nlohmann_json lodger_xxhash CLI11::CLI11 lodger_httplib lodger_simde GTest::gtest_main)
  get_target_property(folder ${{target}} INTERFACE_INCLUDE_DIRECTORIES)
  message(STATUS "${{target}} in ${{folder}}")
endforeach()
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Machine:
    """A machine with CMake, make and git, and no libraries."""

    def __init__(self, folder, tool):
        self.folder, self.cmake = folder, tool("cmake")
        write(folder / "CMakeLists.txt", PROJECT)
        (folder / "bin").mkdir()
        for name in ("cp", "git", "make"):
            (folder / "bin" / name).symlink_to(tool(name))
        redirect = f'[url "file://{folder}/upstream/"]\ninsteadOf = https://github.com/\n'
        self.environment = {
            "PATH": str(folder / "bin"),
            "GIT_ALLOW_PROTOCOL": "file",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": str(write(folder / "gitconfig", redirect + "[user]\nname = test\nemail = test\n")),
        }
        for repository, tag, name, text in UPSTREAM:
            clone = folder / "upstream" / f"{repository}.git"
            write(clone / name, text)
            self.git(clone, "init", "add .", "commit -m pinned", f"tag {tag}", "rm -r .", "commit -m later")

    def git(self, folder, *commands):
        for command in commands:
            subprocess.run(["git", *command.split()], cwd=folder, env=self.environment, check=True, capture_output=True)

    def add_micromamba(self, script):
        write(self.folder / "bin" / "micromamba", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def configure(self):
        command = [self.cmake, "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.folder}/installed"]
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    def origins(self):
        done = self.configure()
        assert done.returncode == 0, done.stderr
        return dict(re.findall(rf"-- (\S+) in {re.escape(str(self.folder))}/(.*[^/\n])", done.stdout))


@pytest.fixture
def machine(tmp_path, tool):
    return Machine(tmp_path, tool)


def test_with_nothing_installed_the_tags_are_cloned_once(machine):
    expected = {
        "nlohmann_json::nlohmann_json": "build/_deps/git/nlohmann_json-3.12.0/include",
        "lodger_xxhash": "build/_deps/git/xxhash-0.8.3",
        "CLI11::CLI11": "build/_deps/git/cli11-2.7.2/include",
        "lodger_httplib": "build/_deps/git/cpp-httplib-0.43.2",
        "lodger_simde": "build/_deps/git/simde-0.8.2",
    }
    assert machine.origins() == expected
    (machine.folder / "upstream").rename(machine.folder / "offline")
    assert machine.origins() == expected


@pytest.mark.parametrize(("patch", "origin"), [(3, "installed/include"), (1, "build/_deps/git/xxhash-0.8.3")])
def test_an_installed_copy_is_taken_only_at_the_pinned_version(machine, patch, origin):
    write(machine.folder / "installed/include/xxhash.h", XXHASH.format(patch))
    assert machine.origins()["lodger_xxhash"] == origin


def test_conda_forge_comes_before_git_and_git_covers_what_it_lacks(machine):
    write(machine.folder / "package/include/xxhash.h", XXHASH.format(3))
    conda = machine.folder / "build/_deps/conda"
    conda.mkdir(parents=True)
    wanted = f'*"--prefix {conda}/xxhash-0.8.3 "*" conda-forge xxhash==0.8.3"'
    machine.add_micromamba(
        f'case "$*" in {wanted}) cp -r {machine.folder}/package {conda}/xxhash-0.8.3;; *) exit 1;; esac'
    )
    origins = machine.origins()
    assert origins["lodger_xxhash"] == "build/_deps/conda/xxhash-0.8.3/include"
    assert origins["CLI11::CLI11"] == "build/_deps/git/cli11-2.7.2/include"


def test_a_failed_clone_names_the_library_and_can_be_tried_again(machine):
    (machine.folder / "upstream").rename(machine.folder / "offline")
    done = machine.configure()
    assert done.returncode != 0
    assert "nlohmann/json 3.12.0 is not installed" in done.stderr
    (machine.folder / "offline").rename(machine.folder / "upstream")
    assert len(machine.origins()) == 5
