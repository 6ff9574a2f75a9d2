"""What is wrong with a family's checkpoint, or beyond Lodger, is refused by name."""

import json
import re
import subprocess

import numpy as np
import pytest

from tests.support.families import FAMILIES, FULL, SCAN, SLIDING
from tests.support.family_tensors import text_shapes
from tests.support.native import open_model
from tests.support.safetensors_files import write_hollow

BROKEN = ["qwen2", "qwen3-yarn", "qwen3-moe", "qwen3-moe-fused", "qwen3.5", "phi3", "smollm3", "lfm2-biases"]
BROKEN += ["gemma3-multimodal", "gemma4", "gemma4-experts"]


def refusal(library, folder):
    try:
        with open_model(library, folder, no_cache=True, threads=1) as model:
            model.logits([5])
    except RuntimeError as error:
        return str(error).replace(str(folder), "")  # its name holds the name of the test
    return "It ran."


def one_of_each_kind(shapes):
    return {re.sub(r"\.\d+\.", ".", name): name for name in shapes}.values()


@pytest.mark.parametrize("fault", ["missing", "misshapen"])
@pytest.mark.parametrize("name", BROKEN)
def test_each_kind_of_tensor_is_named(lodger_lib, tmp_path, name, fault):
    case = FAMILIES[name]
    folder, shapes = case.write(tmp_path), text_shapes(case.config(), case.fused_experts)
    (folder / "model.safetensors.index.json").unlink(missing_ok=True)
    write_hollow(folder / "model.safetensors", shapes)
    assert refusal(lodger_lib, folder) == "It ran."
    for tensor in one_of_each_kind(shapes):
        broken = {other: shape for other, shape in shapes.items() if other != tensor}
        if fault == "misshapen":
            broken[tensor] = (*shapes[tensor][:-1], shapes[tensor][-1] + 1)
        write_hollow(folder / "model.safetensors", broken)
        # A checkpoint may do without the prefixes, so a missing tensor's name need not have them.
        stem = re.sub(r"^(language_model\.|model\.)+", "", tensor)
        assert re.search(re.escape(stem) + r"(?!\.?\w)", refusal(lodger_lib, folder)), tensor


def rope(kind, **settings):
    return {"rope_scaling": {"rope_type": kind, "factor": 2.0, **settings}}


