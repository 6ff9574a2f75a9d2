"""Runs clang-tidy over every C and C++ source, in the units that the builds compile them in."""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def sources_of(unit: Path) -> list[Path]:
    """The files that one of CMake's unity files includes. Any other file stands for itself."""
    if unit.parent.name != "Unity":
        return [unit.resolve()]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.*)"', unit.read_text("utf-8"), re.MULTILINE)]
