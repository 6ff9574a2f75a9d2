"""The two devices on which whole models are tried. Each is reached from a child process, which finds its driver."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.conftest import ROOT

SECONDS = 1200
GPU_TOLERANCE = 0.05  # of a log-probability


def checked(command, variables):
    """The output of a program that has to succeed and say nothing else, since drivers complain on standard error."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=os.environ | variables, cwd=ROOT, input="", capture_output=True, text=True, timeout=SECONDS
    )
    assert (done.returncode, done.stderr) == (0, ""), f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout


@dataclass(frozen=True)
class Target:
    device: str
    library: Path
    variables: dict[str, str]

    def run(self, folder, jobs):
        """Each job is as in jobs.py. Gives what each one saved."""
        (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
        checked([sys.executable, "-m", "tests.gpu.jobs", self.library, self.device, folder], self.variables)
        return {name: dict(np.load(folder / f"{name}.npz")) for name in jobs}


def sanitizer_of(library):
    """Variables that let Python load the library. Python leaks, so leaks are left to the native suite."""
    lines = subprocess.check_output(["ldd", library], text=True).splitlines()
    if not any("libasan" in line for line in lines):
        return {}
    # The sanitizer looks for the function that throws as it starts, and Python has no C++ runtime.
    runtimes = [line.split()[2] for name in ("libasan", "libstdc++") for line in lines if name in line]
    return {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
