"""Tests each GPU of this machine, and measures it on random models. It needs Python 3.10, and no package or network."""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench import plain_gguf
from bench.devices import Device, find_devices
from bench.report import aligned
from bench.shapes import SHAPES, Shape
from bench.workspace import ROOT, Argument, BenchError, note, run

MODELS = {
    "1B": SHAPES["1B"],
    "8B": replace(SHAPES["8B"], layers=32),
    "tiny": Shape(layers=2, hidden=256, feed_forward=256, heads=4, kv_heads=1, vocabulary=512),
}
# Shares of the memory's bandwidth, when generating through CUDA.
TARGETS = {("1B", "BF16"): 0.65, ("8B", "BF16"): 0.85}
# Of a log-probability from the CPU's. With Q4_K_M, both round the input of every product.
TOLERANCES = {"BF16": 0.05, "Q4_K_M": 0.25}
SPARE_BYTES = 1 << 30
CONTEXT = 1024
COLUMNS = ["Device", "Model", "Prompt, tokens/s", "Generation, tokens/s", "GB/s", "Of bandwidth", "Target", "From CPU"]


@dataclass
class Check:
    programs: Path
    devices: list[Device]
    scratch: Path
    failures: list[str]

    def test(self, device: Device, chosen: str) -> None:
        note(f"Testing {device.name}")
        which = f"--gtest_filter={chosen}" if chosen else "--every-kernel"
        command = [str(self.programs / "test_gpu"), device.name, which, "--gtest_brief=1"]
        if subprocess.run(command).returncode:
            self.failures.append(f"{device.name} failed the device tests.")

    def measure(self, name: str, quant: str) -> list[list[str]]:
        size = sum(entry.size for entry in plain_gguf.entries(MODELS[name], quant))
        fitting = [device for device in self.devices if size + min(size, SPARE_BYTES) <= device.memory_bytes]
        rows = [[device.name, f"{name} {quant}", "does not fit"] for device in self.devices if device not in fitting]
        if not fitting:
            return rows
        if shutil.disk_usage(self.scratch).free < size + SPARE_BYTES:
            self.failures.append(f"{name} {quant} needs {size / 1e9:.1f} GB of disk. Name another folder with --work.")
            return rows
        note(f"Writing {name} {quant}, {size / 1e9:.1f} GB")
        file = self.scratch / "model.gguf"
        plain_gguf.write(MODELS[name], quant, file)
        # Packing the largest for the CPU would take longer than all the rest.
        on_cpu = None if name == "8B" else self._reply(file, "cpu")
        for device in fitting:
            try:
                rows.append([*self._speeds(file, device, name, quant), self._distance(file, device, quant, on_cpu)])
                note("  " + "  ".join(rows[-1]))
            except BenchError as error:
                self.failures.append(str(error))
        file.unlink()
        return rows

    def _lodger(self, verb: str, file: Path, device: str, *options: Argument) -> Any:
        cache: list[Argument] = ["--no-cache"] if device == "cpu" else ["--cache-dir", self.scratch / "cache"]
        loading: list[Argument] = ["--device", device, "--context", CONTEXT, *cache]
        return json.loads(run(self.programs / "lodger", verb, file, *loading, *options, "--json"))

    def _speeds(self, file: Path, device: Device, name: str, quant: str) -> list[str]:
        prompt, generate = (512, 128) if device.is_gpu else (17, 2)
        result = self._lodger("bench", file, device.name, "--prompt", prompt, "--generate", generate)
        if result["backend"]["device"] != device.name:
            return [device.name, f"{name} {quant}", "does not fit", "", "", "", ""]
        speeds = [result[key] for key in ("prompt_tokens_per_second", "generate_tokens_per_second")]
        rate = result["generate_gigabytes_per_second"]
        label = device.name if device.is_gpu else f"{device.name}, NOT A GPU"
        figures = [f"{value:,.1f}" for value in (*speeds, rate)]
        return [label, f"{name} {quant}", *figures, *share_and_target(device, rate, TARGETS.get((name, quant)))]

    def _reply(self, file: Path, device: str) -> list[Any]:
        options: list[Argument] = ["--raw", "--temperature", 0, "--max-tokens", 3, "--logprobs", 20]
        steps: list[Any] = self._lodger("run", file, device, "More than a tile.", *options)["logprobs"]
        return steps

    def _distance(self, file: Path, device: Device, quant: str, on_cpu: list[Any] | None) -> str:
        if on_cpu is None:
            return ""
        distance = distance_of(self._reply(file, device.name), on_cpu)
        if not distance <= TOLERANCES[quant]:
            self.failures.append(f"On {device.name}, {quant}'s log-probabilities are {distance:.3f} from the CPU's.")
        return f"{distance:.4f}"


