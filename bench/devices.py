"""The devices that Lodger can reach through Vulkan and CUDA."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.workspace import failure

KINDS = ["discrete", "integrated", "other", "software"]


@dataclass(frozen=True)
class Device:
    name: str
    product: str
    driver: str
    kind: str
    memory_bytes: int
    bandwidth: float | None  # in bytes a second

    @property
    def is_gpu(self) -> bool:
        """The stand-in for NVIDIA's driver has to pass for a discrete GPU."""
        return self.kind != "software" and "stand-in" not in self.product.lower()

    def __str__(self) -> str:
        return f"{self.product} ({self.driver}){'' if self.is_gpu else ', which is NOT A GPU'}"


def find_devices(lodger: Path) -> tuple[list[Device], list[str]]:
    """Those that can be opened, best first, and why others cannot."""
    command = ["env", "LODGER_GPU=on", "LODGER_SELF_TEST=off", str(lodger), "doctor", "--json"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if not done.stdout:
        raise failure(command, done.returncode, done.stderr)
    entries = json.loads(done.stdout)["devices"]
    # Vulkan does not tell a bandwidth, but CUDA does for the same card.
    bandwidths = {
        entry["uuid"]: entry["bandwidth"] for entry in entries if entry.get("uuid") and entry.get("bandwidth")
    }
    devices = [
        Device(
            **{key: entry[key] for key in ("name", "product", "driver", "kind", "memory_bytes")},
            bandwidth=entry.get("bandwidth") or bandwidths.get(entry["uuid"]),
        )
        for entry in entries
        if ":" in entry["name"] and entry["usable"]
    ]
    absences = [f"{entry['name']}: {entry['reason']}" for entry in entries if not entry["usable"]]
    return sorted(devices, key=lambda device: KINDS.index(device.kind)), absences
