"""The small random models of each decoder family. Their settings are spelt as the publishers spell them."""

from dataclasses import replace

from tests.support.family_model import VOCABULARY, FamilyModel
from tests.support.family_tensors import Config

SLIDING, FULL, SCAN = "sliding_attention", "full_attention", "linear_attention"


def sizes(kind: str, layers: int, hidden: int, width: int, heads: int, kv_heads: int, **settings: object) -> Config:
    return {
        "model_type": kind,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        **settings,
    }


def gemma4_rope(share: float, full_theta: float, sliding_theta: float) -> Config:
    full = {"rope_type": "proportional", "partial_rotary_factor": share, "rope_theta": full_theta}
    return {"rope_parameters": {FULL: full, SLIDING: {"rope_type": "default", "rope_theta": sliding_theta}}}


def qwen3_5_rope(share: float, theta: float, sections: list[int]) -> Config:
    rope = {"rope_type": "default", "rope_theta": theta, "partial_rotary_factor": share}
    return {"rope_parameters": rope | {"mrope_interleaved": True, "mrope_section": sections}}


def scan(key_heads: int, value_heads: int, key_size: int, value_size: int, taps: int = 4) -> Config:
    return {
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": value_heads,
        "linear_key_head_dim": key_size,
        "linear_value_head_dim": value_size,
        "linear_conv_kernel_dim": taps,
    }


def experts(count: int, used: int, width: int, used_key: str = "num_experts_per_tok") -> Config:
    return {"num_experts": count, used_key: used, "moe_intermediate_size": width}


def lfm2_block(adjusted: bool, multiple: int, multiplier: float = 1.0) -> Config:
    return {"block_auto_adjust_ff_dim": adjusted, "block_multiple_of": multiple, "block_ffn_dim_multiplier": multiplier}


_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_QWEN_TOWER = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2}
_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
# Qwen's configs name a window that use_sliding_window turns off.
_NO_WINDOW = {"sliding_window": 37, "use_sliding_window": False, "max_window_layers": 1}

_QWEN = [
    FamilyModel(
        "qwen2",
        sizes("qwen2", 2, 84, 107, 6, 2, rope_theta=1e6, tie_word_embeddings=True, **_NO_WINDOW),
        [{"use_sliding_window": True}, {"rope_theta": 1e4}],
        dtype="BF16",
    ),
    FamilyModel(
        "qwen2-window",
        sizes("qwen2", 3, 96, 160, 3, 1, **_NO_WINDOW) | {"use_sliding_window": True, "sliding_window": 19},
        [{"sliding_window": 20}, {"max_window_layers": 0}, {"max_window_layers": 2}],
        converts=False,
    ),
    FamilyModel(
        "qwen3",
        sizes("qwen3", 2, 96, 160, 6, 2, head_dim=32, rope_theta=1e6, tie_word_embeddings=True, **_NO_WINDOW),
        [{"rope_theta": 1e4}],
        dtype="BF16",
    ),
    FamilyModel(
        "qwen3-yarn",
        sizes("qwen3", 2, 54, 77, 6, 3, head_dim=40, rope_theta=5e4, rope_scaling=_YARN, rms_norm_eps=0.01),
        [{"rope_scaling": None}, {"rope_scaling": _YARN | {"attention_factor": 1.0}}, {"rms_norm_eps": 1e-6}],
        shards=2,
    ),
    FamilyModel(
        "qwen3-moe",
        sizes("qwen3_moe", 2, 70, 50, 4, 2, head_dim=24, norm_topk_prob=True, **experts(11, 3, 43)),
        [{"norm_topk_prob": False}, {"num_experts_per_tok": 4}],
        dtype="BF16",
        shards=3,
        prompt_seed=65,
    ),
    FamilyModel(
        "qwen3-moe-fused",
        sizes("qwen3_moe", 2, 96, 64, 3, 1, head_dim=32, norm_topk_prob=True, **experts(6, 2, 160)),
        [{"norm_topk_prob": False}],
        prompt_seed=6,
        fused_experts=True,
    ),
    FamilyModel(
        "qwen3-moe-unnormalised",
        sizes("qwen3_moe", 2, 50, 50, 2, 1, head_dim=20, norm_topk_prob=False, **experts(5, 2, 27)),
        [{"norm_topk_prob": True}],
        dtype="F16",
        fused_experts=True,
        prompt_seed=5,
        converts=False,
    ),
    FamilyModel(
        "qwen3-moe-dense-layers",
        sizes("qwen3_moe", 6, 34, 41, 2, 1, head_dim=12, norm_topk_prob=True, **experts(4, 2, 19))
        | {"decoder_sparse_step": 2, "mlp_only_layers": [3], "attention_bias": True}
        | {"use_sliding_window": True, "sliding_window": 19},
        [{"sliding_window": 20}],
        converts=False,
        prompt_tokens=70,
    ),
    FamilyModel(
        "qwen3.5",
        sizes("qwen3_5_text", 3, 58, 75, 3, 1, head_dim=40, layer_types=[SCAN, FULL, SCAN])
        | scan(2, 6, 20, 12, taps=3)
        | qwen3_5_rope(0.5, 1e4, [4, 3, 3])
        | {"mtp_num_hidden_layers": 1},
        [qwen3_5_rope(1.0, 1e4, [4, 3, 3])],
    ),
    FamilyModel(
        "qwen3.5-multimodal",
        sizes("qwen3_5_text", 4, 96, 160, 4, 2, head_dim=32, layer_types=[SCAN, SCAN, SCAN, FULL])
        | scan(2, 4, 32, 32)
        | qwen3_5_rope(0.25, 1e3, [2, 1, 1])
        | {"full_attention_interval": 4, "attn_output_gate": True, "mtp_num_hidden_layers": 1}
        | {"tie_word_embeddings": True},
        [qwen3_5_rope(0.5, 1e3, [2, 1, 1])],
        wrapper={
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "vision_config": _QWEN_TOWER,
        },
        dtype="BF16",
    ),
]

