"""The sizes of the random models, with the keys and tensor names that llama.cpp's converter gives each family."""

from dataclasses import dataclass
from typing import ClassVar

Keys = dict[str, int | float | list[int] | list[bool]]
Tensors = dict[str, tuple[int, ...]]  # outermost dimension first


@dataclass(frozen=True, kw_only=True)
class Shape:
    """Llama, with its embeddings tied to its output."""

    architecture: ClassVar[str] = "llama"
    tokenizer: ClassVar[str] = "llama-bpe"  # a byte-level pre-tokeniser's name, or "sentencepiece"
    norms: ClassVar[tuple[str, ...]] = ("attn_norm", "ffn_norm")

    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int
    key_length: int | None = None  # where the heads do not just divide the width
    context: int = 8192
    rope_base: float = 5e5
    epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.key_length or self.hidden // self.heads

    def metadata(self) -> Keys:
        return {
            "block_count": self.layers,
            "context_length": self.context,
            "embedding_length": self.hidden,
            "feed_forward_length": self.feed_forward,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
            "attention.layer_norm_rms_epsilon": self.epsilon,
            "rope.freq_base": self.rope_base,
        }

    def ends(self) -> Tensors:
        return {"token_embd.weight": (self.vocabulary, self.hidden), "output_norm.weight": (self.hidden,)}

    def layer(self, index: int) -> Tensors:
        return {f"{norm}.weight": (self.hidden,) for norm in self.norms} | self.mixer(index) | self.mlp()

    def mixer(self, index: int) -> Tensors:
        return {
            "attn_q.weight": (self.heads * self.head_size, self.hidden),
            "attn_k.weight": (self.kv_heads * self.head_size, self.hidden),
            "attn_v.weight": (self.kv_heads * self.head_size, self.hidden),
            "attn_output.weight": (self.hidden, self.heads * self.head_size),
        }

    def mlp(self) -> Tensors:
        return {
            "ffn_gate.weight": (self.feed_forward, self.hidden),
            "ffn_up.weight": (self.feed_forward, self.hidden),
            "ffn_down.weight": (self.hidden, self.feed_forward),
        }


@dataclass(frozen=True, kw_only=True)
class Qwen3(Shape):
    architecture = "qwen3"
    tokenizer = "qwen2"

    context: int = 40960
    rope_base: float = 1e6
    epsilon: float = 1e-6

    def mixer(self, index: int) -> Tensors:
        return super().mixer(index) | {f"attn_{part}_norm.weight": (self.head_size,) for part in "qk"}


@dataclass(frozen=True, kw_only=True)
class Qwen3Moe(Qwen3):
    architecture = "qwen3moe"

    experts: int
    experts_used: int
    expert_width: int

    def metadata(self) -> Keys:
        return super().metadata() | {
            "expert_count": self.experts,
            "expert_used_count": self.experts_used,
            "expert_feed_forward_length": self.expert_width,
        }

    def ends(self) -> Tensors:
        return super().ends() | {"output.weight": (self.vocabulary, self.hidden)}

    def mlp(self) -> Tensors:
        return {
            "ffn_gate_inp.weight": (self.experts, self.hidden),
            "ffn_gate_exps.weight": (self.experts, self.expert_width, self.hidden),
            "ffn_up_exps.weight": (self.experts, self.expert_width, self.hidden),
            "ffn_down_exps.weight": (self.experts, self.hidden, self.expert_width),
        }


