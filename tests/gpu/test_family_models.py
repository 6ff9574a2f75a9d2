"""Each family's small model on a device, against Transformers and the CPU."""

import numpy as np
import pytest

from tests.accuracy.oracle import TOLERANCE, expected, normalised
from tests.gpu.jobs import perform
from tests.gpu.targets import GPU_TOLERANCE
from tests.support.families import FAMILIES

# Past the first page and most windows. Phi-4-mini's numbers depend on the length of its whole prompt.
TOKENS = 65
WHOLE = ["phi4-mini"]
IN_HALVES = [name for name, case in FAMILIES.items() if case.dtype != "F32"]
HALVES_TOKENS = 17


@pytest.fixture(scope="module")
def jobs(folder_of):
    def widened(case):
        tokens = case.prompt()[: None if case.name in WHOLE else TOKENS]
        first = max(len(tokens) - TOKENS, 0)
        return {"options": {"quant": "F32"}, "tokens": tokens, "first": first, "prompt": tokens[:3], "generate": 3}

    def stored(case):
        return {"tokens": case.prompt()[: None if case.name in WHOLE else HALVES_TOKENS], "first": 0}

    return {
        f"{name} {how.__name__}": {"path": folder_of(name)} | how(FAMILIES[name])
        for how, names in ((widened, FAMILIES), (stored, IN_HALVES))
        for name in names
    }


@pytest.fixture(scope="module", params=["vulkan", "cuda"])
def results(request, jobs, tmp_path_factory):
    return request.getfixturevalue(request.param).run(tmp_path_factory.mktemp("results"), jobs)


def assert_near_transformers(case, job, logits, tolerance):
    known = {
        position - job["first"]: row
        for position, row in zip(case.positions(), expected(case), strict=True)
        if job["first"] <= position < len(job["tokens"])
    }
    assert len(known) >= 2
    np.testing.assert_allclose(normalised(logits[list(known)]), list(known.values()), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", FAMILIES)
def test_in_f32_it_meets_the_cpus_own_bound_and_gives_its_reply(results, jobs, lodger_lib, name):
    job, ours = jobs[f"{name} widened"], results[f"{name} widened"]
    assert_near_transformers(FAMILIES[name], job, ours["logits"], TOLERANCE)
    on_cpu = perform(lodger_lib, "cpu", job)
    np.testing.assert_allclose(normalised(ours["logits"]), normalised(on_cpu["logits"]), rtol=0, atol=TOLERANCE)
    assert list(ours["reply"]) == on_cpu["reply"] and len(on_cpu["reply"]) == 3


# Tensor cores take 11 bits of each input of these weights.
@pytest.mark.parametrize("name", IN_HALVES)
def test_in_f16_or_bf16_it_stays_near_transformers(results, jobs, name):
    assert_near_transformers(FAMILIES[name], jobs[f"{name} stored"], results[f"{name} stored"]["logits"], GPU_TOLERANCE)
