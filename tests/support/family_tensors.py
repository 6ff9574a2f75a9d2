"""The names and shapes of the tensors that a config.json calls for, as its publisher stores them.

The fixtures' generators hold every answer given here against Transformers.
"""

import re
from collections.abc import Callable
from typing import Any

Config = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

# Gemma 3's multimodal configs leave these out. Every other config must state its sizes.
_GEMMA3_DEFAULTS = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "vocab_size": 262208}


def family_of(config: Config) -> str:
    kind = config.get("text_config", config)["model_type"]
    return re.sub("_text|_vl|_unified", "", kind).replace("qwen2_5", "qwen2")


def text_shapes(config: Config, fused_experts: bool = False) -> Shapes:
    text = config.get("text_config", config)
    family = family_of(config)
    if family == "gemma3":
        text = _GEMMA3_DEFAULTS | text
    hidden, vocabulary, layers = text["hidden_size"], text["vocab_size"], text["num_hidden_layers"]
    final_norm = "embedding_norm" if family == "lfm2" else "norm"
    shapes: Shapes = {"embed_tokens.weight": (vocabulary, hidden), **_norms(hidden, final_norm)}
    if width := text.get("hidden_size_per_layer_input"):
        shapes["embed_tokens_per_layer.weight"] = (text["vocab_size_per_layer_input"], layers * width)
        shapes |= _linear("per_layer_model_projection", layers * width, hidden)
        shapes |= _norms(width, "per_layer_projection_norm")
    for index in range(layers):
        shapes |= _under(f"layers.{index}.", _LAYERS[family](text | {"fused_experts": fused_experts}, index))
    body, head = "model.language_model." if "text_config" in config else "model.", ""
    if config["model_type"] == "gemma3":
        body, head = "language_model.model.", "language_model."
    tied = config.get("tie_word_embeddings", family.startswith(("gemma", "lfm2", "smollm3")))
    return _under(body, shapes) | ({} if tied else _linear(f"{head}lm_head", vocabulary, hidden))


def spare_shapes(config: Config) -> Shapes:
    """What checkpoints hold beside their text model, which reading text does not use. Of a tower, only a sample."""
    text = config.get("text_config", config)
    hidden, vision = text["hidden_size"], config.get("vision_config", {}).get("hidden_size", 0)
    shapes: Shapes = {}
    if config["model_type"] == "gemma3":
        shapes |= _linear("vision_tower.vision_model.encoder.layers.0.self_attn.q_proj", vision, vision, bias=True)
        shapes["multi_modal_projector.mm_input_projection_weight"] = (vision, hidden)
    if config["model_type"] == "gemma4":
        shapes |= _norms(vision, "model.vision_tower.encoder.layers.0.input_layernorm")
        shapes |= _linear("model.embed_vision.embedding_projection", hidden, vision)
        if audio := config.get("audio_config"):
            shapes |= _norms(audio["hidden_size"], "model.audio_tower.layers.0.norm_out")
            shapes |= _linear("model.embed_audio.embedding_projection", hidden, audio["output_proj_dims"])
        # Google's files keep the keys and values of layers that share another layer's.
        unshared = text_shapes(config | {"text_config": text | {"num_kv_shared_layers": 0}})
        shapes |= {name: unshared[name] for name in sorted(unshared.keys() - text_shapes(config).keys())}
    if config["model_type"] == "gemma4_unified":
        shapes |= _linear("model.embed_vision.embedding_projection", hidden, config["vision_config"]["mm_embed_dim"])
        shapes |= _norms(config["vision_config"]["mm_embed_dim"], "model.vision_embedder.pos_norm")
    if config["model_type"] == "lfm2_vl":
        shapes |= _norms(vision, "model.vision_tower.vision_model.post_layernorm")
        shapes |= _linear("model.multi_modal_projector.linear_2", hidden, config["projector_hidden_size"])
    if config["model_type"] in ("qwen2_vl", "qwen2_5_vl"):
        shapes |= _linear("visual.blocks.0.attn.qkv", 3 * vision, vision, bias=True)
    if config["model_type"] in ("qwen3_vl", "qwen3_5"):
        shapes |= _linear("model.visual.blocks.0.attn.qkv", 3 * vision, vision, bias=True)
        shapes["model.visual.patch_embed.proj.weight"] = (vision, 3, 2, 16, 16)
    if text.get("mtp_num_hidden_layers"):
        shapes |= _linear("mtp.fc", hidden, 2 * hidden)
        shapes |= _norms(hidden, "mtp.norm", "mtp.pre_fc_norm_embedding", "mtp.pre_fc_norm_hidden")
        shapes |= _under("mtp.layers.0.", _qwen3_5(text | {"layer_types": ["full_attention"]}, 0))
    return shapes


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}


