"""On the CPU, a real model's logits do not depend on threads, batch or instruction set."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.native import open_model

FIXTURE = Path(__file__).parent.parent / "fixtures" / "accuracy" / "smollm.jsonl"
CASE = json.loads(FIXTURE.read_text().splitlines()[0])
TOKENS = CASE["ids"] + [step[0][0] for step in CASE["steps"]]

pytestmark = pytest.mark.parametrize("quant", [None, "Q8_0", "Q4_0", "Q4_K_M"])


@pytest.fixture
def open_smollm(lodger_lib, smollm, quant):
    stored = {"quant": quant} if quant else {}
    return lambda **options: open_model(lodger_lib, smollm, device="cpu", **stored, **options)


def fingerprint(logits):
    assert np.isfinite(logits).all() and logits.std() > 1
    return hashlib.sha256(logits.tobytes()).hexdigest()


def test_one_two_and_three_threads_give_the_same_bits(open_smollm):
    results = {}
    for threads in (1, 2, 3):
        with open_smollm(threads=threads) as model:
            # A long prompt and a single token take different kernels.
            results[threads] = fingerprint(model.logits(TOKENS[:70], 60)), fingerprint(model.logits(TOKENS[:1]))
    assert results[1] == results[2] == results[3]


def test_batches_of_any_size_give_the_same_bits(open_smollm):
    with open_smollm() as model:
        together = model.logits(TOKENS[:40])
        for count in (1, 2, 3, 8, 9, 33):
            assert fingerprint(model.logits(TOKENS[:count])) == fingerprint(together[:count]), count


def test_every_instruction_set_gives_the_same_bits(open_smollm, monkeypatch):
    results, backends = {}, {}
    for cap in ("portable", "avx2", ""):
        monkeypatch.setenv("LODGER_CPU", cap)
        with open_smollm() as model:
            results[cap] = fingerprint(model.logits(TOKENS[:3], 2))
            backends[cap] = model.describe()["backend"]
    if not {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("this CPU runs only the portable kernels")
    assert backends["portable"] != backends["avx2"]
    assert results["portable"] == results["avx2"] == results[""]
