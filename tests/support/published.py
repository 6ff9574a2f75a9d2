"""The settings of published checkpoints, in their publishers' spelling.

The values are from copies of their config.json in other projects, not from the repositories themselves, except where a
comment says "from memory". Token ids, dropout and most of each tower are left out.
"""

from tests.support.families import FULL, SCAN, SLIDING, experts, gemma4_rope, lfm2_block, qwen3_5_rope, scan, sizes
from tests.support.family_tensors import Config


def _limits(vocabulary: int, context: int, tied: bool | None = None) -> Config:
    stated = {} if tied is None else {"tie_word_embeddings": tied}
    return {"vocab_size": vocabulary, "max_position_embeddings": context, **stated}


def _every(period: int, layers: int, other: str) -> Config:
    return {"layer_types": ([other] * (period - 1) + [FULL]) * (layers // period)}


_SILU = {"hidden_act": "silu", "rms_norm_eps": 1e-6}
_QWEN = _SILU | {"rope_theta": 1000000, "use_sliding_window": False, "max_window_layers": 28}
_QWEN3 = _QWEN | {"head_dim": 128, "attention_bias": False, "rope_scaling": None, "sliding_window": None}
_QWEN3_MOE = {"decoder_sparse_step": 1, "mlp_only_layers": [], "norm_topk_prob": True, "output_router_logits": False}


def _qwen3_5(layers: int, hidden: int, width: int, heads: tuple[int, int, int], tied: bool, **more: object) -> Config:
    text = sizes("qwen3_5_text", layers, hidden, width, heads[0], heads[1], head_dim=256, **more) | _limits(
        248320, 262144
    )
    text |= _SILU | _every(4, layers, SCAN) | scan(16, heads[2], 128, 128) | qwen3_5_rope(0.25, 1e7, [11, 11, 10])
    text |= {"attention_bias": False, "attn_output_gate": True, "full_attention_interval": 4, "mlp_only_layers": []}
    text |= {"mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False, "mamba_ssm_dtype": "float32"}
    vision = {"model_type": "qwen3_5", "hidden_size": 1152, "depth": 1}
    return {"model_type": "qwen3_5", "tie_word_embeddings": tied, "text_config": text, "vision_config": vision}


_PHI = _SILU | {"rms_norm_eps": 1e-5, "rope_theta": 1e4, "attention_bias": False, "rope_scaling": None}
_PHI |= {"original_max_position_embeddings": 4096}
# The factors have the published lengths and kinds of number, but not the published values.
_FACTORS = {"long_factor": [1, *(1.085**pair for pair in range(1, 48))], "short_factor": [1.0] * 48}
_PHI_MINI = sizes("phi3", 32, 3072, 8192, 32, 32, **_PHI)

_GEMMA = {"head_dim": 256, "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "attention_bias": False}
_SMALL_GEMMA3 = _GEMMA | _limits(262144, 32768) | {"query_pre_attn_scalar": 256, "sliding_window": 512}
_SMALL_GEMMA3 |= {"rope_theta": 1000000, "rope_local_base_freq": 10000, "rope_scaling": None}
_SMALL_GEMMA3 |= {"attn_logit_softcapping": None, "final_logit_softcapping": None}


def _gemma3(text: Config) -> Config:
    text = text | {"rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "sliding_window": 1024}
    vision = {"model_type": "siglip_vision_model", "hidden_size": 1152, "num_attention_heads": 16}
    return {"model_type": "gemma3", "mm_tokens_per_image": 256, "text_config": text, "vision_config": vision}


def _gemma4(stated: Config, period: int, audio: Config | None) -> Config:
    text = _GEMMA | gemma4_rope(0.25, 1e6, 1e4) | _every(period, stated["num_hidden_layers"], SLIDING)
    text |= {"global_head_dim": 512, "final_logit_softcapping": 30.0, "vocab_size_per_layer_input": 262144}
    text |= {"enable_moe_block": False, "num_experts": None, "top_k_experts": None, "use_double_wide_mlp": False}
    towers = {"vision_config": {"model_type": "gemma4_vision", "hidden_size": 1152}, "audio_config": audio}
    return {"model_type": "gemma4", "tie_word_embeddings": True, "text_config": text | stated, **towers}


_AUDIO = {"model_type": "gemma4_audio", "hidden_size": 1024, "output_proj_dims": 1536}
_EDGE_GEMMA4 = _limits(262144, 131072, True) | {"sliding_window": 512, "hidden_size_per_layer_input": 256}
_EDGE_GEMMA4 |= {"attention_k_eq_v": False, "num_global_key_value_heads": None}
_LARGE_GEMMA4 = _limits(262144, 262144, True) | {"sliding_window": 1024, "hidden_size_per_layer_input": 0}
_LARGE_GEMMA4 |= {"attention_k_eq_v": True, "num_kv_shared_layers": 0, "use_bidirectional_attention": "vision"}

_LFM2 = lfm2_block(True, 256) | _limits(65536, 128000) | {"conv_L_cache": 3, "conv_bias": False, "norm_eps": 1e-5}
_LFM2 |= {"block_norm_eps": 1e-5, "block_use_swiglu": True, "use_pos_enc": True}
_LFM2_ATTENTION = [2, 5, 8, 10, 12, 14]

PUBLISHED: dict[str, Config] = {
    # From memory.
    "Qwen2.5-0.5B": sizes("qwen2", 24, 896, 4864, 14, 2, sliding_window=32768) | _QWEN | _limits(151936, 32768, True),
    "Qwen2.5-7B": sizes("qwen2", 28, 3584, 18944, 28, 4, sliding_window=131072) | _QWEN | _limits(152064, 32768, False),
    # The vocabulary and the context are from memory; the rest is Qwen3-Embedding-0.6B's.
    "Qwen3-0.6B": sizes("qwen3", 28, 1024, 3072, 16, 8) | _QWEN3 | _limits(151936, 40960, True),
    "Qwen3-30B-A3B": sizes("qwen3_moe", 48, 2048, 6144, 32, 4, **_QWEN3_MOE)
    | (_QWEN3 | experts(128, 8, 768) | _limits(151936, 40960, False) | {"max_window_layers": 48}),
    # The two widths are from memory.
    "Qwen3.5-0.8B": _qwen3_5(24, 1024, 3584, (8, 2, 16), True, tie_word_embeddings=True),
    "Qwen3.5-9B": _qwen3_5(32, 4096, 12288, (16, 4, 32), False),
    "Qwen3.6-27B": _qwen3_5(64, 5120, 17408, (24, 4, 48), False, output_gate_type="swish", partial_rotary_factor=0.25),
    "Phi-3-mini-4k": _PHI_MINI | _limits(32064, 4096, False) | {"sliding_window": 2047},
    # From memory, as first published.
    "Phi-3-mini-128k": _PHI_MINI
    | _limits(32064, 131072, False)
    | {"sliding_window": 262144, "rope_scaling": {"type": "su", **_FACTORS}},
    "Phi-4-mini": sizes("phi3", 32, 3072, 8192, 24, 8, **_PHI)
    | _limits(200064, 131072, True)
    | {"sliding_window": 262144, "rope_scaling": {"type": "longrope", **_FACTORS}, "partial_rotary_factor": 0.75}
    | {"full_attn_mod": 1, "interpolate_factor": 1, "lm_head_bias": False, "mlp_bias": False},
    "phi-4": sizes("phi3", 40, 5120, 17920, 40, 10, **_PHI)
    | _limits(100352, 16384, False)
    | {"original_max_position_embeddings": 16384, "rope_theta": 250000.0, "sliding_window": None},
    "SmolLM3-3B": sizes("smollm3", 36, 2048, 11008, 16, 4, **_SILU)
    | _limits(128256, 65536, True)
    | {"no_rope_layer_interval": 4, "no_rope_layers": [1, 1, 1, 0] * 9, "layer_types": [FULL] * 36, "pretraining_tp": 2}
    | {"rope_theta": 5e6, "rope_scaling": None, "sliding_window": None, "use_sliding_window": False},
    # These two are partly from memory.
    "gemma-3-270m": sizes("gemma3_text", 18, 640, 2048, 4, 1, _sliding_window_pattern=6)
    | (_SMALL_GEMMA3 | _every(6, 18, SLIDING) | {"use_bidirectional_attention": False}),
    "gemma-3-1b": sizes("gemma3_text", 26, 1152, 6912, 4, 1, sliding_window_pattern=6) | _SMALL_GEMMA3,
    "gemma-3-4b": _gemma3(
        {"model_type": "gemma3_text", "num_hidden_layers": 34, "hidden_size": 2560, "intermediate_size": 10240}
    ),
    "gemma-3-27b": _gemma3(sizes("gemma3_text", 62, 5376, 21504, 32, 16, head_dim=128, query_pre_attn_scalar=168)),
    "gemma-4-E2B": _gemma4(
        sizes("gemma4_text", 35, 1536, 6144, 8, 1, num_kv_shared_layers=20, use_double_wide_mlp=True, **_EDGE_GEMMA4),
        5,
        _AUDIO,
    ),
    "gemma-4-E4B": _gemma4(
        sizes("gemma4_text", 42, 2560, 10240, 8, 2, num_kv_shared_layers=18, **_EDGE_GEMMA4), 6, _AUDIO
    ),
    "gemma-4-26B-A4B": _gemma4(
        sizes("gemma4_text", 30, 2816, 2112, 16, 8, num_global_key_value_heads=2, enable_moe_block=True)
        | (_LARGE_GEMMA4 | experts(128, 8, 704, "top_k_experts")),
        6,
        None,
    ),
    "gemma-4-31B": _gemma4(
        sizes("gemma4_text", 60, 5376, 21504, 32, 16, num_global_key_value_heads=4, expert_intermediate_size=None)
        | _LARGE_GEMMA4,
        6,
        None,
    ),
    # Its intermediate_size, which block_ff_dim overrides, is from a copy that another engine had added it to.
    "LFM2-1.2B": sizes("lfm2", 16, 2048, 8192, 32, 8, block_ff_dim=12288, full_attn_idxs=_LFM2_ATTENTION, **_LFM2)
    | {"block_dim": 2048, "conv_dim": 2048, "conv_dim_out": 2048, "num_heads": 32, "rope_theta": 1e6},
    "LFM2.5-350M": sizes("lfm2", 16, 1024, 6656, 16, 8, block_ff_dim=6656, tie_embedding=True, **_LFM2)
    | {"layer_types": [FULL if layer in _LFM2_ATTENTION else "conv" for layer in range(16)]}
    | {"rope_parameters": {"rope_theta": 1e6, "rope_type": "default"}},
}
