"""Quantised weights and contexts stay close to the originals, and a saved GGUF file is the same model."""

import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest

import lodger
from tests.accuracy.oracle import assert_matches_transformers, assert_same_bits, expected, logits, normalised
from tests.support.families import FAMILIES, IN_BLOCKS

TOKENS = 100
# What GGUF, as llama.cpp reads it, has no way to say.
UNSAVED = {
    "qwen2-window": "layer_types",
    "qwen3-moe-unnormalised": "norm_topk_prob",
    "qwen3-moe-dense-layers": "mlp_only_layers",
    "qwen3.5": "linear_value_head_dim",
    "smollm3-own-pattern": "no_rope_layers",
    "gemma3-own-scale": "query_pre_attn_scalar",
    "lfm2-biases": "bias",
}


def divergence(wanted, rows):
    """The median over positions, since rounding may tip a few tokens to another expert."""
    wanted = normalised(wanted)
    return np.median((np.exp(wanted) * (wanted - normalised(rows))).sum(axis=1))


def with_rows_of_256(case):
    wider = {key: 256 for key in ("hidden_size", "moe_intermediate_size") if key in case.settings}
    heads = {} if "head_dim" in case.settings else {"num_attention_heads": 8}
    return replace(case, dtype="F32").changed(**wider, **heads)


def rounded_by_gguf(tensors, name):
    kind = gguf.GGMLQuantizationType[name]
    matrices = {key: values for key, values in tensors.items() if values.ndim > 1 and values.shape[-1] % 32 == 0}
    return tensors | {key: gguf.dequantize(gguf.quantize(values, kind), kind) for key, values in matrices.items()}


# Random models differ tenfold in how much rounding moves them, so each is measured against itself with its matrices
# rounded by the gguf package. Lodger also rounds their inputs to 8 bits, which at Q8_0 costs as much again, or more.
@pytest.mark.parametrize(("quant", "yardstick", "allowance"), [("Q8_0", "Q8_0", 4), ("Q4_K_M", "Q4_0", 1)])
@pytest.mark.parametrize("name", [name for name in IN_BLOCKS if name not in {*UNSAVED, "phi4-mini-short"}])
def test_quantised_weights_stay_close_and_are_saved_as_they_run(
    lodger_lib, lodger_bin, tmp_path, name, quant, yardstick, allowance
):
    case = with_rows_of_256(FAMILIES[name]) if quant == "Q4_K_M" else replace(FAMILIES[name], dtype="F32")
    tensors = case.weights()
    folder, saved = case.write(tmp_path / "exact", tensors), tmp_path / "model.gguf"
    exact, ours = (logits(lodger_lib, folder, case, TOKENS, quant=chosen) for chosen in (None, quant))
    theirs = logits(lodger_lib, case.write(tmp_path / "rounded", rounded_by_gguf(tensors, yardstick)), case, TOKENS)
    assert 0 < divergence(exact, ours) < allowance * divergence(exact, theirs)

    subprocess.run([lodger_bin, "quantize", folder, saved, "--quant", quant, "--threads", "1"], check=True)
    if case.family == "qwen3_5":
        # GGUF has the value heads in another order, so the sum over them rounds differently.
        assert divergence(ours, logits(lodger_lib, saved, case, TOKENS)) < divergence(exact, ours) / 10
    else:
        assert_same_bits(logits(lodger_lib, saved, case, TOKENS), ours)


@pytest.mark.parametrize("name", IN_BLOCKS)
def test_a_context_of_eight_bits_stays_close_to_transformers(lodger_lib, folder_of, name):
    case = FAMILIES[name]
    f16, q8_0 = (logits(lodger_lib, folder_of(name), case, kv=kv)[case.positions()] for kv in ("f16", "q8_0"))
    assert not np.array_equal(f16, q8_0)
    assert divergence(expected(case), q8_0) < 0.001


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_file_matches_transformers_or_is_refused(lodger_lib, folder_of, monkeypatch, tmp_path, name):
    monkeypatch.setenv("LODGER_LIBRARY", str(lodger_lib))
    path = tmp_path / "model.gguf"
    with lodger.Model(folder_of(name), quant="F32", no_cache=True) as model:
        if name in UNSAVED:
            with pytest.raises(lodger.UnsupportedError, match=UNSAVED[name]):
                model.save(path)
            assert not path.exists()
        else:
            model.save(path)
            assert_matches_transformers(lodger_lib, path, FAMILIES[name])
