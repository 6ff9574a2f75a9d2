"""A reader of the manual, who has Lodger installed and the stand-ins of its models on a mock hub."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.cli.mock_hub import MockHub
from tests.conftest import NO_GPU, ROOT
from tests.docs.belongings import write_belongings
from tests.docs.reader import Reader
from tests.support.tools import from_conda_forge


@pytest.fixture(scope="module")
def home(tmp_path_factory, lodger_build, lodger_bin, tool):
    """What each page starts from, the installed files and the hub's address."""
    folder, prefix = tmp_path_factory.mktemp("reader"), tmp_path_factory.mktemp("prefix")
    subprocess.run([tool("cmake"), "--install", lodger_build, "--prefix", prefix], check=True)
    (folder / ".local").symlink_to(prefix)
    (folder / "build").mkdir()
    (folder / "build/release").symlink_to(lodger_build)
    (folder / "dist").symlink_to(ROOT / "dist")
    with MockHub() as hub:
        hub.repositories = write_belongings(folder, lodger_bin)
        yield folder, prefix, hub.url


@pytest.fixture
def reader(home, lodger_lib, tool, tmp_path):
    start, prefix, hub = home
    folder = shutil.copytree(start, tmp_path / "home", symlinks=True)
    environment = NO_GPU | {
        "HOME": str(folder),
        "HF_ENDPOINT": hub,
        "LC_ALL": "C.UTF-8",
        "LODGER_LIBRARY": str(lodger_lib),
        "PATH": os.pathsep.join([str(prefix / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT / "bindings/python"),
    }

    def find(name):
        # Debian's package would start a server of its own.
        return from_conda_forge("nginx-1.31.1", "nginx==1.31.1") / "bin/nginx" if name == "nginx" else tool(name)

    with Reader(folder, environment, prefix, find) as opened:
        yield opened
