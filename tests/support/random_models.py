"""Small Hugging Face folders whose weights follow from a seed, so that only the expected output is committed."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.support import safetensors_files

PROMPT_TOKENS = 331
# The first tokens, both sides of the likely page and chunk edges, and the last.
POSITIONS = [0, 1, 16, 63, 64, 129, 256, 299, PROMPT_TOKENS - 1]


@dataclass(frozen=True)
class RandomModel:
    name: str
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward: int
    vocabulary: int = 301
    layers: int = 2
    dtype: str = "F32"
    shards: int = 1
    tied: bool = False
    family: str = "llama"
    settings: dict[str, Any] = field(default_factory=dict)
    # Settings without the feature under test. The generator checks that they give clearly different numbers.
    contrast: dict[str, Any] | None = None

    def config(self) -> dict[str, Any]:
        return {
            "architectures": [f"{self.family.title()}ForCausalLM"],
            "model_type": self.family,
            "hidden_size": self.hidden,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "intermediate_size": self.feed_forward,
            "vocab_size": self.vocabulary,
            "num_hidden_layers": self.layers,
            "tie_word_embeddings": self.tied,
            "hidden_act": "silu",
            "max_position_embeddings": 512,
            "rms_norm_eps": 1e-5,
            "bos_token_id": self.vocabulary - 2,
            "eos_token_id": self.vocabulary - 1,
            **self.settings,
        }

    def prompt(self) -> list[int]:
        return [int(token) for token in seeded(self.name, "prompt").randint(self.vocabulary, size=PROMPT_TOKENS)]

    def weights(self) -> safetensors_files.Tensors:
        tensors: safetensors_files.Tensors = {}

        def add(name: str, shape: tuple[int, ...], spread: float, mean: float = 0) -> None:
            tensors[name] = seeded(self.name, name).normal(mean, spread, shape).astype(np.float32)

        def linear(name: str, outputs: int, inputs: int, bias: str, gain: float = 1) -> None:
            add(f"{name}.weight", (outputs, inputs), gain / inputs**0.5)
            if self.settings.get(bias):
                add(f"{name}.bias", (outputs,), 0.5)

        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        add("model.embed_tokens.weight", (self.vocabulary, self.hidden), 0.2)
        for index in range(self.layers):
            layer = f"model.layers.{index}"
            add(f"{layer}.input_layernorm.weight", (self.hidden,), 0.3, mean=1)
            # Large queries make attention selective, and so sensitive to position.
            linear(f"{layer}.self_attn.q_proj", queries, self.hidden, "attention_bias", gain=1.5)
            linear(f"{layer}.self_attn.k_proj", keys, self.hidden, "attention_bias")
            linear(f"{layer}.self_attn.v_proj", keys, self.hidden, "attention_bias")
            linear(f"{layer}.self_attn.o_proj", self.hidden, queries, "attention_bias")
            add(f"{layer}.post_attention_layernorm.weight", (self.hidden,), 0.3, mean=1)
            linear(f"{layer}.mlp.gate_proj", self.feed_forward, self.hidden, "mlp_bias")
            linear(f"{layer}.mlp.up_proj", self.feed_forward, self.hidden, "mlp_bias")
            linear(f"{layer}.mlp.down_proj", self.hidden, self.feed_forward, "mlp_bias")
        add("model.norm.weight", (self.hidden,), 0.3, mean=1)
        if not self.tied:
            add("lm_head.weight", (self.vocabulary, self.hidden), 1.5 / self.hidden**0.5)
        return tensors

    def write(self, folder: Path) -> Path:
        write_checkpoint(folder, self.config(), self.weights(), self.dtype, self.shards)
        write_tokenizer(folder, self.vocabulary)
        return folder


def seeded(*purpose: object) -> np.random.RandomState:
    # NumPy promises never to change RandomState's stream; Generator's may change.
    return np.random.RandomState(zlib.crc32("/".join(map(str, purpose)).encode()))


def write_checkpoint(
    folder: Path, config: dict[str, Any], tensors: safetensors_files.Tensors, dtype: str, shards: int = 1
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if shards == 1:
        safetensors_files.write(folder / "model.safetensors", tensors, dtype)
        return
    files: dict[str, str] = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        names = list(tensors)[shard::shards]
        safetensors_files.write(folder / file, {name: tensors[name] for name in names}, dtype)
        files |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def write_tokenizer(folder: Path, size: int, **settings: str) -> None:
    """Byte-level BPE: the 256 bytes, pairs of letters to fill, then BOS and EOS."""
    letters = "etaoinshrdlucmfwypvbgkqjxz"
    merges = [(first, second) for first in letters for second in letters][: size - 258]
    tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + [first + second for first, second in merges]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>", **settings}))


_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}

# RoPE settings come in each of the spellings that Transformers has written over the years.
MODELS = [
    RandomModel("plain", hidden=64, heads=4, kv_heads=4, head_size=16, feed_forward=96),
    RandomModel("head-24-tied", 72, 3, 1, 24, 100, vocabulary=259, dtype="BF16", tied=True),
    RandomModel("head-40-wider-than-hidden", 54, 6, 2, 40, 77, layers=3, dtype="F16"),
    RandomModel("head-128-sharded", 98, 7, 1, 128, 131, vocabulary=517, dtype="BF16", shards=3),
    RandomModel("biases", 80, 4, 2, 20, 90, settings={"attention_bias": True, "mlp_bias": True}),
    RandomModel(
        "theta-and-epsilon",
        *(64, 2, 1, 64, 64),
        settings={"rope_theta": 500000.0, "rms_norm_eps": 0.01},
        contrast={"rms_norm_eps": 0.01},
    ),
    RandomModel(
        "rope-linear",
        *(48, 2, 2, 24, 64),
        settings={"rope_scaling": {"type": "linear", "factor": 2.5}},
        contrast={},
    ),
    RandomModel(
        "rope-llama3",
        *(64, 4, 2, 32, 64),
        dtype="BF16",
        tied=True,
        settings={"rope_theta": 50000.0, "rope_scaling": {"rope_type": "llama3", **_LLAMA3}},
        contrast={"rope_theta": 50000.0},
    ),
    RandomModel(
        "rope-yarn",
        *(64, 4, 2, 40, 64),
        settings={"rope_parameters": {"rope_theta": 20000.0, **_YARN}},
        contrast={"rope_theta": 20000.0},
    ),
    RandomModel(
        "rope-yarn-tuned",
        *(64, 2, 1, 32, 64),
        settings={"rope_scaling": {**_YARN, "beta_fast": 8.0, "beta_slow": 2.0, "attention_factor": 1.3}},
        contrast={"rope_scaling": _YARN},
    ),
    # Dynamic scaling begins only past the trained length, so here it must change nothing.
    RandomModel("rope-dynamic", 48, 2, 1, 24, 64, settings={"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    RandomModel("mistral", 64, 4, 1, 16, 80, family="mistral", settings={"sliding_window": None}),
    RandomModel(
        "mistral-window",
        *(72, 6, 2, 24, 80),
        dtype="F16",
        family="mistral",
        settings={"sliding_window": 37},
        contrast={"sliding_window": 38},
    ),
]
