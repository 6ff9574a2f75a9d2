"""Small models of embeddings and scores, as sentence-transformers saves them, and the texts that they are tried on."""

import json
import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tests.support.family_tensors import Config, Shapes, text_shapes
from tests.support.random_models import seeded, write_checkpoint, write_tokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MS_MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"

_RIVER = "The Rhine rises in the Swiss Alps, runs north past Basel and Cologne, and reaches the sea near Rotterdam. "
TEXTS = [
    "Berlin has about 3.7 million inhabitants.",
    "How do I bake sourdough bread?",
    "a",
    "",
    "  Crème brûlée at the CAFÉ in Zürich,\tnaïve\r\nand déjà vu!  ",
    "東京は日本の首都です。 Привет, мир 🙂",
    "def f(x): return x**2  # unaffable_hyperparameters",
    _RIVER,
    _RIVER * 3,
    _RIVER * 30 + "It is 1,230 km long.",
]
# With the last texts, the first query stays whole when a pair is cut, and the second does not.
QUERIES = ["How many people live in Berlin?", "Which cities does the river pass on its way to the sea? " * 28]

_BERT = {
    "architectures": ["BertModel"],
    "model_type": "bert",
    "hidden_size": 72,
    "num_attention_heads": 3,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 300,
    "type_vocab_size": 2,
    "vocab_size": 301,
}
_QWEN3 = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "max_position_embeddings": 700,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
    "vocab_size": 301,
}
_OLD_TYPES = [f"sentence_transformers.models.{name}" for name in ("Transformer", "Pooling", "Normalize")]
_NEW_TYPES = [
    "sentence_transformers.base.modules.transformer.Transformer",
    "sentence_transformers.sentence_transformer.modules.pooling.Pooling",
]


@dataclass(frozen=True)
class PooledModel:
    name: str
    config: Config
    # sentence-transformers' files, by path.
    files: dict[str, Any] = field(default_factory=dict)
    tokenizer_settings: Config = field(default_factory=dict)
    prompt_name: str | None = None

    @property
    def reranks(self) -> bool:
        return "id2label" in self.config

    def write(self, folder: Path) -> Path:
        is_bert = self.config["model_type"] == "bert"
        shapes = self._bert_shapes() if is_bert else text_shapes(self.config)
        # Qwen3-Embedding is saved without the wrapper that holds a head.
        tensors = {name.removeprefix("model."): self._draw(name, shape) for name, shape in shapes.items()}
        write_checkpoint(folder, self.config, tensors, "F32")
        (_write_wordpiece if is_bert else _write_bpe_with_end)(folder, self.tokenizer_settings)
        for path, contents in self.files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(json.dumps(contents, indent=2))
        return folder

    def _draw(self, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        mean, spread = (name.endswith("weight"), 0.3) if len(shape) == 1 else (0, 1.2 / shape[-1] ** 0.5)
        return seeded(self.name, name).normal(mean, spread, shape).astype(np.float32)

    def _bert_shapes(self) -> Shapes:
        hidden, width = self.config["hidden_size"], self.config["intermediate_size"]
        parts: Shapes = {"embeddings.LayerNorm": (hidden,), "pooler.dense": (hidden, hidden)}
        for layer in (f"encoder.layer.{index}" for index in range(self.config["num_hidden_layers"])):
            for name in ("self.query", "self.key", "self.value", "output.dense"):
                parts[f"{layer}.attention.{name}"] = (hidden, hidden)
            parts[f"{layer}.intermediate.dense"] = (width, hidden)
            parts[f"{layer}.output.dense"] = (hidden, width)
            parts[f"{layer}.attention.output.LayerNorm"] = parts[f"{layer}.output.LayerNorm"] = (hidden,)
        prefix = "bert." if self.reranks else ""
        parts = {prefix + name: shape for name, shape in parts.items()}
        if self.reranks:
            parts["classifier"] = (1, hidden)
        tables = {"word": "vocab_size", "position": "max_position_embeddings", "token_type": "type_vocab_size"}
        return {
            **{
                f"{prefix}embeddings.{name}_embeddings.weight": (self.config[key], hidden)
                for name, key in tables.items()
            },
            **{f"{name}.weight": shape for name, shape in parts.items()},
            **{f"{name}.bias": shape[:1] for name, shape in parts.items()},
        }


def _write_wordpiece(folder: Path, settings: Config) -> None:
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    characters = string.ascii_letters + string.digits
    pairs = ["##" + first + second for first in "etaoinshrdlu" for second in "etaoinshrdlu"]
    tokens = [*special.values(), *characters, *string.punctuation, *("##" + each for each in characters), *pairs]
    tokenizer = Tokenizer(models.WordPiece({token: id for id, token in enumerate(tokens[:301])}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=settings.get("do_lower_case", True))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"} | special | settings))


def _write_bpe_with_end(folder: Path, settings: Config) -> None:
    write_tokenizer(folder, 301, tokenizer_class="PreTrainedTokenizerFast", pad_token="</s>", **settings)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ending = processors.TemplateProcessing("$A </s>", "$A $B </s>", [("</s>", 300)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), ending])
    tokenizer.save(str(folder / "tokenizer.json"))


def _modules(types: list[str], **pooling: object) -> dict[str, Any]:
    paths = ["", "1_Pooling", "2_Normalize"]
    listed = [
        {"idx": index, "name": str(index), "path": paths[index], "type": each} for index, each in enumerate(types)
    ]
    return {"modules.json": listed, "1_Pooling/config.json": pooling}


def _prompts(default: str | None = None, **prompts: str) -> dict[str, Any]:
    return {"config_sentence_transformers.json": {"prompts": prompts, "default_prompt_name": default}}


POOLED = {
    model.name: model
    for model in [
        PooledModel(
            "bert-mean",
            _BERT,
            _modules(_OLD_TYPES, word_embedding_dimension=72, pooling_mode_mean_tokens=True)
            | {"sentence_bert_config.json": {"max_seq_length": 270, "do_lower_case": False}},
            {"model_max_length": 64},
        ),
        PooledModel(
            "bert-first",
            _BERT,
            _modules(_NEW_TYPES, embedding_dimension=72, pooling_mode="cls")
            | {"sentence_bert_config.json": {"do_lower_case": True}}
            | _prompts("passage", passage="Passage: ", query="Query: "),
            {"do_lower_case": False, "model_max_length": 99, "truncation_side": "left"},
        ),
        PooledModel("bert-bare", _BERT, tokenizer_settings={"model_max_length": 1e30}),
        PooledModel(
            "bert-rerank",
            _BERT | {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}},
            tokenizer_settings={"model_max_length": 128},
        ),
        PooledModel(
            "qwen3-last",
            _QWEN3,
            _modules(
                _OLD_TYPES, word_embedding_dimension=64, pooling_mode_mean_tokens=False, pooling_mode_lasttoken=True
            )
            | _prompts(query="<s>Instruct: Find what answers it\nQuery:", document=""),
            prompt_name="query",
        ),
        PooledModel("qwen3-mean", _QWEN3, _modules(_NEW_TYPES, embedding_dimension=64, pooling_mode=["mean"])),
    ]
}