_SHORT = [1 + 0.07 * pair for pair in range(12)]
_LONG = [1 + 0.3 * pair**1.3 for pair in range(12)]
_LONG_ROPE = {"type": "longrope", "short_factor": _SHORT, "long_factor": _LONG}
_PHI4_MINI = FamilyModel(
    "phi4-mini",
    sizes("phi3", 2, 96, 160, 3, 1, partial_rotary_factor=0.75, rope_scaling=_LONG_ROPE, tie_word_embeddings=True)
    | {"original_max_position_embeddings": 128, "sliding_window": 1024},
    [
        {"rope_scaling": _LONG_ROPE | {"short_factor": _LONG, "long_factor": _SHORT}},
        {"rope_scaling": _LONG_ROPE | {"attention_factor": 1.0}},
    ],
    dtype="BF16",
)

_PHI = [
    FamilyModel(
        "phi3",
        sizes("phi3", 2, 88, 101, 4, 2, sliding_window=47, original_max_position_embeddings=512),
        [{"sliding_window": 48}],
        dtype="F16",
    ),
    _PHI4_MINI,
    # The longest text that still takes short_factor.
    replace(_PHI4_MINI, name="phi4-mini-short", prompt_tokens=128),
]

_SMOLLM3 = [
    FamilyModel(
        "smollm3",
        sizes("smollm3", 5, 96, 96, 3, 1, rope_theta=5e6, no_rope_layers=[1, 1, 1, 0, 1], no_rope_layer_interval=4),
        [{"no_rope_layers": [1] * 5}],
        dtype="BF16",
    ),
    FamilyModel(
        "smollm3-own-pattern",
        sizes("smollm3", 3, 60, 71, 3, 3, no_rope_layers=[0, 1, 0], tie_word_embeddings=False),
        [{"no_rope_layers": None}],
        converts=False,
    ),
]

