"""Adapted models against PEFT, from each format of adapter on each format of base."""

import gguf
import numpy as np
import pytest

from tests.accuracy.oracle import assert_same_bits, normalised
from tests.adapters.conftest import logits, opened
from tests.support.adapters import (
    ADAPTERS,
    ENCODER_ADAPTERS,
    OTHER_SCALE,
    POSITIONS,
    SMOLLM_ADAPTER,
    write_gguf_adapter,
)
from tests.support.gguf_export import export_gguf
from tests.support.pooled_models import QUERIES, TEXTS

TOLERANCE = 0.03


def distance(rows, wanted):
    return np.abs(normalised(rows[POSITIONS]) - wanted).max()


def as_gguf(base, path, quant="F32"):
    with opened(base, quant=quant) as model:
        model.save(path)
    return path


@pytest.mark.parametrize("name", ADAPTERS)
def test_each_format_of_adapter_on_each_format_of_base_gives_the_log_probabilities_of_peft(
    written, expected, tmp_path, name
):
    case, files = ADAPTERS[name], written(name)
    adapters = [files.adapter] + ([case.write_gguf(files.base, tmp_path / "lora.gguf")] if case.architecture else [])
    assert distance(logits(files.base), expected[name]) > 10 * TOLERANCE
    assert distance(logits(files.base, lora=files.adapter, device="reference"), expected[name]) < TOLERANCE
    for base in (files.base, as_gguf(files.base, tmp_path / "base.gguf")):
        rows = [logits(base, lora=adapter) for adapter in adapters]
        assert distance(rows[0], expected[name]) < TOLERANCE, base
        assert_same_bits(rows[-1], rows[0])


def test_a_scale_gives_what_it_gives_in_peft(llama, expected):
    rows = logits(llama.base, lora={"path": llama.adapter, "scale": OTHER_SCALE})
    assert distance(rows, expected["llama.scaled"]) < TOLERANCE


@pytest.mark.parametrize("name", ["llama", "qwen3-tied-head", "qwen3.5"])
def test_a_quantised_base_takes_the_same_change(written, expected, tmp_path, name):
    files = written(name)
    rows = logits(files.base, lora=files.adapter, quant="Q8_0")
    rounding = distance(logits(files.base, quant="Q8_0"), normalised(logits(files.base)[POSITIONS]))
    assert distance(rows, expected[name]) < 2 * rounding
    saved = as_gguf(files.base, tmp_path / "base.gguf", "Q8_0")
    assert distance(logits(saved, lora=files.adapter), expected[name]) < 2 * rounding
    # PEFT's copy of the output matrix still counts as the base's own.
    assert np.isfinite(logits(as_gguf(files.base, tmp_path / "small.gguf", "Q4_0"), lora=files.adapter)).all()


def test_a_quantised_adapter_gives_the_bits_of_its_decoded_values(written, tmp_path):
    case, base, kind = ADAPTERS["smollm3"], written("smollm3").base, gguf.GGMLQuantizationType.Q8_0
    decoded = {name: gguf.dequantize(gguf.quantize(each, kind), kind) for name, each in case.gguf_tensors(base).items()}
    floats = write_gguf_adapter(tmp_path / "floats.gguf", "smollm3", decoded, {"adapter.lora.alpha": 16.0})
    assert_same_bits(logits(base, lora=case.write_gguf(base, tmp_path / "q8.gguf", "Q8_0")), logits(base, lora=floats))


def test_a_gguf_adapter_without_an_alpha_has_a_scale_of_one(llama, tmp_path):
    bare = write_gguf_adapter(tmp_path / "bare.gguf", "llama", ADAPTERS["llama"].gguf_tensors(llama.base), {})
    assert_same_bits(logits(llama.base, lora={"path": bare, "scale": 2}), logits(llama.base, lora=llama.adapter))


@pytest.mark.parametrize("name", ENCODER_ADAPTERS)
def test_an_encoder_gives_the_values_of_peft(expected, tmp_path, name):
    case = ENCODER_ADAPTERS[name]
    base = case.write_base(tmp_path / "base")
    with opened(base, lora=case.write(base, tmp_path / "adapter")) as model:

        def run(**options):
            if "rerank" in name:
                return np.array(model.rerank(QUERIES[0], TEXTS[:3], **options).scores)
            return np.array(model.embed(TEXTS[:3], normalize=False, **options).vectors)

        assert np.abs(run() - expected[name]).max() < 0.003
        assert np.abs(run(lora=False) - expected[name]).max() > 0.1


@pytest.fixture(params=["folder", pytest.param("gguf", marks=pytest.mark.slow)])
def smollm_base(request, smollm, tmp_path):
    path = tmp_path / "base.gguf"
    yield smollm if request.param == "folder" else export_gguf(smollm, path, "BF16", "smollm")
    path.unlink(missing_ok=True)


def test_smollm_gives_the_log_probabilities_of_peft(smollm, smollm_base, expected, tmp_path):
    def distance_with(adapter):
        rows = normalised(logits(smollm_base, expected["smollm.ids"].tolist(), threads=2, lora=adapter))
        return np.abs(np.take_along_axis(rows, expected["smollm.top"], axis=1) - expected["smollm"]).max()

    assert distance_with(None) > 10 * TOLERANCE
    assert distance_with(SMOLLM_ADAPTER.write(smollm, tmp_path / "adapter")) < TOLERANCE
    assert distance_with(SMOLLM_ADAPTER.write_gguf(smollm, tmp_path / "adapter.gguf")) < TOLERANCE
