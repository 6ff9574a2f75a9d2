"""Prints what llvm-mca predicts for the hot loops of the Arm kernels: python -m tools.arm_speed build/arm64"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import arm_loops
from tools.arm_loops import Kernel, Loop

# A big and a little core on which each set is the best that runs.
CORES = {
    "neon": ("cortex-a72", "cortex-a53"),
    "dotprod": ("cortex-x1", "neoverse-n1", "cortex-a55"),
    "i8mm": ("cortex-x3", "cortex-a510"),
}
# Older releases stand other cores' models in for the Cortex-X3 and A510.
PROGRAMS = [f"llvm-mca-{release}" for release in range(22, 18, -1)] + ["llvm-mca"]
ITERATIONS = 200


class Core:
    def __init__(self, program: str, name: str, instruction_set: str) -> None:
        self.name = name
        features = {"neon": "+neon", "dotprod": "+dotprod", "i8mm": "+dotprod,+i8mm"}[instruction_set]
        self._command = [program, "-mtriple=aarch64", f"-mcpu={name}", f"-mattr={features}"]
        self._command += [f"-iterations={ITERATIONS}", "-instruction-info=false"]
        self._multiply = (
            "smlal v{}.8h, v30.8b, v31.8b" if instruction_set == "neon" else "sdot v{}.4s, v30.16b, v31.16b"
        )

    def report(self, loops: Sequence[Loop]) -> str:
        source = "".join("\n".join(["# LLVM-MCA-BEGIN", *loop.instructions, "# LLVM-MCA-END\n"]) for loop in loops)
        return subprocess.run(self._command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout

    def column(self, kernels: Sequence[Kernel]) -> list[str]:
        """The title, the peaks, and each kernel's multiply-accumulates a cycle."""
        peaks = [_back_to_back("fmla v{}.4s, v30.4s, v31.4s", False), _back_to_back(self._multiply, True)]
        loops = [kernel.loop for kernel in [*peaks, *kernels]] + [each.header[0] for each in kernels if each.header]
        report = self.report(loops)
        cycles = dict(zip(loops, map(int, re.findall(r"Total Cycles: +(\d+)", report)), strict=True))

        def rate(kernel: Kernel) -> float:
            header = cycles[kernel.header[0]] * kernel.header[1] if kernel.header else 0
            return kernel.work() * ITERATIONS / (cycles[kernel.loop] + header)

        peak = {kernel.integer: round(rate(kernel)) for kernel in peaks}
        model = re.findall(r"\] +- (\w+?)(?:Unit|Port)", report)[0]  # a model's units are named after it
        cells = [f"{rate(kernel):.1f} ({rate(kernel) / peak[kernel.integer]:.0%})" for kernel in kernels]
        return [f"{self.name} ({model} model)", "---", f"{peak[True]}, {peak[False]}", *cells]


def _back_to_back(instruction: str, integer: bool) -> Kernel:
    return Kernel("peak", integer, Loop(tuple(instruction.format(register) for register in range(24))))


def table(kernels: Sequence[Kernel], cores: Sequence[Core]) -> str:
    names = ["Loop", "---", "Peak: integers, floats", *(kernel.name for kernel in kernels)]
    stack = ["Stack accesses", "---", "", *(str(len(kernel.loop.stack_accesses())) for kernel in kernels)]
    columns = [names, *(core.column(kernels) for core in cores), stack]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of an Arm build")
    parser.add_argument("--set", choices=arm_loops.SETS, action="append", help="only this instruction set")
    parser.add_argument("--core", action="append", help="one of LLVM's names, in place of the usual cores")
    parser.add_argument("--show", metavar="LOOP", help="print the port pressure of the loops whose names hold this")
    options = parser.parse_args()
    program = next(filter(shutil.which, PROGRAMS), None)
    if program is None or shutil.which(arm_loops.OBJDUMP) is None:
        sys.exit(f"This needs llvm-mca and {arm_loops.OBJDUMP}. Debian's packages: llvm-22 binutils-aarch64-linux-gnu")
    for name in options.set or arm_loops.SETS:
        path = arm_loops.object_of(options.build, name)
        if not path.exists():
            sys.exit(f"{path} does not exist. Run `make build PRESET=arm64`.")
        kernels = list(arm_loops.kernels(arm_loops.read_functions(path)))
        cores = [Core(program, core, name) for core in options.core or CORES[name]]
        print(f"### {name}\n")
        if options.show is None:
            print(table(kernels, cores), end="\n\n")
            continue
        for kernel in kernels:
            if options.show in kernel.name:
                print(*(f"{kernel.name}, {core.name}\n{core.report([kernel.loop])}" for core in cores), sep="\n")


if __name__ == "__main__":
    main()