def share_and_target(device: Device, gigabytes_per_second: float, target: float | None) -> list[str]:
    if not device.is_gpu:
        return ["", ""]
    if not device.bandwidth:
        return ["give --bandwidth", ""]
    share = gigabytes_per_second * 1e9 / device.bandwidth
    if target is None or not device.name.startswith("cuda"):
        return [f"{share:.0%}", "none"]
    return [f"{share:.0%}", f"{target:.0%}" + ", missed" * (share < target)]


def distance_of(ours: list[Any], wanted: list[Any]) -> float:
    """The largest difference in a top five log-probability, for as long as the two replies have the same tokens."""
    distances = []
    for step, other in zip(ours, wanted, strict=False):
        known = {entry["id"]: entry["logprob"] for entry in other["top"]}
        distances += [abs(entry["logprob"] - known.get(entry["id"], math.inf)) for entry in step["top"][:5]]
        if step["id"] != other["id"]:
            break
    return float(max(distances, default=math.inf))


def parse_options() -> argparse.Namespace:
    build = ROOT if (ROOT / "bin").is_dir() else ROOT / "build" / "release"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=build, help="the folder with bin/lodger and bin/test_gpu")
    parser.add_argument("--device", action="append", help="such as cuda:0; by default every real GPU")
    parser.add_argument("--model", action="append", choices=MODELS, help="by default 1B and 8B")
    parser.add_argument("--quant", action="append", choices=TOLERANCES, help="by default both")
    parser.add_argument("--bandwidth", type=float, metavar="GB/S", help="of the memory, where no driver tells it")
    parser.add_argument("--tests", default="", metavar="FILTER", help="GoogleTest's filter, or 'none'")
    parser.add_argument("--work", type=Path, help="where the models are written, one at a time; up to 16 GB")
    options = parser.parse_args()
    options.build = options.build.resolve()
    for name in ("lodger", "test_gpu"):
        if not os.access(options.build / "bin" / name, os.X_OK):
            parser.error(f"{options.build / 'bin' / name} is not a program; run `make gpu-kit`")
    if options.bandwidth is not None and not options.bandwidth > 0:
        parser.error("--bandwidth must be more than 0")
    if options.work and not options.work.is_dir():
        parser.error(f"{options.work} is not a folder")
    return options


def left_out(devices: list[Device], absences: list[str]) -> list[str]:
    """What a check of the whole machine should reach and cannot: a GPU that is refused, or one way to NVIDIA's."""
    gaps = [f"Not checked: {absence}" for absence in absences if re.match(r"\w+:\d+: ", absence)]
    ways = {device.name.partition(":")[0] for device in devices if device.is_gpu and "NVIDIA" in device.driver}
    if ways:
        gaps += [f"No NVIDIA GPU was checked through {way}." for way in sorted({"cuda", "vulkan"} - ways)]
    return [f"{gap} To check only the others, name them with --device." for gap in gaps]


def choose_devices(options: argparse.Namespace) -> tuple[list[Device], list[str]]:
    """Also gives the failures so far."""
    devices, absences = find_devices(options.build / "bin" / "lodger")
    print(*(f"{device.name}: {device}" for device in devices), *absences, sep="\n", flush=True)
    if unknown := set(options.device or []) - {device.name for device in devices}:
        raise BenchError(f"There is no device {min(unknown)}.")
    chosen = [device for device in devices if (device.name in options.device if options.device else device.is_gpu)]
    if not chosen:
        raise BenchError("This machine has no real GPU. To try a software driver, name it with --device.")
    given = options.bandwidth and options.bandwidth * 1e9
    chosen = [replace(device, bandwidth=given or device.bandwidth) for device in chosen]
    return chosen, [] if options.device else left_out(devices, absences)


def check(options: argparse.Namespace) -> list[str]:
    devices, failures = choose_devices(options)
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        checker = Check(options.build / "bin", devices, Path(scratch).resolve(), failures)
        for device in devices if options.tests != "none" else []:
            checker.test(device, options.tests)
        rows = [COLUMNS]
        for name in options.model or ["1B", "8B"]:
            for quant in options.quant or TOLERANCES:
                rows += checker.measure(name, quant)
    print(aligned([row + [""] * (len(COLUMNS) - len(row)) for row in rows]))
    return checker.failures


def main() -> int:
    try:
        failures = check(parse_options())
    except (BenchError, OSError) as error:
        failures = [str(error)]
    except KeyboardInterrupt:
        return 130
    for failure in failures:
        note(failure)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
