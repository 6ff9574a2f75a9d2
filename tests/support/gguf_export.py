"""Writes a Llama folder as GGUF with the gguf package, in the conventions of llama.cpp's converter."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tests.support import safetensors_files


def export_gguf(folder: Path, path: Path, dtype: str, pre_tokenizer: str, pooling: Any = None) -> Path:
    config = json.loads((folder / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads

    writer = gguf.GGUFWriter(path, "llama")
    if pooling:
        writer.add_pooling_type(pooling)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_rope(writer, config, head_size)
    _add_tokenizer(writer, folder, config, pre_tokenizer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(folder.glob("*.safetensors")):
        for name, values in safetensors_files.read(file).items():
            if ".q_proj." in name or ".k_proj." in name:
                values = interleave_halves(values, head_size)
            stored = dtype if values.ndim == 2 else "F32"
            writer.add_tensor(
                names.get_name(name, try_suffixes=(".weight", ".bias")),
                safetensors_files.encode(values, stored),
                raw_dtype=gguf.GGMLQuantizationType[stored],
            )

    save_gguf(writer)
    return path


def save_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def interleave_halves(values: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + head_size / 2; in GGUF the two are neighbours."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return values[np.arange(len(values)).reshape(-1, head_size)[:, within_head].ravel()]


def _add_rope(writer: Any, config: dict[str, Any], head_size: int) -> None:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    kind = rope.get("rope_type", rope.get("type"))
    theta = rope.get("rope_theta", config.get("rope_theta", 10000.0))
    writer.add_rope_freq_base(theta)
    writer.add_rope_dimension_count(head_size)
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if kind == "llama3":
        # GGUF has no keys for this scaling: a tensor holds the divisor of each frequency.
        turns = rope["original_max_position_embeddings"] / (
            2 * np.pi * theta ** (np.arange(0, head_size, 2) / head_size)
        )
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        writer.add_tensor("rope_freqs.weight", (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32))


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any], pre_tokenizer: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    control = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | control
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8")).get("chat_template")
    if template:
        writer.add_chat_template(template)
