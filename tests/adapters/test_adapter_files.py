"""Adapters as people really save them work, and all that cannot be applied is refused by name."""

import json
import random
import re
import shutil

import numpy as np
import pytest

from lodger import BadModelError, LodgerError, NotFoundError, UnsupportedError
from tests.accuracy.oracle import assert_same_bits
from tests.adapters.conftest import logits, opened
from tests.support.adapters import ADAPTERS, PREFIX, TOKENS, write_gguf_adapter

QUERY = "model.layers.0.self_attn.q_proj"


def ones(*shape):
    return np.ones(shape, np.float32)


def pair(module, rows, columns, rank=8):
    return {f"{module}.lora_A.weight": ones(rank, columns), f"{module}.lora_B.weight": ones(rows, rank)}


def refused(base, adapter, kind, message):
    with pytest.raises(kind, match=message) as caught:
        logits(base, lora=adapter)
    assert str(adapter) in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("_A.weight", "_A.default.weight"),
        (PREFIX, ""),
        (PREFIX, f"_orig_mod.{PREFIX}"),
        (PREFIX, f"{PREFIX}_orig_mod."),
    ],
)
def test_other_spellings_of_the_names_give_the_same_bits(llama, tmp_path, old, new):
    tensors = {name.replace(old, new): values for name, values in llama.tensors.items()}
    other = ADAPTERS["llama"].write(llama.base, tmp_path / "other", llama.config, tensors)
    assert_same_bits(logits(llama.base, lora=other), logits(llama.base, lora=llama.adapter))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_windows_saved_gives_the_same_bits(llama, tmp_path, encoding):
    copy = shutil.copytree(llama.adapter, tmp_path / "Žé 模型 🙂")
    (copy / "adapter_config.json").write_text(json.dumps(llama.config, indent=2), encoding, newline="\r\n")
    assert_same_bits(logits(llama.base, lora=copy), logits(llama.base, lora=llama.adapter))


def test_what_text_does_not_use_is_left_out(written, tmp_path):
    """A tower, and keys and values for a layer that shares another's."""
    files = written("gemma4")
    spare = pair("model.vision_tower.layers.0.q_proj.linear", 4, 4) | pair("model.layers.5.self_attn.k_proj", 40, 54)
    spare["model.embed_vision.embedding_projection.weight"] = ones(4, 4)
    other = ADAPTERS["gemma4"].write(files.base, tmp_path / "other", files.config, files.tensors | spare)
    assert_same_bits(logits(files.base, lora=other), logits(files.base, lora=files.adapter))
    only = ADAPTERS["gemma4"].write(files.base, tmp_path / "only", files.config, spare)
    refused(files.base, only, BadModelError, "would have no effect")


@pytest.mark.filterwarnings("ignore")
def test_an_unknown_setting_and_another_template_are_reported(llama, altered):
    adapter = altered(lorap_lr_ratio=16)
    (adapter / "chat_template.jinja").write_text("{{ messages }}")
    with opened(llama.base, lora=adapter) as model:
        first, second = model.describe()["warnings"]
    assert "lorap_lr_ratio" in first and "chat template" in second


VARIANTS = {
    "peft_type": "IA3",
    "use_dora": True,
    "use_qalora": True,
    "use_something_new": True,
    "kasa_config": {"beta": 1},
    "lora_bias": True,
    "alora_invocation_tokens": [1, 2],
    "layer_replication": [[0, 2], [1, 3]],
    "target_parameters": ["mlp.experts.down_proj"],
    "trainable_token_indices": [0],
    "init_lora_weights": "pissa_niter_4",
}


@pytest.mark.parametrize("key", VARIANTS)
def test_a_variant_of_lora_is_refused_by_name(llama, altered, key):
    refused(llama.base, altered(**{key: VARIANTS[key]}), UnsupportedError, key)


