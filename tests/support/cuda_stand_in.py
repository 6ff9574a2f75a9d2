"""The surroundings in which a build's programs take the stand-in of tests/cuda for NVIDIA's driver.

A misuse of the driver, or a kernel's fault, is printed, and makes the process's exit status 70.
"""

import json
import os
from pathlib import Path
from typing import Any

from tests.conftest import unavailable

SETTINGS = {
    "driver",  # as cuDriverGetVersion gives it: 12060
    "capability",  # 75
    "devices",  # 1
    "memory",  # of each device, in bytes: 6 GiB
    "multiprocessors",  # 4
    "integrated",  # 0
    "compute_mode",  # 0; 2 prohibits contexts
    "seed",  # of the order of threads and blocks
    "fail_allocation",  # N: the Nth of the report's `allocations` runs out of memory
    "fail_launch",  # N: the Nth launch of a graph fails as it runs, and so does all later work
    "fail_call",  # "cuInit:N:CODE": the Nth such call gives that error
    "wrong_results",  # 1: sums across a warp are wrong
    "crash",  # 1: the first kernel kills the process
    "report",  # a file for read_report, written at exit
}


def stand_in(build: Path, **settings: object) -> dict[str, str]:
    """Variables to add to the environment. The build may be a plain one, a sanitized one or that for Windows."""
    assert settings.keys() <= SETTINGS, settings.keys() - SETTINGS
    variables = {f"CUDA_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    folder = build / "cuda-stand-in"
    if not any((folder / name).exists() for name in ("libcuda.so.1", "nvcuda.dll")):
        unavailable(f"{build} has no CUDA stand-in. It needs the CUDA back end, and the target cuda_stand_in.")
    return variables | {"LD_LIBRARY_PATH": ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


def read_report(path: Path) -> dict[str, Any]:
    """The driver's counts.

    `calls`, `misuses`, `graph_launches` and `kernels` are totals, and `runs` has the last by "ENTRY sm_NN".
    `allocations` counts every call that makes a context, memory, a module, a stream, an event or a graph.
    `live_objects` and `device_bytes` are what was left at exit, and `peak_device_bytes` the most there ever was.
    `swept_objects` were freed only by the end of their context.
    """
    return json.loads(path.read_text())
