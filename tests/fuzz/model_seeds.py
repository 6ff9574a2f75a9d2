"""Seeds that are a model's files: each family of tests/support, shrunk until it loads in about a millisecond."""

import json
import subprocess
from dataclasses import replace

import gguf

from tests.fuzz.app_seeds import server_seeds
from tests.support import safetensors_files
from tests.support.adapters import ADAPTERS, ENCODER_ADAPTERS
from tests.support.families import FAMILIES
from tests.support.family_model import FamilyModel
from tests.support.pooled_models import POOLED
from tests.support.random_models import MODELS, RandomModel

_SIZES = {
    **{"hidden_size": 8, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4, "global_head_dim": 8},
    **{"intermediate_size": 6, "block_ff_dim": 12, "block_multiple_of": 2, "moe_intermediate_size": 5},
    **{"vocab_size": 11, "vocab_size_per_layer_input": 11, "hidden_size_per_layer_input": 3, "sliding_window": 7},
    **{"max_position_embeddings": 48, "original_max_position_embeddings": 16, "query_pre_attn_scalar": 4},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 3, "linear_value_head_dim": 3},
    **{"num_experts": 3, "num_experts_per_tok": 2, "top_k_experts": 2, "num_kv_shared_layers": 2},
    **{"full_attn_idxs": [1], "sliding_window_pattern": 2, "partial_rotary_factor": 0.5},
}
_SAME_SIZE = {"vocab_size": 11, "max_position_embeddings": 48, "bos_token_id": 9, "eos_token_id": 10}
_TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"
_TOKENS = ["[UNK]", "a", "b", "c", "d", "e", "f", "##a", "##b", "[CLS]", "[SEP]"]
# Of the kinds that GGUF can hold, WordPiece is the quickest to load.
_TOKENIZER = {
    "added_tokens": [{"id": id, "content": _TOKENS[id], "special": True} for id in (0, 9, 10)],
    "normalizer": {"type": "BertNormalizer"},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 9], "sep": ["[SEP]", 10]},
    "decoder": {"type": "WordPiece", "prefix": "##"},
    "model": {"vocab": {token: id for id, token in enumerate(_TOKENS)}, "unk_token": "[UNK]"}
    | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
}
_VOCABULARY_KEYS = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": _TOKENS,
    "tokenizer.ggml.scores": [0.0] * len(_TOKENS),
}
_PLAIN_TOKENIZER = {"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}
_GENERATION = {"do_sample": True, "temperature": 0.7, "top_k": 5, "eos_token_id": [10], "num_beams": 2}
# These differ from another only in what the shrinking takes away.
_ALIKE = {"gemma3-62-layers", "gemma3-defaults", "phi4-mini-short", "plain", "head-40-wider-than-hidden"}


def _shrunk_settings(settings):
    layers = 4 if settings.get("num_kv_shared_layers") else 2
    mixed = any(key in settings for key in ("layer_types", "full_attn_idxs", "decoder_sparse_step", "no_rope_layers"))
    small = {key: _SIZES[key] if value and key in _SIZES else value for key, value in settings.items()}
    small["num_hidden_layers"] = layers if mixed or "sliding_window_pattern" in settings else 1
    for key in {"layer_types", "no_rope_layers"} & small.keys():
        small[key] = small[key][-layers:]
    if "long_factor" in (small.get("rope_scaling") or {}):
        small["rope_scaling"] = small["rope_scaling"] | {"short_factor": [1.0], "long_factor": [2.5]}
    if small.get("model_type") == "qwen3_5_text":
        small["rope_parameters"] = small["rope_parameters"] | {"partial_rotary_factor": 0.5}
        del small["mtp_num_hidden_layers"]
    return small | _SAME_SIZE


def _shrunk(model):
    if isinstance(model, FamilyModel):
        return replace(model, settings=_shrunk_settings(model.settings))
    if isinstance(model, RandomModel):
        sizes = {"hidden": 8, "heads": 2, "kv_heads": 1, "head_size": 4, "feed_forward": 6, "vocabulary": 11}
        return replace(model, layers=1, settings=_shrunk_settings(model.settings), **sizes)
    return replace(model, config=_shrunk_settings(model.config) | {"num_key_value_heads": 2})


def _write(model, folder):
    model.write(folder)
    (folder / "tokenizer.json").write_text(json.dumps(_TOKENIZER))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": _TEMPLATE}))
    (folder / "generation_config.json").write_text(json.dumps(_GENERATION))
    return folder


def _parts_of(folder, prefix="", with_offsets=False):
    parts = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        name = prefix + path.relative_to(folder).as_posix()
        if path.suffix == ".safetensors":
            keys = ["dtype", "shape", *(["data_offsets"] if with_offsets else [])]
            header = safetensors_files.read_header(path)
            parts[name] = {tensor: {key: entry[key] for key in keys} for tensor, entry in header.items()}
        else:
            parts[name] = json.loads(path.read_text())
    return parts


def _with_plain_tokenizer(parts):
    others = {name: part for name, part in parts.items() if not name.startswith(("tokenizer", "generation"))}
    return others | {"tokenizer.json": _PLAIN_TOKENIZER}


def _outline_of(path):
    reader = gguf.GGUFReader(path)
    return {
        "keys": {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")},
        "tensors": {each.name: [int(each.tensor_type), *map(int, each.shape[::-1])] for each in reader.tensors},
    }


def _convert(lodger, folder):
    """None for a model that GGUF cannot express."""
    path = folder.with_name(folder.name + ".gguf")
    done = subprocess.run([lodger, "quantize", folder, path, "--quant", "F16"], capture_output=True, text=True)
    assert done.returncode == 0 or "cannot express" in done.stderr, done.stderr
    return path if done.returncode == 0 else None


def llama_outline(hidden=8, width=6, down_type=1, **keys):
    layer = {"attn_norm": [0, hidden], "ffn_norm": [0, hidden], "attn_qkv": [1, 2 * hidden, hidden]}
    layer |= {"attn_output": [1, hidden, hidden], "ffn_down": [down_type, hidden, width]}
    layer |= {"ffn_gate": [1, width, hidden], "ffn_up": [1, width, hidden]}
    own = {"block_count": 1, "context_length": 48, "embedding_length": hidden, "feed_forward_length": width}
    own |= {"attention.head_count": 2, "attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-5, **keys}
    return {
        "keys": {"general.architecture": "llama", **{f"llama.{key}": own[key] for key in own}, **_VOCABULARY_KEYS},
        "tensors": {"token_embd.weight": [1, len(_TOKENS), hidden], "output_norm.weight": [0, hidden]}
        | {f"blk.0.{name}.weight": entry for name, entry in layer.items()},
    }


def _odd_ggufs():
    for name, block_type in [("q4_0", 2), ("q3_k", 11), ("q6_k", 14), ("iq4_xs", 23), ("mxfp4", 39)]:
        yield name, {"model.gguf": llama_outline(4, 256, block_type)}
    yield "quantised-on-load", {"model.gguf": llama_outline(4, 256), "options": {"quant": "Q4_K_M"}}
    yield "quantised-state", {"model.gguf": llama_outline(64, 2), "options": {"quant": "Q8_0", "kv": "q8_0"}}
    yield "predicting", {"model.gguf": llama_outline(block_count=2, nextn_predict_layers=1)}
    whole = llama_outline()
    tensors = list(whole["tensors"].items())
    halves = {}
    for number in (0, 1):
        keys = {"split.count": 2, "split.no": number, "split.tensors.count": len(tensors)}
        outline = {"keys": keys | (whole["keys"] if number == 0 else {}), "tensors": dict(tensors[number::2])}
        halves[f"model-0000{number + 1}-of-00002.gguf"] = outline
    yield "split", halves


def _adapted(lodger, scratch):
    for name, adapter in (ADAPTERS | ENCODER_ADAPTERS).items():
        settings = adapter.settings | {"r": 2}
        if "rank_pattern" in settings:
            settings["rank_pattern"] = {r"layers\.[02]\..*k_proj": 1, "v_proj": 3}
        small = replace(adapter, settings=settings, other_shapes={})
        base = _write(_shrunk(adapter.base), scratch / f"base-{name}")
        peft = _parts_of(small.write(base, scratch / f"lora-{name}"), "adapter/")
        yield "safetensors", f"lora-{name}", _with_plain_tokenizer(_parts_of(base)) | peft
        if name in ("patterns", "bert-mean"):
            yield "config", f"lora-{name}", _with_plain_tokenizer(_parts_of(base)) | peft
        if name in ("llama", "qwen3.5", "phi3"):
            outline = _outline_of(small.write_gguf(base, scratch / f"lora-{name}.gguf"))
            yield "gguf", f"lora-{name}", {"model.gguf": _outline_of(_convert(lodger, base)), "adapter.gguf": outline}


def _conversations(outlines):
    messages = [{"role": "user", "content": "a b"}, {"role": "assistant", "content": "ab"}]
    marks = [{"position": 4, "landmark": 2}, {"position": 66, "landmark": 1}, {"position": 70, "landmark": 0}]
    for name in ("rope-linear", "gemma3", "lfm2", "qwen3.5", "phi4-mini"):
        keys = {key: 200 if key.endswith(".context_length") else value for key, value in outlines[name]["keys"].items()}
        if name == "lfm2":
            keys["lfm2.attention.sliding_window"] = 7
        has_window = name in ("gemma3", "lfm2", "phi4-mini")
        model = {"model.gguf": outlines[name] | {"keys": keys}, "damage": b"", "state": b"\x01\x02", "length": b"\x43"}
        for length, pages, checkpoints in [(5, [0], marks[:1]), (70, [0, 1], marks)]:
            state = {"tokens": [2] * length, "long": name == "phi4-mini" and length > 16, "checkpoints": checkpoints}
            state["window_pages"] = pages if has_window else []
            yield f"{name}-{length}", model | {"header.json": {"messages": messages, "state": state}}
    yield "no-state", model | {"header.json": {"messages": messages, "state": None}}


def model_seeds(lodger, scratch):
    """Gives (target, name, parts)."""
    outlines = {}
    for index, model in enumerate([*MODELS, *FAMILIES.values(), *POOLED.values()]):
        if model.name in _ALIKE:
            continue
        folder = _write(_shrunk(model), scratch / model.name)
        parts = _parts_of(folder)
        yield "config", model.name, parts if index % 4 == 0 or model.name in POOLED else _with_plain_tokenizer(parts)
        yield "safetensors", model.name, _with_plain_tokenizer(_parts_of(folder, with_offsets=index % 3 == 0))
        if model.name == "head-24-tied":
            raw = {"model.safetensors": (folder / "model.safetensors").read_bytes()}
            yield "safetensors", "bytes", _with_plain_tokenizer(parts) | raw
        if path := _convert(lodger, folder):
            outlines[model.name] = _outline_of(path)
            yield "gguf", model.name, {"model.gguf": outlines[model.name]}
            if model.name in ("rope-llama3", "qwen3-moe", "gemma4-unified", "lfm2", "bert-first"):
                yield "gguf", f"{model.name}-bytes", {"model.gguf": path.read_bytes()}
    yield from (("gguf", *seed) for seed in _odd_ggufs())
    yield from _adapted(lodger, scratch)
    yield from (("conversation", *seed) for seed in _conversations(outlines))
    served = [llama_outline(), outlines["bert-first"], outlines["bert-rerank"]]
    yield from (("server", *seed) for seed in server_seeds(*served))
