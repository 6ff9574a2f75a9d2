"""Writes a GGUF of random but valid blocks: python -m bench.random_gguf SHAPE QUANT FILE

A kernel's speed does not depend on the values, provided that they stay finite and normal, so nothing is quantised.
"""

import itertools
import math
import sys
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from bench.shapes import SHAPES, Shape, tensor_kind

WEIGHT_SPREAD = 0.02
CONVOLUTION_SPREAD = 0.3
# Random attention adds much the same to every token. Under small embeddings, all would then pick the same experts.
UNTIED_EMBEDDING_SPREAD = 2.0
HALF_LIVES = (2, 1000)  # of the recurrent heads' state, in tokens
LLAMA_MERGES_PER_TOKEN = 280147 / 128256
PRINTABLE = [chr(code) for code in range(33, 127)]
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


def centring_halves(sample: NDArray[np.uint8], kind: str, spread: float) -> tuple[float, float]:
    """The scale and minimum that give random blocks a mean of zero and this standard deviation."""

    def decoded(scale: float, minimum: float) -> Any:
        return gguf.dequantize(set_halves(sample, kind, (scale, minimum)), gguf.GGMLQuantizationType[kind])

    minimum = -decoded(1, 0).mean() / decoded(0, 1).mean() if len(HALF_OFFSETS[kind]) == 2 else 0
    scale = spread / decoded(1, minimum).std()
    return float(scale), float(scale * minimum)


def random_matrix(random: np.random.Generator, rows: int, columns: int, kind: str, spread: float) -> NDArray[np.uint8]:
    if kind in ("F32", "F16", "BF16"):
        values = random.standard_normal((rows, columns), np.float32) * np.float32(spread)
        if kind == "F32":
            return values.view(np.uint8)
        halves = values.astype(np.float16) if kind == "F16" else (values.view(np.uint32) >> 16).astype(np.uint16)
        return halves.view(np.uint8)
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = random.integers(256, size=(rows * columns // block_weights, block_bytes), dtype=np.uint8)
    if kind == "MXFP4":
        blocks[:, 0] = 120  # the shared exponent: 2^-7
    else:
        set_halves(blocks, kind, centring_halves(blocks[:1024].copy(), kind, spread))
    return blocks.reshape(rows, -1)


def made_up_words(count: int) -> list[str]:
    words = ("".join(word) for length in range(2, 8) for word in itertools.product("etaoin", repeat=length))
    return list(itertools.islice(words, count))


def add_byte_level_vocabulary(writer: Any, size: int, pre_tokenizer: str) -> None:
    """As many tokens and merges as the real one, since reading them is part of a start."""
    visible = PRINTABLE + [chr(code) for code in range(161, 256) if code != 173]
    byte_tokens = visible + [chr(256 + index) for index in range(256 - len(visible))]
    merged = made_up_words(size - 258)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([*byte_tokens, *merged, "<|begin_of_text|>", "<|end_of_text|>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * (size - 2) + [gguf.TokenType.CONTROL] * 2)
    merges = (f"{word[:-cut]} {word[-cut:]}" for cut in (1, 2, 3) for word in merged if len(word) > cut)
    count = round(size * LLAMA_MERGES_PER_TOKEN) if pre_tokenizer == "llama-bpe" else len(merged)
    writer.add_token_merges(list(itertools.islice(merges, count)))
    writer.add_bos_token_id(size - 2)
    writer.add_eos_token_id(size - 1)


def add_sentencepiece_vocabulary(writer: Any, size: int) -> None:
    types = dict.fromkeys(["<pad>", "<eos>", "<bos>"], gguf.TokenType.CONTROL) | {"<unk>": gguf.TokenType.UNKNOWN}
    types |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    types |= dict.fromkeys(["\u2581", *PRINTABLE], gguf.TokenType.NORMAL)
    types |= dict.fromkeys(made_up_words(size - len(types)), gguf.TokenType.NORMAL)
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_list(list(types))
    writer.add_token_scores([-float(index) for index in range(size)])
    writer.add_token_types(list(types.values()))
    writer.add_eos_token_id(1)
    writer.add_bos_token_id(2)
    writer.add_unk_token_id(3)
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)


def tensor_spread(shape: Shape, name: str) -> float:
    if name == "token_embd.weight" and "output.weight" in shape.ends():
        return UNTIED_EMBEDDING_SPREAD
    return CONVOLUTION_SPREAD if name == "ssm_conv1d.weight" else WEIGHT_SPREAD


def vector(name: str, size: int) -> NDArray[np.float32]:
    """Norms are ones. A recurrent head keeps exp(ssm_a * softplus(alpha + ssm_dt.bias)) of its state at each token."""
    if name == "ssm_dt.bias":
        return np.log(np.expm1(math.log(2) / np.geomspace(*HALF_LIVES, size))).astype(np.float32)
    return np.full(size, -1 if name == "ssm_a" else 1, np.float32)


def write(shape: Shape, quant: str, path: str) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    for key, value in shape.metadata().items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{shape.architecture}.{key}", value)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    if quant == "Q4_K_M":
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    if shape.tokenizer == "sentencepiece":
        add_sentencepiece_vocabulary(writer, shape.vocabulary)
    else:
        add_byte_level_vocabulary(writer, shape.vocabulary, shape.tokenizer)

    random = np.random.default_rng(0)

    def add_tensor(prefix: str, name: str, layer: int, sizes: tuple[int, ...]) -> None:
        *outer, columns = sizes
        if not outer:
            writer.add_tensor(prefix + name, vector(name, columns))
            return
        kind = tensor_kind(shape, quant, name, layer, columns)
        data = random_matrix(random, math.prod(outer), columns, kind, tensor_spread(shape, name))
        writer.add_tensor(prefix + name, data.reshape(*outer, -1), raw_dtype=gguf.GGMLQuantizationType[kind])

    for name, sizes in shape.ends().items():
        add_tensor("", name, 0, sizes)
    for layer in range(shape.layers):
        for name, sizes in shape.layer(layer).items():
            add_tensor(f"blk.{layer}.", name, layer, sizes)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(SHAPES[sys.argv[1]], sys.argv[2], sys.argv[3])
