"""The one build runs on older CPUs, which QEMU plays, and gives the bits that it gives here."""

import json
import platform
import subprocess

import pytest

from tests.support.random_models import RandomModel

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 build")]

MODEL = RandomModel("older-cpus", hidden=256, heads=4, kv_heads=2, head_size=64, feed_forward=256, dtype="BF16")


@pytest.mark.parametrize("quant", [[], ["--quant", "Q8_0"], ["--quant", "Q4_K_M"]], ids=["BF16", "Q8_0", "Q4_K_M"])
@pytest.mark.parametrize("cpu", ["Nehalem", "SandyBridge", "Haswell"])  # no AVX, AVX alone, AVX2
def test_an_older_cpu_gives_the_same_reply_and_log_probabilities(lodger_bin, tool, tmp_path, cpu, quant):
    options = ["--raw", "--json", "--logprobs", "3", "--seed", "1", "--max-tokens", "8", "--no-cache", *quant]
    command = [lodger_bin, "run", MODEL.write(tmp_path), "The rain in Spain stays mainly in the plain", *options]
    native, emulated = (
        json.loads(subprocess.check_output([*emulator, *command], stdin=subprocess.DEVNULL, timeout=300))
        for emulator in ([], [tool("qemu-x86_64"), "-cpu", cpu])
    )
    assert len(native["logprobs"]) == 8
    assert emulated["logprobs"] == native["logprobs"]
