"""Each Arm instruction set gives the bits that this machine's build gives."""

import itertools
import json
import subprocess

import numpy as np
import pytest

from bench import random_gguf
from tests.accuracy.test_same_bits import TOKENS
from tests.support.families import EVERY_KERNEL, FAMILIES
from tests.support.native import open_model
from tests.support.random_models import RandomModel

pytestmark = pytest.mark.slow

FORMATS = ["F32", "F16", "BF16", *random_gguf.HALF_OFFSETS, "MXFP4"]
SHAPE = random_gguf.Shape(layers=1, hidden=256, feed_forward=256, heads=4, kv_heads=2, vocabulary=300)
FOLDER = RandomModel("arm", hidden=256, heads=4, kv_heads=2, head_size=64, feed_forward=256, layers=1, dtype="BF16")


def in_batches(tokens, sizes):
    rest = iter(tokens)
    return [list(itertools.islice(rest, size)) for size in sizes]


@pytest.fixture
def compare(arm, cpu, lodger_lib):
    def compare(model, tokens, sizes, **options):
        batches = in_batches(tokens, sizes)
        with open_model(lodger_lib, model, **options) as native:
            wanted = native.logits(tokens[: sum(sizes)])
        assert np.isfinite(wanted).all() and wanted.std() > 0.1
        got = arm.logits(cpu, model, batches, **options)
        np.testing.assert_array_equal(got.view(np.uint32), wanted.view(np.uint32))

    return compare


@pytest.fixture(scope="module")
def random_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")

    def make(kind):
        path = folder / f"{kind}.gguf"
        if not path.exists():
            random_gguf.write(SHAPE, kind, str(path))
        return path

    return make


@pytest.fixture(scope="module")
def quantised_smollm(lodger_bin, smollm, tmp_path_factory):
    """It holds Q8_0, Q5_0, Q4_K and Q6_K."""
    path = tmp_path_factory.mktemp("smollm") / "model.gguf"
    subprocess.run([lodger_bin, "quantize", smollm, path, "--quant", "Q4_K_M"], check=True, capture_output=True)
    yield path
    path.unlink()


def test_the_real_model_for_a_prompt_and_then_single_steps(compare, quantised_smollm):
    # The native run leaves its packed weights in the cache, which spares QEMU that work.
    compare(quantised_smollm, TOKENS, [12, 1, 1])


@pytest.mark.parametrize("kind", FORMATS)
def test_every_weight_format_in_batches_of_every_kernel(compare, random_file, kind):
    compare(random_file(kind), list(range(100, 140)), [13, 1, 2, 3, 8, 1], no_cache=True, threads=1)


@pytest.mark.parametrize("kv", ["f16", "q8_0"])
def test_both_kinds_of_cache_past_the_first_span(compare, tmp_path, kv):
    model = RandomModel("arm-attention", hidden=32, heads=3, kv_heads=1, head_size=64, feed_forward=32, layers=1)
    compare(model.write(tmp_path), model.prompt(), [29] * 9 + [1, 2, 1], kv=kv, threads=2)


@pytest.mark.parametrize(("name", "quant"), EVERY_KERNEL)
def test_the_steps_of_the_other_families(compare, tmp_path, name, quant):
    case = FAMILIES[name]
    compare(case.write(tmp_path), case.prompt(), [29, 1, 2, 8, 1], quant=quant, threads=1)


@pytest.mark.parametrize("quant", ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"])
def test_the_command_quantises_packs_and_samples_alike(arm, lodger_bin, tmp_path, monkeypatch, quant):
    options = ["--raw", "--json", "--logprobs", "3", "--seed", "1", "--max-tokens", "4", "--quant", quant]
    arguments = ["run", FOLDER.write(tmp_path / "model"), "The rain in Spain", *options]
    monkeypatch.setenv("LODGER_CACHE", str(tmp_path / "native"))
    native = json.loads(subprocess.check_output([lodger_bin, *arguments], stdin=subprocess.DEVNULL))
    emulated = json.loads(arm.output("cortex-a53", "lodger", *arguments, LODGER_CACHE=str(tmp_path / "arm")).stdout)
    assert len(native["logprobs"]) == 4
    assert emulated["logprobs"] == native["logprobs"]
    (native_pack,), (arm_pack,) = ((tmp_path / name).rglob("*.pack") for name in ("native", "arm"))
    assert arm_pack.read_bytes() == native_pack.read_bytes()
