"""Each decoder family, from its Hugging Face folder, against Transformers and against itself."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import lodger
from tests.accuracy.oracle import assert_matches_transformers, assert_same_bits, logits, resaved
from tests.support.families import FAMILIES, IN_BLOCKS
from tests.support.family_tensors import text_shapes

# Past every window and the first page.
SHORT = 80
# Float and quantised weights take different kernels.
STORED = [(name, None) for name in FAMILIES] + [(name, "Q4_0") for name in IN_BLOCKS]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", FAMILIES)
def test_folder_gives_the_log_probabilities_of_transformers(lodger_lib, folder_of, name, device):
    assert_matches_transformers(lodger_lib, folder_of(name), FAMILIES[name], device=device)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_config_as_transformers_saves_it_today_gives_the_same_bits(lodger_lib, folder_of, tmp_path, name):
    case, copy = FAMILIES[name], shutil.copytree(folder_of(name), tmp_path / "copy")
    (copy / "config.json").write_text(json.dumps(resaved("families")[name]))
    assert_same_bits(logits(lodger_lib, copy, case), logits(lodger_lib, folder_of(name), case))


def renamed(case, old, new):
    return {name.replace(old, new): values for name, values in case.weights().items()}


def fused(case):
    """The experts of a model that stores them apart, in the two tensors a layer that Transformers holds."""
    apart, tensors = case.weights(), {}
    for name, shape in text_shapes(case.config(), fused_experts=True).items():
        prefix, _, last = name.rpartition(".")
        parts = {"gate_up_proj": ["gate_proj", "up_proj"], "down_proj": ["down_proj"]}.get(last)
        pieces = (
            [f"{prefix}.{expert}.{part}.weight" for expert in range(shape[0]) for part in parts] if parts else [name]
        )
        tensors[name] = np.concatenate([apart[piece] for piece in pieces]).reshape(shape)
    return tensors


def only_text(case):
    return {name: values for name, values in case.weights().items() if name in text_shapes(case.config())}


LAYOUTS = {
    "qwen3-moe": fused,
    "gemma3-multimodal": lambda case: renamed(case, "language_model.model.", "model.language_model."),
    "gemma4-multimodal": only_text,
    "qwen3.5-multimodal": only_text,
    # Saved from the text model alone, after loading a multimodal checkpoint.
    "qwen3.5": lambda case: renamed(case, "model.", "model.language_model."),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_another_layout_of_the_same_tensors_gives_the_same_bits(lodger_lib, folder_of, tmp_path, name):
    case = FAMILIES[name]
    tensors = LAYOUTS[name](case)
    assert tensors.keys() != case.weights().keys()
    other = replace(case, shards=1).write(tmp_path, tensors)
    assert_same_bits(logits(lodger_lib, other, case, SHORT), logits(lodger_lib, folder_of(name), case, SHORT))


@pytest.mark.parametrize("kind", ["su", "yarn"])
def test_the_first_names_of_long_rope_give_the_same_bits(lodger_lib, folder_of, tmp_path, kind):
    case = FAMILIES["phi4-mini"]
    older = case.changed(rope_scaling=case.settings["rope_scaling"] | {"type": kind}).write(tmp_path)
    assert_same_bits(logits(lodger_lib, older, case), logits(lodger_lib, folder_of(case.name), case))


def test_long_rope_begins_with_the_first_token_past_the_original_length(lodger_lib, folder_of):
    whole, past, within = (
        logits(lodger_lib, folder_of("phi4-mini"), FAMILIES["phi4-mini"], n) for n in (None, 129, 128)
    )
    assert_same_bits(past, whole[:129])
    assert np.abs(within - whole[:128]).max() > 0.1


@pytest.mark.parametrize(("name", "quant"), STORED)
def test_threads_and_instruction_sets_give_the_same_bits(lodger_lib, folder_of, monkeypatch, name, quant):
    def run(tokens, **options):
        return logits(lodger_lib, folder_of(name), FAMILIES[name], tokens, quant=quant, **options)

    first = run(SHORT)
    assert_same_bits(run(SHORT, threads=3), first)
    for cap, tokens in [("avx2", SHORT), ("portable", 10)]:
        monkeypatch.setenv("LODGER_CPU", cap)
        assert_same_bits(run(tokens), first[:tokens])


@pytest.mark.parametrize(("name", "quant"), STORED)
def test_generating_gives_the_bits_of_one_prompt(lodger_lib, folder_of, monkeypatch, name, quant):
    monkeypatch.setenv("LODGER_LIBRARY", str(lodger_lib))
    case = FAMILIES[name]

    def complete(prompt, tokens):
        with lodger.Model(folder_of(name), threads=1, no_cache=True, quant=quant) as model:
            return model.complete(prompt, max_tokens=tokens, ignore_eos=True, seed=1, temperature=1, logprobs=20)

    # Phi-4-mini's reply passes the length at which every position changes to long_factor.
    prompt = case.prompt()[: 100 if name == "phi4-mini" else 5]
    reply = complete(prompt, SHORT)
    for count in (1, 28, 29, SHORT - 1):
        assert complete(prompt + reply.tokens[:count], 1).logprobs[0]["top"] == reply.logprobs[count]["top"], count
