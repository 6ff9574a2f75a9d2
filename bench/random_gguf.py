"""Writes a Llama GGUF of random but valid blocks: python -m bench.random_gguf SHAPE QUANT FILE

A kernel's speed does not depend on the values, provided that they stay finite and normal, so nothing is quantised.
"""

import itertools
import sys
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {
    "1B": Shape(layers=16, hidden=2048, feed_forward=8192, heads=32, kv_heads=8, vocabulary=128256),  # Llama 3.2 1B
    "8B": Shape(layers=4, hidden=4096, feed_forward=14336, heads=32, kv_heads=8, vocabulary=128256),  # its width only
    "250M": Shape(layers=18, hidden=1024, feed_forward=3072, heads=16, kv_heads=4, vocabulary=32768),
}
WEIGHT_SPREAD = 0.02
MERGES_PER_TOKEN = 280147 / 128256  # as in Llama 3
# Where a block keeps its 16-bit scale and, if it has one, its 16-bit minimum.
HALF_OFFSETS = {
    **dict.fromkeys(["Q4_0", "Q5_0", "Q8_0", "IQ4_NL", "IQ4_XS"], (0,)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)),
    "Q2_K": (80, 82),
    "Q3_K": (108,),
    "Q6_K": (208,),
}


def set_halves(blocks: NDArray[np.uint8], kind: str, values: tuple[float, float]) -> NDArray[np.uint8]:
    for offset, value in zip(HALF_OFFSETS[kind], values, strict=False):
        blocks[:, offset : offset + 2] = np.array([value], np.float16).view(np.uint8)
    return blocks


def centring_halves(sample: NDArray[np.uint8], kind: str) -> tuple[float, float]:
    """The scale and minimum that give random blocks a mean of zero and the spread of real weights."""

    def decoded(scale: float, minimum: float) -> Any:
        return gguf.dequantize(set_halves(sample, kind, (scale, minimum)), gguf.GGMLQuantizationType[kind])

    minimum = -decoded(1, 0).mean() / decoded(0, 1).mean() if len(HALF_OFFSETS[kind]) == 2 else 0
    scale = WEIGHT_SPREAD / decoded(1, minimum).std()
    return float(scale), float(scale * minimum)


def random_matrix(random: np.random.Generator, rows: int, columns: int, kind: str) -> NDArray[np.uint8]:
    if kind in ("F32", "F16", "BF16"):
        values = random.standard_normal((rows, columns), np.float32) * np.float32(WEIGHT_SPREAD)
        if kind == "F32":
            return values.view(np.uint8)
        halves = values.astype(np.float16) if kind == "F16" else (values.view(np.uint32) >> 16).astype(np.uint16)
        return halves.view(np.uint8)
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = random.integers(256, size=(rows * columns // block_weights, block_bytes), dtype=np.uint8)
    if kind == "MXFP4":
        blocks[:, 0] = 120  # the shared exponent: 2^-7
    else:
        set_halves(blocks, kind, centring_halves(blocks[:1024].copy(), kind))
    return blocks.reshape(rows, -1)


def add_vocabulary(writer: Any, size: int) -> None:
    """Byte-level BPE with as many tokens and merges as the real one, since reading them is part of a start."""
    printable = [chr(code) for code in range(33, 127)]
    visible = printable + [chr(code) for code in range(161, 256) if code != 173]
    byte_tokens = visible + [chr(256 + index) for index in range(256 - len(visible))]
    words = ("".join(word) for length in range(2, 8) for word in itertools.product("etaoin", repeat=length))
    merged = list(itertools.islice(words, size - 258))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([*byte_tokens, *merged, "<|begin_of_text|>", "<|end_of_text|>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * (size - 2) + [gguf.TokenType.CONTROL] * 2)
    merges = (f"{word[:-cut]} {word[-cut:]}" for cut in (1, 2, 3) for word in merged if len(word) > cut)
    writer.add_token_merges(list(itertools.islice(merges, round(size * MERGES_PER_TOKEN))))
    writer.add_bos_token_id(size - 2)
    writer.add_eos_token_id(size - 1)


def tensor_kind(quant: str, name: str, layer: int, layers: int) -> str:
    """Q4_K_M mixes types as llama-quantize does; any other name means that type alone."""
    if quant != "Q4_K_M":
        return quant
    eighth = layers // 8
    favoured = layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2
    return "Q6_K" if name == "token_embd" or (favoured and name in ("attn_v", "ffn_down")) else "Q4_K"


def write(shape: Shape, quant: str, path: str) -> None:
    head_size = shape.hidden // shape.heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500000.0)
    writer.add_rope_dimension_count(head_size)
    add_vocabulary(writer, shape.vocabulary)

    random = np.random.default_rng(0)

    def add_matrix(prefix: str, name: str, layer: int, rows: int, columns: int) -> None:
        kind = tensor_kind(quant, name, layer, shape.layers)
        data = random_matrix(random, rows, columns, kind)
        writer.add_tensor(f"{prefix}{name}.weight", data, raw_dtype=gguf.GGMLQuantizationType[kind])

    matrices = {
        "attn_q": (shape.hidden, shape.hidden),
        "attn_k": (shape.kv_heads * head_size, shape.hidden),
        "attn_v": (shape.kv_heads * head_size, shape.hidden),
        "attn_output": (shape.hidden, shape.hidden),
        "ffn_gate": (shape.feed_forward, shape.hidden),
        "ffn_up": (shape.feed_forward, shape.hidden),
        "ffn_down": (shape.hidden, shape.feed_forward),
    }
    ones = np.ones(shape.hidden, np.float32)
    add_matrix("", "token_embd", 0, shape.vocabulary, shape.hidden)
    writer.add_tensor("output_norm.weight", ones)
    for layer in range(shape.layers):
        writer.add_tensor(f"blk.{layer}.attn_norm.weight", ones)
        writer.add_tensor(f"blk.{layer}.ffn_norm.weight", ones)
        for name, (rows, columns) in matrices.items():
            add_matrix(f"blk.{layer}.", name, layer, rows, columns)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(SHAPES[sys.argv[1]], sys.argv[2], sys.argv[3])
