"""The keywords and their types. Their ranges are the library's to check."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

# Documentation and validation tools evaluate annotations, so the name must exist at run time.
if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:

    class Unpack:
        def __class_getitem__(cls, _):
            return Any


Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Message = Mapping[str, Any]
# A user's message or OpenAI's messages; with `raw`, text or token ids to continue.
Prompt = str | Sequence[Message] | Sequence[int]
# OpenAI's definition, or a function whose parameters have types.
Tool = Mapping[str, Any] | Callable[..., Any]
JsonSchema = Mapping[str, Any]
# A path, or a dict with a "path" and perhaps a "name" and a "scale".
Lora = Path | Mapping[str, Any]
# One text or several, each of which may be token ids.
Texts = str | Iterable[str | Iterable[int]]


class LoadOptions(TypedDict, total=False):
    """The keywords of `Model`. None means the default."""

    device: str | None
    threads: int | None
    context: int | None
    quant: str | None
    kv: str | None
    cache_dir: Path | None
    no_cache: bool | None
    available_memory: int | None
    state_memory: int | None
    max_waiting: int | None
    gpu_memory: int | None
    lora: Lora | Sequence[Lora] | None
    lora_scale: float | None
    draft: Path | None
    draft_quant: str | None
    speculate: str | None


class AdapterOptions(TypedDict, total=False):
    lora: str | bool | None
    lora_scale: float | None


class SamplingOptions(AdapterOptions, total=False):
    """The keywords of `Model.complete`. None means the default."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    logprobs: int | bool | None
    ignore_eos: bool | None
    regex: str | None
    grammar: str | None


class TemplateOptions(TypedDict, total=False):
    tools: Sequence[Tool] | None
    tool_choice: str | Tool | None
    parallel_tool_calls: bool | None
    parse_reply: bool | None
    documents: Sequence[Mapping[str, Any]] | None
    think: bool | None
    chat_template: str | None
    chat_template_kwargs: Mapping[str, Any] | None
    add_generation_prompt: bool | None
    continue_final_message: bool | None


class ChatOptions(SamplingOptions, TemplateOptions, total=False):
    """The keywords of a chat: those of `SamplingOptions`, and the input of the chat template."""

    on_full: str | None


class RerankOptions(AdapterOptions, total=False):
    """The keywords of `Model.rerank`. None means the default."""

    truncate: bool | None
    prompt_name: str | None


class EmbedOptions(RerankOptions, total=False):
    """The keywords of `Model.embed`: those of `RerankOptions`, and whether vectors are scaled to length 1."""

    normalize: bool | None


class BenchOptions(TypedDict, total=False):
    prompt: int | None
    generate: int | None
    depth: int | None
    parallel: int | None
    repeat: int | None
    steps: bool | None
