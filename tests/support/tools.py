"""Programs that tests install for themselves, under build/."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.conftest import ROOT, unavailable


def kept(name, *command):
    """Runs the command, whose last argument is to be a folder of this name, unless it has once succeeded."""
    folder = ROOT / "build" / name
    folder.parent.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # suites run side by side
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run([*map(str, command), folder], check=True)
            (folder / "complete").touch()
    return folder


def from_conda_forge(name, *arguments):
    micromamba = shutil.which("micromamba") or unavailable(f"micromamba, which would fetch {name}, is not installed")
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    return kept(name, micromamba, "create", *options, *arguments, "--prefix")


def python_of(version):
    folders = [*Path.home().glob(f".pyenv/versions/{version}.*/bin"), *map(Path, os.get_exec_path())]
    for program in (folder / f"python{version}" for folder in folders):
        # A shim may have nothing behind it.
        if program.exists() and subprocess.run([program, "-V"], capture_output=True).returncode == 0:
            return program
    return from_conda_forge(f"python-{version}", f"python={version}") / "bin/python"