def _norms(size: int, *names: str) -> Shapes:
    return {f"{name}.weight": (size,) for name in names}


def _linear(name: str, outputs: int, inputs: int, bias: bool = False) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), **({f"{name}.bias": (outputs,)} if bias else {})}


def _head_size(c: Config) -> int:
    return int(c.get("head_dim") or c["hidden_size"] // c["num_attention_heads"])


def _attention(c: Config, output: str = "o_proj", head_norm: str | None = None) -> Shapes:
    hidden, size, bias = c["hidden_size"], _head_size(c), c.get("attention_bias", False)
    queries, keys = c["num_attention_heads"] * size, c["num_key_value_heads"] * size
    shapes = _linear(output, hidden, queries, bias)
    for name, outputs in [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)]:
        shapes |= _linear(name, outputs, hidden, bias or family_of(c) == "qwen2")
    if head_norm:
        shapes |= _norms(size, f"q_{head_norm}", f"k_{head_norm}")
    return _under("self_attn.", shapes)


def _mlp(prefix: str, hidden: int, width: int, names: str = "gate_proj up_proj down_proj") -> Shapes:
    gate, up, down = names.split()
    return _under(prefix, _linear(gate, width, hidden) | _linear(up, width, hidden) | _linear(down, hidden, width))


def _fused_experts(c: Config) -> Shapes:
    experts, hidden, width = c["num_experts"], c["hidden_size"], c["moe_intermediate_size"]
    return {"experts.gate_up_proj": (experts, 2 * width, hidden), "experts.down_proj": (experts, hidden, width)}


def _layer_norms(c: Config) -> Shapes:
    return _norms(c["hidden_size"], "input_layernorm", "post_attention_layernorm")


def _dense(c: Config, _index: int) -> Shapes:
    attention = _attention(c, head_norm=None if family_of(c) in ("qwen2", "smollm3") else "norm")
    return _layer_norms(c) | attention | _mlp("mlp.", c["hidden_size"], c["intermediate_size"])


def _qwen3_moe(c: Config, index: int) -> Shapes:
    if index in c.get("mlp_only_layers", []) or (index + 1) % c.get("decoder_sparse_step", 1):
        return _dense(c, index)
    hidden = c["hidden_size"]
    shapes = _layer_norms(c) | _attention(c, head_norm="norm") | _linear("mlp.gate", c["num_experts"], hidden)
    if c["fused_experts"]:
        return shapes | _under("mlp.", _fused_experts(c))
    for expert in range(c["num_experts"]):
        shapes |= _mlp(f"mlp.experts.{expert}.", hidden, c["moe_intermediate_size"])
    return shapes


def _phi3(c: Config, _index: int) -> Shapes:
    hidden, width = c["hidden_size"], c["intermediate_size"]
    return {
        **_layer_norms(c),
        **_linear("self_attn.qkv_proj", hidden + 2 * c["num_key_value_heads"] * _head_size(c), hidden),
        **_linear("self_attn.o_proj", hidden, hidden),
        **_linear("mlp.gate_up_proj", 2 * width, hidden),
        **_linear("mlp.down_proj", hidden, width),
    }


