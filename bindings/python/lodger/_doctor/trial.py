"""Loading in a child process, which may crash or hang."""

import os
import re
import sys
from dataclasses import dataclass
from typing import Any

from lodger._abi import FUNCTIONS
from lodger._doctor import probe
from lodger._version import __version__

TIMEOUT_SECONDS = 15.0
# A driver may take long to compile kernels, and killing its self-test would count against it as a crash.
GPU_TIMEOUT_SECONDS = 600.0
_INSIDE_VARIABLE = "_LODGER_TRIAL"


@dataclass
class Trial:
    events: dict[str, Any]  # the last value of each that the probe sent
    ending: str = ""  # what became of the process, as in "crashed with SIGSEGV"

    @property
    def fatal(self) -> bool:
        """Whether the load would have taken its host down."""
        return "loaded" not in self.events and "refused" not in self.events


def interpreter() -> str | None:
    """None in a frozen or embedding program, where running sys.executable would start that program again."""
    frozen = getattr(sys, "frozen", False) or "__compiled__" in globals()
    # A Windows venv's python.exe is a launcher, whose child would outlive a kill.
    program = getattr(sys, "_base_executable", None) if sys.platform == "win32" else sys.executable
    is_python = re.fullmatch(r"(python|pypy)[0-9.]*[dtw]?(_d)?(\.exe)?", os.path.basename(program or "").lower())
    return program if is_python and not frozen and _INSIDE_VARIABLE not in os.environ else None


def in_child(names: list[str], self_test: bool = False, gpus: bool = False) -> Trial | None:
    """None if no child could be run, which says nothing about the libraries."""
    import ast
    import subprocess

    program = interpreter()
    if program is None:
        return None
    command = [program, "-S", probe.__file__, __version__ if self_test else "-", ",".join(FUNCTIONS), *names]
    seconds = GPU_TIMEOUT_SECONDS if gpus else TIMEOUT_SECONDS
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {_INSIDE_VARIABLE: "1"} | ({} if gpus else {"LODGER_GPU": "off"}),
            timeout=seconds,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        output, ending = done.stdout, ending_of(done.returncode)
        if last_words := done.stderr.decode(errors="replace").strip().rpartition("\n")[2]:
            ending += f' after printing "{last_words[:300]}"'
    except subprocess.TimeoutExpired as timeout:
        output, ending = timeout.stdout or b"", f"hung for {seconds:g} seconds"
    except OSError:
        return None
    lines = [line for line in output.decode(errors="replace").splitlines() if line.startswith(probe.MARK)]
    return Trial(dict(ast.literal_eval(line[len(probe.MARK) :]) for line in lines), ending) if lines else None


def with_gpus(path: str) -> Trial | None:
    """For a library that has passed without them. After a driver's crash, the next report names it."""
    if os.environ.get("LODGER_GPU") == "off":
        return None
    attempt = in_child([path], self_test=True, gpus=True)
    if attempt is not None and "report" not in attempt.events:
        return in_child([path], self_test=True, gpus=True)
    return attempt


def in_host(path: str) -> Trial:
    trial = Trial({})
    probe.examine([path], __version__, list(FUNCTIONS), trial.events.__setitem__)
    return trial


def ending_of(status: int) -> str:
    import signal

    if status < 0:
        return f"crashed with {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"
    return (
        f"crashed with the code 0x{status:08X}" if status >= 0x80000000 else f"ended the process with status {status}"
    )