# A model, a change to its config, and what the refusal must name.
BEYOND = [
    ("qwen2", {"hidden_act": "xielu"}, "xielu"),
    ("qwen2", rope("made_up"), "made_up"),
    ("qwen2", {"layer_types": [FULL, "chunked_attention"]}, "chunked_attention"),
    ("qwen3", {"quantization_config": {"quant_method": "fp8"}}, "fp8"),
    ("qwen3", {"is_causal": False}, "is_causal"),
    ("qwen3", {"layer_types": [FULL]}, "layer_types"),
    ("qwen3", {"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}, "per_layer_config"),
    ("qwen3", {"attention_bias": True}, "bias"),
    ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ("qwen3-moe", {"num_experts_per_tok": 12}, "num_experts_per_tok"),
    ("qwen3-moe", {"num_experts": 10}, "expert"),
    ("qwen3-moe", {"decoder_sparse_step": 0}, "decoder_sparse_step"),
    ("qwen3.5", {"layer_types": [SCAN, SLIDING, SCAN]}, SLIDING),
    ("qwen3.5", {"attn_output_gate": False}, "attn_output_gate"),
    ("qwen3.5", {"output_gate_type": "sigmoid"}, "output_gate_type"),
    ("qwen3.5", {"linear_num_key_heads": 4, "linear_key_head_dim": 10}, "heads"),
    ("qwen3.5", {"model_type": "qwen3_5_moe_text"}, "qwen3_5_moe"),
    ("phi4-mini", rope("longrope", short_factor=[1.0] * 12, long_factor=[2.0] * 11), "long_factor"),
    ("phi4-mini", rope("longrope", long_factor=[2.0] * 12), "short_factor"),
    ("phi4-mini", rope("longrope", short_factor=[1] * 12, long_factor=[2] * 12, long_mscale=1.2), "long_mscale"),
    ("phi4-mini", {"rope_scaling": {"short_factor": [1] * 12, "long_factor": [2] * 12}}, "type"),
    ("smollm3", {"no_rope_layers": [1, 0]}, "no_rope_layers"),
    ("smollm3", {"no_rope_layers": None, "no_rope_layer_interval": 0}, "no_rope_layer_interval"),
    ("smollm3", {"mlp_bias": True}, "bias"),
    ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    ("gemma3", {"sliding_window_pattern": 0}, "sliding_window_pattern"),
    ("gemma3-multimodal", {"hidden_activation": "xielu"}, "xielu"),
    ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
    ("gemma4", {"num_kv_shared_layers": 5}, "num_kv_shared_layers"),
    ("gemma4", {"num_kv_shared_layers": 6}, "num_kv_shared_layers"),
    ("gemma4", {"per_layer_config": {"1": {"head_dim": 40, "sliding_window": 5}}}, "per_layer_config"),
    ("gemma4", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ("gemma4", {"model_type": "gemma3n_text"}, "gemma3n"),
    ("gemma4-experts", {"top_k_experts": None}, "top_k_experts"),
    ("lfm2", {"conv_L_cache": 0}, "conv_L_cache"),
    ("lfm2", {"conv_bias": True}, "bias"),
    ("lfm2", {"block_multiple_of": 0}, "block_multiple_of"),
    ("lfm2", {"model_type": "lfm2_moe"}, "lfm2_moe"),
    ("lfm2-awkward", {"layer_types": ["conv", FULL, "hyena"]}, "hyena"),
]


@pytest.mark.parametrize(("name", "change", "named"), BEYOND, ids=[f"{name}-{named}" for name, _, named in BEYOND])
def test_a_setting_that_cannot_be_followed_is_named(lodger_lib, tmp_path, name, change, named):
    config = FAMILIES[name].config()
    config.get("text_config", config).update(change)
    (FAMILIES[name].write(tmp_path) / "config.json").write_text(json.dumps(config))
    assert named in refusal(lodger_lib, tmp_path)


@pytest.mark.parametrize("name", BROKEN)
def test_a_tensor_that_the_family_has_no_use_for_is_named(lodger_lib, tmp_path, name):
    case = FAMILIES[name]
    tensors = case.weights()
    layer = next(tensor for tensor in tensors if ".layers.1." in tensor).partition(".1.")[0]
    case.write(tmp_path, tensors | {f"{layer}.1.self_attn.sinks": np.ones(3, np.float32)})
    assert "sinks" in refusal(lodger_lib, tmp_path)


@pytest.mark.parametrize(
    ("name", "tensor"), [("qwen3.5-multimodal", "ssm_a"), ("gemma4-experts", "ffn_gate_inp.scale")]
)
def test_a_tensor_that_is_not_called_weight_is_named_exactly(lodger_bin, lodger_lib, tmp_path, name, tensor):
    folder, path = FAMILIES[name].write(tmp_path / "model"), tmp_path / "model.gguf"
    subprocess.run([lodger_bin, "quantize", folder, path, "--quant", "f32"], check=True)
    path.write_bytes(re.sub(rf"blk\.0(\.{tensor})(?![a-z])".encode(), rb"blk.9\1", path.read_bytes()))
    assert f"lacks the tensor blk.0.{tensor}," in refusal(lodger_lib, path)


def test_a_module_does_not_stand_for_its_weight(lodger_lib, tmp_path):
    tensors = FAMILIES["gemma3"].weights()
    tensors["model.norm"] = tensors.pop("model.norm.weight")  # Gemma would not add 1 to it
    assert "norm.weight" in refusal(lodger_lib, FAMILIES["gemma3"].write(tmp_path, tensors))
