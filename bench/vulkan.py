"""Lodger and llama.cpp's Vulkan build, each with a whole model on the same device."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.devices import Device, find_devices
from bench.engines import Lodger, Sample
from bench.workspace import Argument, BenchError, Workspace, note, run

PEER_PACKAGE = "llama.cpp=9222"
REPEATS = 3  # a GPU's clock takes a while to rise


def best_device(lodger: Lodger) -> Device:
    devices, absences = find_devices(lodger.program)
    for device in devices:
        if device.name.startswith("vulkan"):
            return device
    raise BenchError(" ".join(["There is no Vulkan device.", *(why for why in absences if why.startswith("vulkan"))]))


@dataclass(frozen=True)
class Race:
    lodger: Lodger
    workspace: Workspace
    device: Device
    file: Path
    prompt: int
    generate: int

    def ours(self) -> Sample:
        sizes: list[Argument] = ["--prompt", self.prompt, "--generate", self.generate, "--repeat", REPEATS]
        options: list[Argument] = ["--device", self.device.name, "--cache-dir", self.lodger.cache, "--json"]
        result = json.loads(run(self.lodger.program, "bench", self.file, *sizes, *options))
        if result["backend"]["device"] != self.device.name:
            raise BenchError(
                f"The model does not fit in {self.device.product}: it ran on {result['backend']['device']}."
            )
        return {"prompt": result["prompt_tokens_per_second"], "generation": result["generate_tokens_per_second"]}

    def theirs(self, flash_attention: int) -> Sample:
        options: list[Argument] = ["-m", self.file, "-ngl", 999, "-dev", "Vulkan0", "-fa", flash_attention]
        sizes: list[Argument] = ["-p", self.prompt, "-n", self.generate, "-r", REPEATS]
        return read_peer(self._run(self._peer(), *options, *sizes, "-o", "jsonl"), self.device)

    def peer_name(self, flash_attention: int) -> str:
        return f"llama.cpp {'from PEER' if self._given() else PEER_PACKAGE.partition('=')[2]} -fa {flash_attention}"

    def _run(self, *command: Argument) -> str:
        """Both count devices in the loader's order."""
        return run("env", f"GGML_VK_VISIBLE_DEVICES={self.device.name.partition(':')[2]}", *command)

    def _given(self) -> Path | None:
        program = self.workspace.peer and self.workspace.peer / "bin" / "llama-bench"
        return program if program and "Vulkan0" in self._run(program, "--list-devices") else None

    def _peer(self) -> Path:
        if given := self._given():
            return given
        folder = self.workspace.folder / "llama.cpp-vulkan"
        if not (folder / "installed").exists():
            if not shutil.which("micromamba"):
                raise BenchError("Install micromamba, or set PEER to a llama.cpp build made with -DGGML_VULKAN=ON.")
            note(f"Installing conda-forge's {PEER_PACKAGE} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            run("micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge", PEER_PACKAGE)
            (folder / "installed").touch()
        return folder / "bin" / "llama-bench"


def read_peer(output: str, device: Device) -> Sample:
    """Like Lodger's, the figures are medians."""
    prompt, generation = map(json.loads, output.splitlines())
    if device.product not in prompt["gpu_info"]:
        raise BenchError(f"llama.cpp ran on {prompt['gpu_info'] or 'the CPU'}, and Lodger on {device.product}.")
    return {"prompt": median(prompt["samples_ts"]), "generation": median(generation["samples_ts"])}
