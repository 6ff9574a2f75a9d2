"""Flaws that Transformers overlooks in a Llama or a Mistral leave it running as there."""

import json
from dataclasses import replace

import gguf
import numpy as np
import pytest

from tests.support.families import FULL, SLIDING
from tests.support.gguf_export import export_gguf
from tests.support.native import open_model
from tests.support.pooled_models import POOLED
from tests.support.random_models import MODELS, write_checkpoint

BY_NAME = {case.name: case for case in MODELS}


def run(library, path):
    with open_model(library, path, no_cache=True, threads=1) as model:
        return model.logits(range(80), 70).tobytes(), model.describe()["warnings"]


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_a_missing_bias_counts_as_zero_with_a_warning(lodger_lib, tmp_path, form):
    case, bias = BY_NAME["biases"], "model.layers.1.self_attn.o_proj.bias"
    others = {name: values for name, values in case.weights().items() if name != bias}
    results = []
    for name, tensors in {"zero": others | {bias: np.zeros(case.hidden, np.float32)}, "missing": others}.items():
        path = case.write(tmp_path / name)
        write_checkpoint(path, case.config(), tensors, case.dtype)
        if form == "gguf":
            path = export_gguf(path, tmp_path / f"{name}.gguf", "F32", "gpt-2")
        results.append(run(lodger_lib, path))
    (expected, none), (logits, [warning]) = results
    assert (logits, none) == (expected, [])
    assert (bias if form == "folder" else "blk.1.attn_output.bias") in warning


@pytest.mark.parametrize("name", ["plain", "mistral"])
@pytest.mark.parametrize(
    ("change", "warned"),
    [({"rope_scaling": {"factor": 2.0}}, ["rope_type"]), ({"layer_types": [SLIDING, FULL]}, [])],
    ids=["a factor with no type", "sliding layers with no window"],
)
def test_half_a_setting_changes_nothing(lodger_lib, tmp_path, name, change, warned):
    case = BY_NAME[name]
    logits, warnings = run(lodger_lib, replace(case, settings=case.settings | change).write(tmp_path / "odd"))
    assert logits == run(lodger_lib, case.write(tmp_path / "usual"))[0]
    assert all(word in warning for word, warning in zip(warned, warnings, strict=True))


def test_a_llama_with_a_head_generates_whatever_its_pooling(lodger_lib, tmp_path):
    folder = BY_NAME["plain"].write(tmp_path / "model")
    plain = export_gguf(folder, tmp_path / "plain.gguf", "F32", "gpt-2")
    pooled = export_gguf(folder, tmp_path / "pooled.gguf", "F32", "gpt-2", gguf.PoolingType.MEAN)
    expected = run(lodger_lib, folder)
    (folder / "modules.json").write_text(json.dumps(POOLED["bert-mean"].files["modules.json"]))
    assert run(lodger_lib, folder) == expected
    assert run(lodger_lib, pooled) == run(lodger_lib, plain)