@pytest.mark.parametrize(
    ("tensors", "settings", "kind", "message"),
    [
        ({"model.norm.weight": ones(64)}, {"modules_to_save": ["norm"]}, UnsupportedError, "modules_to_save"),
        ({"model.norm.weight": ones(64)}, {}, UnsupportedError, "model.norm.weight"),
        ({f"{QUERY}.base_layer.bias": ones(64)}, {"bias": "all"}, UnsupportedError, "base_layer.bias"),
        ({f"{QUERY}.lora_B.bias": ones(64)}, {}, UnsupportedError, "lora_B.bias"),
        ({f"{QUERY}.lora_magnitude_vector": ones(64)}, {}, UnsupportedError, "lora_magnitude_vector"),
        ({"model.embed_tokens.lora_embedding_A": ones(8, 301)}, {}, UnsupportedError, "the embeddings"),
        (pair("model.embed_tokens", 301, 64), {}, UnsupportedError, "the embeddings"),
        (pair("model.layers.0.mlp.experts.3.up_proj", 96, 64), {}, UnsupportedError, "the experts"),
        (pair("model.norm", 1, 64), {}, UnsupportedError, "not a linear layer"),
        ({f"{QUERY}.lora_A.weight": ones(8, 64, 3)}, {}, UnsupportedError, "not a matrix"),
        (pair(QUERY, 64, 72), {}, BadModelError, "another base.*64 x 72, but the model's is 64 x 64"),
        (pair("model.layers.3.mlp.up_proj", 96, 64), {}, BadModelError, "another base.*layers.3.*lacks"),
        (pair("transformer.h.0.attn.c_attn", 96, 64), {}, BadModelError, "another base.*c_attn"),
        ({"lm_head.base_layer.weight": ones(301, 64)}, {}, BadModelError, "another base.*row 0 differs"),
        ({"model.embed_tokens.weight": ones(303, 64)}, {}, BadModelError, "another base.*303 x 64"),
        ({f"{QUERY}.lora_B.weight": None}, {}, BadModelError, "only one of the two"),
        ({f"{QUERY}.lora_A.other.weight": ones(8, 64)}, {}, BadModelError, "holds both"),
        ({f"{QUERY}.lora_B.weight": ones(64, 7)}, {}, BadModelError, "ranks of 8 and 7"),
        ({f"{QUERY}.lora_B.weight": ones(64, 8) * np.inf}, {}, BadModelError, "NaN or infinite"),
        (pair(QUERY, 64, 64, 1025), {}, LodgerError, "the limit is 1,024"),
        ({}, {"r": 16}, BadModelError, "a rank of 16.*have a rank of 8"),
        ({}, {"lora_alpha": "16"}, BadModelError, "lora_alpha must be a number"),
        ({}, {"lora_alpha": float("nan")}, BadModelError, "lora_alpha must be a number"),
        ({}, {"lora_alpha": None}, BadModelError, "lora_alpha must be a number"),
        ({}, {"lora_alpha": 1e300}, BadModelError, "a scale of"),
        ({}, {"alpha_pattern": {"(q_proj": 1}}, LodgerError, r'the pattern "\(q_proj"'),
        ({}, {"alpha_pattern": {f"x{i}+": 1 for i in range(101)}}, LodgerError, "the limits are"),
        ({}, {"peft_type": None}, UnsupportedError, "no peft_type"),
    ],
)
def test_what_cannot_be_applied_is_named(llama, altered, tensors, settings, kind, message):
    refused(llama.base, altered(tensors, **settings), kind, message)


def test_an_adapter_for_fewer_layers_is_for_another_base_unless_it_says_so(llama, altered):
    last = {name.removeprefix(PREFIX): None for name in llama.tensors if ".layers.2." in name}
    adapter = altered(last)
    refused(llama.base, adapter, BadModelError, "another base.*up to layer 1, and the model has 3")
    (adapter / "adapter_config.json").write_text(json.dumps(llama.config | {"layers_to_transform": [0, 1]}))
    assert np.abs(logits(llama.base, lora=adapter) - logits(llama.base)).max() > 0.3


@pytest.mark.parametrize(
    ("architecture", "keys", "extra", "message"),
    [
        ("qwen2", {}, {}, 'another base.*"qwen2"'),
        ("llama", {"general.type": "model"}, {}, "is a model, not a LoRA adapter"),
        ("llama", {"adapter.type": "control_vector"}, {}, "control_vector"),
        ("llama", {"adapter.alora.invocation_tokens": [1, 2]}, {}, "invocation_tokens"),
        ("llama", {}, {"blk.0.attn_norm.weight": ones(64)}, "blk.0.attn_norm.weight"),
        (
            "llama",
            {},
            {"token_embd.weight.lora_a": ones(301, 8), "token_embd.weight.lora_b": ones(64, 8)},
            "embeddings",
        ),
        ("llama", {}, {"blk.0.ffn_up_exps.weight.lora_a": ones(2, 8, 64)}, "the experts"),
    ],
)
def test_what_a_gguf_adapter_cannot_apply_is_named(llama, tmp_path, architecture, keys, extra, message):
    tensors = ADAPTERS["llama"].gguf_tensors(llama.base) | extra
    refused(llama.base, write_gguf_adapter(tmp_path / "lora.gguf", architecture, tensors, keys), LodgerError, message)


def test_a_path_that_is_not_a_whole_adapter_is_named_for_what_it_is(llama, altered, tmp_path):
    adapter = altered()
    weights = adapter / "adapter_model.safetensors"
    refused(llama.base, tmp_path / "absent", NotFoundError, "adapter")
    refused(llama.base, llama.base, BadModelError, "is a model, not a LoRA adapter")
    refused(llama.base, weights, BadModelError, "one file of a folder")
    with pytest.raises(BadModelError, match=r'a LoRA adapter, not a model.*"lora"'):
        opened(adapter)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(llama.base, adapter, BadModelError, "Git LFS pointer")
    weights.rename(adapter / "adapter_model.bin")
    refused(llama.base, adapter, UnsupportedError, "pickle")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_model.safetensors", "lora.gguf"])
def test_a_file_that_is_cut_short_is_refused_and_a_changed_header_does_no_harm(llama, altered, name):
    folder = altered()
    file = ADAPTERS["llama"].write_gguf(llama.base, folder / "lora.gguf")
    adapter, whole, chance = file if name == file.name else folder, (folder / name).read_bytes(), random.Random(1)
    for size in [0, len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(5))]:
        (folder / name).write_bytes(whole[:size])
        refused(llama.base, adapter, BadModelError, re.escape(name))
    messages = []
    for _ in range(40):
        at = chance.randrange(min(len(whole), 3000))
        (folder / name).write_bytes(whole[:at] + bytes([chance.choice(b"\0\1\x7f\xff019")]) + whole[at + 1 :])
        try:
            logits(llama.base, TOKENS[:2], lora=adapter)
        except LodgerError as error:
            messages.append(str(error))
    assert len(messages) > 5 and all(str(adapter) in message for message in messages)
