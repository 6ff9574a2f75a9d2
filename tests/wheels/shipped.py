"""A wheel or an archive, unpacked, and a way to run what it holds."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tools.package import Platform

PROMPT = "The rain in Spain stays mainly in the plain"


@dataclass
class Shipped:
    platform: Platform
    folder: Path
    command: Path
    library: Path


def output_of(*command: str | Path, cwd: Path | str = "/", **variables: str) -> str:
    """Runs a command outside the checkout, with nothing in its environment that leads back there."""
    hidden = ("PYTHONPATH", "LODGER_LIBRARY", "LD_LIBRARY_PATH", "MAKEFLAGS")
    environment = {name: value for name, value in os.environ.items() if name not in hidden} | variables
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def reply(*command: str | Path, model: str | Path, **variables: str) -> list[dict]:
    """Sampled tokens and their log-probabilities, to the last bit."""
    options = [
        "--raw",
        "--json",
        "--logprobs",
        "3",
        "--seed",
        "1",
        "--max-tokens",
        "8",
        "--no-cache",
        "--quant",
        "Q8_0",
    ]
    steps = json.loads(output_of(*command, "run", model, PROMPT, *options, **variables))["logprobs"]
    assert len(steps) == 8
    return steps