_GEMMA3 = {"sliding_window": 37, "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4}
_GEMMA4 = {"sliding_window": 37, "vocab_size_per_layer_input": VOCABULARY, "final_logit_softcapping": 5.0}
_GEMMA = [
    FamilyModel(
        "gemma3",
        sizes("gemma3_text", 7, 54, 77, 3, 1, head_dim=24, query_pre_attn_scalar=24, **_GEMMA3)
        | {"rope_local_base_freq": 2e3},
        [{"sliding_window": 38}, {"sliding_window_pattern": 7}, {"rope_theta": 2e3}, {"rope_local_base_freq": 1e4}],
    ),
    FamilyModel(
        "gemma3-multimodal",
        sizes("gemma3_text", 6, 96, 96, 2, 1, head_dim=32, query_pre_attn_scalar=32, **_GEMMA3)
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        [{"rope_scaling": None}],
        wrapper={"model_type": "gemma3", "vision_config": {"model_type": "siglip_vision_model", **_TOWER}},
        dtype="BF16",
        shards=2,
    ),
    # As in the 4B's config, nearly everything is left to Transformers' defaults.
    FamilyModel(
        "gemma3-defaults",
        {"model_type": "gemma3_text", "num_hidden_layers": 6, "hidden_size": 24, "intermediate_size": 20}
        | {"sliding_window": 7},
        [{"query_pre_attn_scalar": 128}, {"rope_theta": 1e4}, {"rope_local_base_freq": 1e6}],
        dtype="BF16",
        prompt_tokens=18,
    ),
    FamilyModel(
        "gemma3-own-scale",
        sizes("gemma3_text", 3, 44, 51, 2, 2, head_dim=20, query_pre_attn_scalar=9, final_logit_softcapping=4.0)
        | {"sliding_window": 70, "layer_types": [FULL, SLIDING, SLIDING]},
        [{"query_pre_attn_scalar": 20}, {"final_logit_softcapping": None}, {"layer_types": None}],
        converts=False,
    ),
    # GGUF has no key for the scale of scores. Only its 62 layers tell the 27B, which divides by hidden_size / heads.
    FamilyModel(
        "gemma3-62-layers",
        sizes("gemma3_text", 62, 40, 16, 2, 1, head_dim=8, query_pre_attn_scalar=20, **_GEMMA3),
        [{"query_pre_attn_scalar": 8}],
        prompt_tokens=50,
    ),
    FamilyModel(
        "gemma4",
        sizes("gemma4_text", 6, 54, 45, 3, 1, head_dim=20, global_head_dim=40, **_GEMMA4)
        | {"layer_types": [SLIDING, FULL, SLIDING, FULL, SLIDING, FULL], "num_kv_shared_layers": 2}
        | {"hidden_size_per_layer_input": 13, "use_double_wide_mlp": True}
        | gemma4_rope(0.25, 1e3, 5e3),
        [
            {"sliding_window": 38},
            {"final_logit_softcapping": None},
            {"hidden_size_per_layer_input": 0},
            gemma4_rope(1.0, 1e3, 5e3),
            gemma4_rope(0.25, 5e3, 5e3),
            gemma4_rope(0.25, 1e3, 1e3),
        ],
    ),
    FamilyModel(
        "gemma4-experts",
        sizes("gemma4_text", 2, 96, 64, 4, 2, head_dim=32, global_head_dim=64, **_GEMMA4)
        | {"layer_types": [SLIDING, FULL], "num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0}
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "enable_moe_block": True}
        | experts(7, 3, 96, "top_k_experts")
        | gemma4_rope(0.25, 1e6, 1e4),
        [{"top_k_experts": 2}],
        prompt_seed=20,
        dtype="BF16",
    ),
    FamilyModel(
        "gemma4-multimodal",
        sizes("gemma4_text", 6, 96, 64, 2, 1, head_dim=32, global_head_dim=64, **_GEMMA4)
        | {"layer_types": [SLIDING, SLIDING, FULL] * 2, "num_kv_shared_layers": 3, "hidden_size_per_layer_input": 32}
        | {"use_bidirectional_attention": "vision"}
        | gemma4_rope(0.25, 1e6, 1e4),
        [{"num_kv_shared_layers": 0}],
        wrapper={
            "model_type": "gemma4",
            "vision_config": _TOWER | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 4},
            "audio_config": _TOWER | {"output_proj_dims": 16},
        },
        dtype="BF16",
    ),
]

