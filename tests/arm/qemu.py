"""Runs the programs of the Arm build."""

import json
import os
import re
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.conftest import built

SYSTEM_ROOT = Path("/usr/aarch64-linux-gnu")
# The instruction set that each of QEMU's CPUs must get. The first has nothing past Armv8.0, and traps on what is.
SETS = {"cortex-a53": "neon", "cortex-a76": "dotprod", "max": "i8mm"}


@dataclass(frozen=True)
class Arm:
    qemu: str
    build: Path

    def run(self, cpu, program, *arguments, **variables):
        model = "max,pauth=off" if cpu == "max" else cpu  # signing pointers takes QEMU longer than all the rest
        command = [self.qemu, "-L", SYSTEM_ROOT, "-cpu", model, built(self.build / "bin" / program), *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "LODGER_CPU"} | variables
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=1200,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        )

    def output(self, cpu, program, *arguments, **variables):
        done = self.run(cpu, program, *arguments, **variables)
        assert done.returncode == 0, (done.stdout[-5000:] + done.stderr).decode(errors="replace")
        return done

    def passed_tests(self, cpu, program, pattern="*", **variables):
        """The names of the GoogleTest tests that ran, all of which passed."""
        report = self.output(cpu, program, f"--gtest_filter={pattern}", **variables).stdout.decode()
        return re.findall(r"^\[       OK \] (\S+)", report, re.MULTILINE)

    def logits(self, cpu, model, batches, **options):
        """A row for each token, from the instruction set that the CPU ought to get."""
        done = self.output(cpu, "arm_logits", model, json.dumps(options), json.dumps(batches))
        assert json.loads(done.stderr)["instruction_set"] == SETS[cpu]
        return np.frombuffer(done.stdout, np.float32).reshape(sum(map(len, batches)), -1)
