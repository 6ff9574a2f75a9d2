"""Windows' own CPython, and the wheel installed in a fresh environment of it. Downloads are kept under build/."""

import importlib.metadata
import shutil
import sys
import zipfile

import pytest

from tests.python.support import SOURCE
from tests.support.tools import from_conda_forge, kept
from tests.windows.wine import UNUSUAL_NAME
from tools.package import PLATFORMS

VERSION = "3.11.16"


@pytest.fixture(scope="session")
def cpython():
    folder = from_conda_forge(f"windows-python-{VERSION}", "--platform", "win-64", f"python={VERSION}")
    # On Linux, micromamba puts pip in lib, which Windows cannot tell from Lib.
    shutil.rmtree(folder / "lib", ignore_errors=True)
    return folder


@pytest.fixture(scope="session")
def wheel():
    path = PLATFORMS["windows"].wheel
    if path.exists():
        with zipfile.ZipFile(path) as archive:
            sources = {file.relative_to(SOURCE).as_posix(): file for file in SOURCE.rglob("*.py")}
            if all(
                name in archive.namelist() and archive.read(name) == file.read_bytes() for name, file in sources.items()
            ):
                return path
    pytest.fail(f"{path} is missing or stale. Run `make wheels PLATFORMS=windows`.")


@pytest.fixture(scope="session")
def venv(wine, cpython, wheel, tmp_path_factory):
    hub = importlib.metadata.version("huggingface_hub")
    download = ["download", "--quiet", "--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"]
    # pip follows this system's markers, so it has to be told of the package that only Windows needs.
    packages = [f"huggingface_hub=={hub}", "colorama==0.4.6"]
    wheels = kept(f"windows-hub-{hub}", sys.executable, "-m", "pip", *download, *packages, "--dest")

    folder = tmp_path_factory.mktemp("venv") / UNUSUAL_NAME
    wine.command(cpython / "python.exe", folder.parent)("-m", "venv", "--without-pip", folder)
    (pip,) = cpython.glob("Lib/ensurepip/_bundled/pip-*.whl")
    python = wine.command(folder / "Scripts" / "python.exe", folder, PYTHONUTF8="1")
    with python.start(pip / "pip", "install", "--no-index", "--no-compile", "--find-links", wheels, wheel) as process:
        output = b"".join(process.communicate(timeout=600))
    assert process.returncode == 0, output.decode(errors="replace")
    return folder
