"""The Windows build under Wine. `make test-windows` runs this folder; LODGER_WINDOWS_BUILD names the build."""

import dataclasses
import os
import subprocess
from pathlib import Path

import pytest

from tests.cli.command import Lodger
from tests.cli.conftest import gguf_model, hub, model, tokenizer  # noqa: F401
from tests.conftest import NO_GPU, ROOT, built
from tests.windows.wine import Wine, windows_path


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def windows_bin():
    """The folder of lodger.exe and lodger.dll."""
    return built(ROOT / os.environ.get("LODGER_WINDOWS_BUILD", "build/windows") / "bin" / "lodger.exe").parent


@pytest.fixture(scope="session")
def wine(tool):
    prefix = ROOT / "build" / "wine"
    prefix.mkdir(parents=True, exist_ok=True)
    environment = NO_GPU | {
        "PATH": os.environ["PATH"],
        "HOME": str(prefix),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # No offer to download Mono or Gecko, no menu entries, and no debugger that waits after a crash.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d",
    }
    # Wine's own processes outlive the first program, and would hold its pipes open.
    quietly = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | {"env": environment, "timeout": 600}
    program, server = tool("wine"), tool("wineserver")
    subprocess.run([server, "-k"], **quietly)  # one that an interrupted run left in this prefix
    subprocess.run([server, "-w"], **quietly)
    subprocess.run([server, "-p"], check=True, **quietly)
    try:
        subprocess.run([program, "cmd", "/c", "exit"], check=True, **quietly)
        yield Wine(Path(program), environment)
    finally:
        subprocess.run([server, "-k"], **quietly)


@pytest.fixture
def lodger(wine, windows_bin, tmp_path):
    """The command, which can reach no hub but a test's mock."""
    folders = {"HF_HOME": windows_path(tmp_path / "hf"), "LODGER_CACHE": windows_path(tmp_path / "cache")}
    return wine.command(windows_bin / "lodger.exe", tmp_path, HF_HUB_OFFLINE="1", TERM="xterm", **folders)


@pytest.fixture
def host(lodger, windows_bin):
    """The program of host.cpp, in the command's surroundings."""
    return dataclasses.replace(lodger, executable=built(windows_bin / "windows_host.exe"))


@pytest.fixture
def linux(lodger_bin, tmp_path):
    """The Linux command, as an oracle."""
    return Lodger(lodger_bin, NO_GPU | {"LODGER_CACHE": str(tmp_path / "linux-cache"), "HF_HUB_OFFLINE": "1"}, tmp_path)
