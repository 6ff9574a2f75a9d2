"""The Arm build under QEMU. `make test-arm` runs this folder; LODGER_ARM_BUILD names the build."""

import os

import pytest

from tests.arm.qemu import SETS, SYSTEM_ROOT, Arm
from tests.conftest import ROOT, built, unavailable


@pytest.fixture(scope="session")
def arm_build():
    return built(ROOT / os.environ.get("LODGER_ARM_BUILD", "build/arm64"))


@pytest.fixture(scope="session")
def arm(tool, arm_build):
    if not (SYSTEM_ROOT / "lib/ld-linux-aarch64.so.1").exists():
        unavailable("libc6-arm64-cross is not installed")
    return Arm(tool("qemu-aarch64"), arm_build)


@pytest.fixture(params=SETS)
def cpu(request):
    return request.param