_LFM2 = [
    FamilyModel(
        "lfm2",
        sizes("lfm2", 4, 96, 230, 3, 1, block_ff_dim=230, full_attn_idxs=[2], conv_L_cache=3, conv_bias=False)
        | lfm2_block(True, 32)
        | {"norm_eps": 1e-3, "rope_theta": 1e6},
        [{"norm_eps": 1e-5}, {"rope_theta": 1e4}],
        dtype="BF16",
    ),
    FamilyModel(
        "lfm2-awkward",
        sizes("lfm2", 3, 54, 77, 3, 3, layer_types=["conv", FULL, "conv"], conv_L_cache=5, conv_bias=False)
        | lfm2_block(False, 256),
    ),
    FamilyModel(
        "lfm2-biases",
        sizes("lfm2", 2, 42, 100, 3, 1, full_attn_idxs=[1], conv_L_cache=2, conv_bias=True) | lfm2_block(True, 7, 1.3),
        converts=False,
    ),
]

_MROPE = {"rope_scaling": {"type": "mrope", "mrope_section": [4, 3, 3]}, "rope_theta": 1e6, **_NO_WINDOW}
_INTERLEAVED = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [4, 3, 3]}
# Multimodal checkpoints that have a model_type of their own. Those of Qwen2 have no text_config.
_OTHER_WRAPPERS = [
    FamilyModel(
        "qwen2-vl",
        sizes("qwen2_vl", 2, 60, 43, 3, 1, vision_config=_QWEN_TOWER | {"embed_dim": 16}, **_MROPE),
        prompt_tokens=70,
    ),
    FamilyModel(
        "qwen2.5-vl",
        sizes("qwen2_5_vl", 2, 60, 43, 3, 1, vision_config=_QWEN_TOWER, tie_word_embeddings=True, **_MROPE),
        prompt_tokens=70,
    ),
    FamilyModel(
        "qwen3-vl",
        sizes("qwen3_vl_text", 2, 50, 43, 3, 1, head_dim=20, rope_scaling=_INTERLEAVED, rope_theta=5e6),
        wrapper={"model_type": "qwen3_vl", "tie_word_embeddings": True, "vision_config": _QWEN_TOWER},
        prompt_tokens=70,
    ),
    FamilyModel(
        "gemma4-unified",
        sizes("gemma4_unified_text", 2, 52, 43, 4, 2, head_dim=12, global_head_dim=24, sliding_window=19)
        | {"layer_types": [SLIDING, FULL], "num_kv_shared_layers": 0, "moe_intermediate_size": None}
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
        [{"sliding_window": 20}],
        wrapper={"model_type": "gemma4_unified", "vision_config": {"mm_embed_dim": 16, "output_proj_dims": 16}},
        prompt_tokens=70,
    ),
    FamilyModel(
        "lfm2-vl",
        sizes("lfm2", 2, 42, 43, 3, 1, layer_types=["conv", FULL], conv_L_cache=3, conv_bias=False)
        | lfm2_block(False, 256)
        | {"architectures": ["Lfm2ForCausalLM"]},
        wrapper={
            "model_type": "lfm2_vl",
            "projector_hidden_size": 8,
            "vision_config": {"model_type": "siglip2_vision_model", **_TOWER},
        },
        prompt_tokens=70,
    ),
]

FAMILIES = {case.name: case for case in [*_QWEN, *_PHI, *_SMOLLM3, *_GEMMA, *_LFM2, *_OTHER_WRAPPERS]}
# These have rows and heads of whole blocks of 32, so they can be quantised, and so can their keys and values.
IN_BLOCKS = [name for name, case in FAMILIES.items() if case.settings["hidden_size"] % 32 == 0]
# Between them: the scan, both convolutions, experts, GELU, head norms, a soft cap, per-layer embeddings and
# partial RoPE. Each comes with the quantisation to run it in.
EVERY_KERNEL = [
    *((name, None) for name in ("qwen3.5", "qwen3-moe", "gemma4", "phi4-mini")),
    *[("qwen3.5-multimodal", "Q8_0"), ("lfm2", "Q8_0"), ("gemma4-experts", "Q4_0")],
]