@dataclass(frozen=True, kw_only=True)
class Qwen35(Qwen3):
    architecture = "qwen35"
    tokenizer = "qwen35"
    norms = ("attn_norm", "post_attention_norm")
    attention_interval: ClassVar[int] = 4
    taps: ClassVar[int] = 4

    scan_heads: int  # as many for keys as for values
    scan_head_size: int
    context: int = 262144
    rope_base: float = 1e7

    def is_recurrent(self, index: int) -> bool:
        return (index + 1) % self.attention_interval != 0

    def metadata(self) -> Keys:
        return super().metadata() | {
            "ssm.conv_kernel": self.taps,
            "ssm.state_size": self.scan_head_size,
            "ssm.group_count": self.scan_heads,
            "ssm.time_step_rank": self.scan_heads,
            "ssm.inner_size": self.scan_heads * self.scan_head_size,
            "attention.recurrent_layers": [self.is_recurrent(index) for index in range(self.layers)],
            "full_attention_interval": self.attention_interval,
            "rope.dimension_count": self.head_size // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
        }

    def mixer(self, index: int) -> Tensors:
        if not self.is_recurrent(index):
            # Each query head is followed by its output gate.
            return super().mixer(index) | {"attn_q.weight": (2 * self.heads * self.head_size, self.hidden)}
        inner = self.scan_heads * self.scan_head_size
        return {
            "attn_qkv.weight": (3 * inner, self.hidden),
            "attn_gate.weight": (inner, self.hidden),
            "ssm_alpha.weight": (self.scan_heads, self.hidden),
            "ssm_beta.weight": (self.scan_heads, self.hidden),
            "ssm_conv1d.weight": (3 * inner, self.taps),
            "ssm_a": (self.scan_heads,),
            "ssm_dt.bias": (self.scan_heads,),
            "ssm_norm.weight": (self.scan_head_size,),
            "ssm_out.weight": (self.hidden, inner),
        }


@dataclass(frozen=True, kw_only=True)
class Gemma3(Qwen3):
    architecture = "gemma3"
    tokenizer = "sentencepiece"
    norms = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")

    window: int
    context: int = 32768

    def metadata(self) -> Keys:
        return super().metadata() | {"attention.sliding_window": self.window, "rope.freq_base_swa": 1e4}


def tensor_kind(shape: Shape, quant: str, name: str, layer: int, columns: int) -> str:
    """Q4_K_M mixes types as llama-quantize does; any other name means that type alone."""
    if name in ("ffn_gate_inp.weight", "ssm_conv1d.weight"):
        return "F32"
    if quant != "Q4_K_M":
        return quant
    eighth = shape.layers // 8
    favoured = layer < eighth or layer >= 7 * shape.layers // 8 or (layer - eighth) % 3 == 2
    output = "output.weight" if "output.weight" in shape.ends() else "token_embd.weight"
    if name == output or (favoured and name.startswith(("attn_v", "attn_qkv", "ffn_down"))):
        return "Q8_0" if columns % 256 else "Q6_K"
    return "Q5_0" if columns % 256 else "Q4_K"


SHAPES = {
    "1B": Shape(layers=16, hidden=2048, feed_forward=8192, heads=32, kv_heads=8, vocabulary=128256),  # Llama 3.2 1B
    "8B": Shape(layers=4, hidden=4096, feed_forward=14336, heads=32, kv_heads=8, vocabulary=128256),  # its width only
    "250M": Shape(layers=18, hidden=1024, feed_forward=3072, heads=16, kv_heads=4, vocabulary=32768),
    "Qwen3-0.6B": Qwen3(
        layers=28, hidden=1024, feed_forward=3072, heads=16, kv_heads=8, key_length=128, vocabulary=151936
    ),
    "Qwen3.5-0.8B": Qwen35(
        layers=24,
        hidden=1024,
        feed_forward=3584,
        heads=8,
        kv_heads=2,
        key_length=256,
        vocabulary=248320,
        scan_heads=16,
        scan_head_size=128,
    ),
    "Gemma-3-270M": Gemma3(
        layers=18, hidden=640, feed_forward=2048, heads=4, kv_heads=1, key_length=256, vocabulary=262144, window=512
    ),
    # A twelfth of Qwen3-30B-A3B's layers and of its vocabulary, so that the output takes its usual share of a step.
    "experts": Qwen3Moe(
        layers=4,
        hidden=2048,
        feed_forward=6144,
        heads=32,
        kv_heads=4,
        key_length=128,
        vocabulary=12672,
        experts=128,
        experts_used=8,
        expert_width=768,
    ),
}
