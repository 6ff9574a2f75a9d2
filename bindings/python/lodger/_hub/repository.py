"""Which files of a repository a name means. The rules are the command's, and the tests hold the two together."""

import json
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from lodger._errors import BadModelError, InvalidValueError, NotFoundError

DEFAULT_QUANT = "Q4_K_M"
_SETTINGS_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.json",
    "chat_template.jinja",
    "tokenizer.json",
)
_TASK_FILES = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_NAME_PART = r"\w(?:[\w.-]{0,94}\w)?"


class Name(NamedTuple):
    repository: str
    quant: str

    def __str__(self) -> str:
        return f"{self.repository}:{self.quant}" if self.quant else self.repository


class Selection(NamedTuple):
    files: list[str]
    gguf: str  # the file to open; empty for a folder


class _Gguf(NamedTuple):
    stem: str
    parts: list[str]
    whole: bool


def parse_name(text: str) -> Name | None:
    match = re.fullmatch(f"({_NAME_PART}/{_NAME_PART})(?::(.+))?", text, re.ASCII)
    return Name(match[1], match[2] or "") if match and not re.search(r"--|\.\.", match[1]) else None


def is_safe_path(path: str) -> bool:
    # Windows drops dots and spaces from the end of a name.
    return not re.search(r"[\0-\x1f\\:]", path) and all(part.strip(". ") for part in path.split("/"))


def is_task_file(path: str) -> bool:
    """One of sentence-transformers' settings, which make a model one of embeddings and say how it pools."""
    return path in _TASK_FILES or (path.endswith("_Pooling/config.json") and path.count("/") == 1)


def is_tokenizer_file(path: str) -> bool:
    return path in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def select(paths: Collection[str], partial: bool, name: Name, weights: bool, read: Callable[[str], bytes]) -> Selection:
    """`partial` says that the paths are only those on disk. Without `weights`, the tokenizer and template will do."""
    models = _gguf_models(paths)
    has_weights = _WEIGHTS in paths or _INDEX in paths
    has_folder = "tokenizer.json" in paths and "config.json" in paths and (has_weights or not weights)
    if not models or (has_folder and not (name.quant and _matching(models, name.quant))):
        return Selection(_select_folder(paths, name, weights, read), "")
    # Every file has the same tokenizer and template, so for text any that is on disk will do.
    return _select_gguf(models, name, first_will_do=not weights if partial else len(models) == 1)


def _gguf_models(paths: Collection[str]) -> list[_Gguf]:
    groups: dict[tuple[str, int], list[str]] = {}
    for path in sorted(paths):
        lower = path.lower()
        # Vision projectors and calibration data are GGUF files too.
        if lower.endswith(".gguf") and "mmproj" not in lower and not lower.startswith("imatrix"):
            stem = path[: -len(".gguf")]
            part = re.fullmatch(r"(.*)-[0-9]{5}-of-([0-9]{5})", stem)
            groups.setdefault((part[1], int(part[2])) if part else (stem, 1), []).append(path)
    # Some repositories have a model both in one file and in parts.
    models: dict[str, _Gguf] = {}
    for (stem, count), parts in sorted(groups.items()):
        if stem not in models or not models[stem].whole:
            models[stem] = _Gguf(stem, parts, len(parts) == count)
    return list(models.values())


def _matching(models: list[_Gguf], quant: str) -> list[_Gguf]:
    word = quant.lower()
    exact = [model for model in models if word in (model.stem.lower(), f"{model.stem.lower()}.gguf")]
    # "Q4_K" is not in "x-Q4_K_M", nor "F16" in "x-BF16".
    pattern = re.compile(f"(^|[-./_]){re.escape(word)}($|[-./])")
    return exact[:1] or [model for model in models if pattern.search(model.stem.lower())]


def _shortest_quant(models: list[_Gguf], model: _Gguf) -> str:
    endings = [model.stem[separator.end() :] for separator in re.finditer(r"(?<=.)[-./](?=.)", model.stem)]
    return next((ending for ending in reversed(endings) if _matching(models, ending) == [model]), model.stem)


def _select_gguf(models: list[_Gguf], name: Name, first_will_do: bool) -> Selection:
    wanted = name.quant or DEFAULT_QUANT
    matches = _matching(models, wanted) or (models[:1] if first_will_do and not name.quant else [])
    if len(matches) != 1:
        choices = ", ".join(_shortest_quant(models, model) for model in matches or models)
        advice = f"Name one as {name.repository}:QUANT, from: {choices}"
        if matches:
            raise InvalidValueError(f"{name.repository} has several {wanted} files. {advice}")
        raise NotFoundError(f"{name.repository} has no {wanted} file. {advice}")
    (model,) = matches
    if not model.whole:
        raise BadModelError(f"{name.repository} lacks some parts of {model.stem}.")
    return Selection(model.parts[::-1], model.parts[0])


def _select_folder(paths: Collection[str], name: Name, weights: bool, read: Callable[[str], bytes]) -> list[str]:
    files = [
        path
        for path in paths
        if path in _SETTINGS_FILES
        or is_task_file(path)
        or (path.startswith("additional_chat_templates/") and path.endswith(".jinja"))
    ]
    if files and not weights:
        return files
    if "config.json" not in paths:
        raise BadModelError(
            f"{name.repository} is not a model that Lodger reads: it has no GGUF file and no config.json."
        )
    if "tokenizer.json" not in paths or not (_WEIGHTS in paths or _INDEX in paths):
        lacking = _WEIGHTS if "tokenizer.json" in paths else "tokenizer.json"
        raise BadModelError(f"{name.repository} has no {lacking}. Look for a GGUF repository of the same model.")
    if _WEIGHTS in paths:
        return [*files, _WEIGHTS]
    index = read(_INDEX)
    try:
        shards = sorted(set(map(str, json.loads(index)["weight_map"].values())))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        shards = []
    if not shards:
        raise BadModelError(f"{_INDEX} of {name.repository} names no weights.")
    for shard in shards:
        if shard not in paths:
            raise BadModelError(f"{_INDEX} of {name.repository} names {shard}, which the repository lacks.")
    return [*files, *shards, _INDEX]
