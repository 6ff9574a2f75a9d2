"""The shipped commands run wherever they are unpacked, on any CPU of their kind, and give the native build's bits."""

import os

import numpy as np
import pytest

from tests.conftest import unavailable
from tests.support.native import open_model
from tests.wheels.shipped import output_of, reply
from tests.windows.conftest import wine  # noqa: F401
from tests.windows.wine import windows_path

ARM_ROOT = "/usr/aarch64-linux-gnu"
KINDS = pytest.mark.parametrize("kind", ["wheel", "archive"])


@pytest.fixture(scope="module")
def expected(lodger_bin, model):
    return reply(lodger_bin, model=model)


@KINDS
def test_x86_64_generates_here_and_without_avx(unpack, kind, model, expected, tool):
    command = unpack("manylinux", kind).command
    assert reply(command, model=model) == expected
    assert reply(tool("qemu-x86_64"), "-cpu", "Nehalem", command, model=model) == expected


@KINDS
@pytest.mark.parametrize("cpu", ["cortex-a53", "max,pauth=off"])
def test_aarch64_generates(unpack, kind, cpu, model, expected, tool):
    command = unpack("arm64", kind).command
    if not os.path.isdir(ARM_ROOT):
        unavailable("libc6-arm64-cross is not installed")
    assert reply(tool("qemu-aarch64"), "-L", ARM_ROOT, "-cpu", cpu, command, model=model) == expected


@KINDS
def test_windows_generates(unpack, kind, model, expected, request):
    command = unpack("windows", kind).command
    emulator = request.getfixturevalue("wine")
    assert reply(emulator.program, command, model=windows_path(model), **emulator.environment) == expected


@KINDS
def test_the_command_uses_the_library_that_came_with_it(unpack, kind, tool):
    shipped = unpack("manylinux", kind)
    (line,) = [line for line in output_of(tool("ldd"), shipped.command).splitlines() if "liblodger" in line]
    assert str(shipped.folder) in line


@pytest.mark.parametrize("quant", [{}, {"quant": "Q8_0"}, {"quant": "Q4_K_M"}], ids=["BF16", "Q8_0", "Q4_K_M"])
def test_clangs_wheel_gives_the_logits_of_the_native_build(unpack, lodger_lib, model, quant, monkeypatch):
    def logits(library):
        with open_model(library, model, no_cache=True, **quant) as loaded:
            # A long prompt and a single token take different kernels.
            return np.concatenate([loaded.logits(range(70)), loaded.logits([5])])

    wanted = logits(lodger_lib)
    assert wanted.std() > 0.1
    for cap in ("portable", "avx2", "avx-vnni", ""):
        monkeypatch.setenv("LODGER_CPU", cap)
        assert logits(unpack("manylinux", "wheel").library).tobytes() == wanted.tobytes(), cap