def _gemma3(c: Config, index: int) -> Shapes:
    return _dense(c, index) | _norms(c["hidden_size"], "pre_feedforward_layernorm", "post_feedforward_layernorm")


def _gemma4(c: Config, index: int) -> Shapes:
    hidden, absent = c["hidden_size"], []
    if c["layer_types"][index] == "full_attention":
        c = c | {"head_dim": c["global_head_dim"]}
        if c.get("attention_k_eq_v"):
            c["num_key_value_heads"] = c["num_global_key_value_heads"]
            absent = ["v_proj"]
    if index >= c["num_hidden_layers"] - c["num_kv_shared_layers"]:
        c = c | {"intermediate_size": c["intermediate_size"] * (2 if c.get("use_double_wide_mlp") else 1)}
        absent = ["k_proj", "k_norm", "v_proj"]
    shapes = {name: shape for name, shape in _gemma3(c, index).items() if name.split(".")[1] not in absent}
    shapes["layer_scalar"] = (1,)
    if width := c.get("hidden_size_per_layer_input"):
        shapes |= _linear("per_layer_input_gate", width, hidden) | _linear("per_layer_projection", hidden, width)
        shapes |= _norms(hidden, "post_per_layer_input_norm")
    if c.get("enable_moe_block"):
        shapes |= _fused_experts(c) | _linear("router.proj", c["num_experts"], hidden)
        shapes |= {"router.scale": (hidden,), "router.per_expert_scale": (c["num_experts"],)}
        shapes |= _norms(hidden, "pre_feedforward_layernorm_2", *(f"post_feedforward_layernorm_{n}" for n in (1, 2)))
    return shapes


def _lfm2(c: Config, index: int) -> Shapes:
    hidden, width, bias = c["hidden_size"], c.get("block_ff_dim") or c["intermediate_size"], c["conv_bias"]
    if c["block_auto_adjust_ff_dim"]:
        width = int(c["block_ffn_dim_multiplier"] * (2 * width // 3))
        width += -width % c["block_multiple_of"]
    shapes = _norms(hidden, "operator_norm", "ffn_norm") | _mlp("feed_forward.", hidden, width, "w1 w3 w2")
    if c["layer_types"][index] != "conv" if "layer_types" in c else index in c["full_attn_idxs"]:
        return shapes | _attention(c, "out_proj", "layernorm")
    shapes |= _linear("conv.in_proj", 3 * hidden, hidden, bias) | _linear("conv.out_proj", hidden, hidden, bias)
    return shapes | _linear("conv.conv", hidden, 1, bias) | {"conv.conv.weight": (hidden, 1, c["conv_L_cache"])}


def _qwen3_5(c: Config, index: int) -> Shapes:
    hidden, heads = c["hidden_size"], c["linear_num_value_heads"]
    if c["layer_types"][index] == "full_attention":
        return _dense(c, index) | _linear("self_attn.q_proj", 2 * c["num_attention_heads"] * c["head_dim"], hidden)
    values = heads * c["linear_value_head_dim"]
    channels = 2 * c["linear_num_key_heads"] * c["linear_key_head_dim"] + values
    scan: Shapes = {"A_log": (heads,), "dt_bias": (heads,), "conv1d.weight": (channels, 1, c["linear_conv_kernel_dim"])}
    for name, outputs in [("qkv", channels), ("z", values), ("a", heads), ("b", heads)]:
        scan |= _linear(f"in_proj_{name}", outputs, hidden)
    scan |= _norms(c["linear_value_head_dim"], "norm") | _linear("out_proj", hidden, values)
    return _layer_norms(c) | _under("linear_attn.", scan) | _mlp("mlp.", hidden, c["intermediate_size"])


_LAYERS: dict[str, Callable[[Config, int], Shapes]] = {
    "qwen2": _dense,
    "qwen3": _dense,
    "qwen3_moe": _qwen3_moe,
    "phi3": _phi3,
    "smollm3": _dense,
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "lfm2": _lfm2,
    "qwen3_5": _qwen3_5,
}
