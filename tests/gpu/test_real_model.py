"""SmolLM2-135M-Instruct on a device, against the CPU."""

import numpy as np
import pytest
from tokenizers import Tokenizer

from bench.texts import help_text
from tests.accuracy.oracle import normalised
from tests.accuracy.test_smollm import CASES
from tests.gpu.jobs import perform
from tests.gpu.targets import GPU_TOLERANCE

STORY = CASES[2]["ids"]
OPENING = [6403, 1980]  # Once upon


def both(target, lodger_lib, tmp_path, job):
    return target.run(tmp_path, {"job": job})["job"], perform(lodger_lib, "cpu", job)


def divergence(wanted, logits):
    return (np.exp(wanted) * (wanted - normalised(logits))).sum(axis=1).mean()


def test_unquantised_on_vulkan_its_top_five_are_the_cpus(vulkan, lodger_lib, smollm, tmp_path):
    job = {"path": smollm, "tokens": STORY, "prompt": OPENING, "generate": 3}
    ours, on_cpu = both(vulkan, lodger_lib, tmp_path, job)
    got, wanted = normalised(ours["logits"]), normalised(on_cpu["logits"])
    for rows in (got, wanted):
        top = np.argsort(-rows, axis=1)[:, :5]
        assert np.abs(np.take_along_axis(got - wanted, top, axis=1)).max() < GPU_TOLERANCE
    assert list(ours["reply"]) == on_cpu["reply"] and len(on_cpu["reply"]) == 3


# At Q8_0, much of the divergence is chance in rounding the inputs. The ratio's standard error is then 0.10 on 64
# tokens, and 0.05 on 256.
@pytest.mark.parametrize(("quant", "count"), [("Q8_0", 256), ("Q4_K_M", 64)])
def test_quantised_on_vulkan_it_diverges_no_more_than_on_the_cpu(vulkan, lodger_lib, smollm, tmp_path, quant, count):
    tokens = Tokenizer.from_file(str(smollm / "tokenizer.json")).encode(help_text()[:3000]).ids
    job = {"path": smollm, "tokens": tokens[:count]}
    exact = normalised(perform(lodger_lib, "cpu", job)["logits"])
    results = both(vulkan, lodger_lib, tmp_path, job | {"options": {"quant": quant}})
    ours, on_cpu = (divergence(exact, result["logits"]) for result in results)
    print(f"KL divergence: {ours:.6f}, and {on_cpu:.6f} on the CPU")
    assert 0 < ours <= 1.1 * on_cpu


def test_on_cuda_its_greedy_tokens_are_the_cpus(cuda, lodger_lib, smollm, tmp_path):
    ours, on_cpu = both(cuda, lodger_lib, tmp_path, {"path": smollm, "prompt": OPENING, "generate": 3})
    assert list(ours["reply"]) == on_cpu["reply"] and len(set(on_cpu["reply"])) == 3
