"""pip installs the wheel, and builds the package from each kind of source."""

import json
import re
import shutil
import sys
import sysconfig
import tomllib

import pytest

from tests.cli.mock_hub import MockHub
from tests.support.binaries import cmake_cache
from tests.support.tools import python_of
from tests.wheels.shipped import PROMPT, output_of, reply
from tools.package import ROOT, SOURCE_PACKAGE, VERSION

GENERATE = """
import sys, lodger
with lodger.Model(sys.argv[1], quant="q8_0") as model:
    print(list(model.complete(sys.argv[2], seed=1, max_tokens=8).tokens))
"""
BUILD_REQUIREMENTS = """
import json, sys, sysconfig
from scikit_build_core.build import get_requires_for_build_wheel
get_requires_for_build_wheel()  # finishes its imports before the system is disguised
sys.platform, name = sys.argv[1:]
sysconfig.get_platform = lambda: name
print(json.dumps(get_requires_for_build_wheel()))
"""


class Environment:
    """A new virtual environment. It borrows the tests' pip, which saves installing one."""

    def __init__(self, folder, python=sys.executable):
        output_of(python, "-m", "venv", "--without-pip", folder)
        self.python, self.lodger = folder / "bin/python", folder / "bin/lodger"

    def install(self, *arguments, **options):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check"]
        output_of(*pip, "install", "--no-compile", *arguments, **options)
        return self

    def tokens(self, model, **variables):
        return json.loads(output_of(self.python, "-c", GENERATE, model, PROMPT, **variables))


@pytest.fixture(scope="module")
def expected(lodger_bin, model):
    return [step["id"] for step in reply(lodger_bin, model=model)]


@pytest.fixture(scope="module")
def wheel(unpack):
    return unpack("manylinux", "wheel").platform.wheel


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("installed") / "Žé 模型 🙂").install(wheel)


def test_the_wheel_runs_the_readmes_example(installed, smollm):
    printed = output_of(installed.python, ROOT / "tools/readme_example.py")
    assert len(re.findall("[a-z]{2,}", printed)) >= 10


def test_the_wheel_installs_the_command(installed, model, expected):
    for command in ([installed.lodger], [installed.python, "-m", "lodger"]):
        assert VERSION in output_of(*command, "--version")
        assert [step["id"] for step in reply(*command, model=model)] == expected
        assert json.loads(output_of(*command, "doctor", "--json"))["ok"]


def test_the_oldest_python_downloads_with_the_oldest_hub_client(wheel, model, expected, tmp_path):
    (requirement,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    environment = Environment(tmp_path / "venv", python_of("3.10")).install(wheel, requirement.replace(">=", "=="))
    with MockHub() as hub:
        hub.repositories["org/tiny"] = {path.name: path.read_bytes() for path in model.iterdir()}
        variables = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        assert environment.tokens("org/tiny", HF_HUB_OFFLINE="0", **variables) == expected
        assert "model.safetensors" in hub.downloads()


def test_a_new_python_runs_the_same_wheel(wheel, model, expected, tmp_path):
    assert Environment(tmp_path, python_of("3.13")).install("--no-deps", wheel).tokens(model) == expected


@pytest.fixture(scope="module")
def like_the_native_build(lodger_build):
    """With the same compiler and options, in a folder of the same depth, every object and kernel is in a cache."""
    cache = cmake_cache(lodger_build)
    return {
        "CXX": cache["CMAKE_CXX_COMPILER"],
        "CMAKE_ARGS": f"-DLODGER_WARNINGS_AS_ERRORS={cache['LODGER_WARNINGS_AS_ERRORS']}",
        **{name: cache[name] for name in ("LODGER_KERNEL_CACHE", "LODGER_CUDA_ROOT", "LODGER_CUDA_TARGETS")},
        "SKBUILD_BUILD_DIR": "build/pip",
    }


@pytest.fixture(scope="module")
def clone(tool, tmp_path_factory):
    """A repository that holds the checkout as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("clone") / "lodger"
    made = ["build", "dist", "_native", "__pycache__", ".*_cache", ".hypothesis", ".gradle", ".kotlin"]
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", *made))
    for command in ("init", "add .", "-c user.name=test -c user.email=test -c commit.gpgsign=false commit -m all"):
        output_of(tool("git"), *command.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["source package", "git URL", "folder", "editable"])
def test_pip_builds_from(route, clone, like_the_native_build, model, expected, tmp_path):
    source = {
        "source package": [SOURCE_PACKAGE],
        "git URL": [f"git+{clone.as_uri()}"],
        "folder": ["."],
        "editable": ["--editable", "."],
    }[route]
    environment = Environment(tmp_path).install("--no-deps", *source, cwd=clone, **like_the_native_build)
    assert environment.tokens(model) == expected
    assert VERSION in output_of(environment.lodger, "--version")
    origin = output_of(environment.python, "-c", "import lodger; print(lodger.__file__)")
    assert origin.startswith(str(clone if route == "editable" else tmp_path))


@pytest.mark.parametrize(
    ("system", "compiler", "wanted"),
    [
        (["linux", "linux-x86_64"], "", {"cmake", "ninja"}),
        (["win32", "win-amd64"], "", {"cmake", "ninja", "ziglang"}),
        (["win32", "win-amd64"], "g++", {"cmake", "ninja"}),
    ],
)
def test_the_backend_asks_for_the_tools_that_a_bare_machine_lacks(system, compiler, wanted):
    printed = output_of(sys.executable, "-c", BUILD_REQUIREMENTS, *system, cwd=ROOT, PATH="/nowhere", CXX=compiler)
    requirements = {re.match(r"\w+", line)[0]: line for line in json.loads(printed)}
    assert set(requirements) == wanted
    if "ziglang" in wanted:
        assert requirements["ziglang"] in (ROOT / "tools/requirements-cross.txt").read_text().split()


def test_zig_needs_no_other_tool_to_make_a_windows_library(unpack, tool, tmp_path):
    """Linking is left out: it compiles Zig's Windows runtime, which takes minutes."""
    unpack("manylinux", "wheel")  # or Zig may not be installed
    project = "cmake_minimum_required(VERSION 3.22)\nproject(Probe CXX)\nadd_library(probe STATIC probe.cpp)\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    (tmp_path / "probe.cpp").write_text("int OnlyOnWindows() { return _WIN64; }")
    shutil.copy(ROOT / "cmake/Zig.cmake", tmp_path)  # away from build/venv, as it is under pip
    settings = {
        "LODGER_TARGET": "x86_64-windows-gnu",
        "CMAKE_PREFIX_PATH": sysconfig.get_path("purelib"),
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_MAKE_PROGRAM": tool("ninja"),
        "CMAKE_AR": "/nowhere/ar",
        "CMAKE_RANLIB": "/nowhere/ranlib",
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    output_of(tool("cmake"), "-B", "build", "-GNinja", "--toolchain", tmp_path / "Zig.cmake", *options, cwd=tmp_path)
    output_of(tool("cmake"), "--build", "build", cwd=tmp_path)
    assert b"OnlyOnWindows" in (tmp_path / "build/libprobe.a").read_bytes()
