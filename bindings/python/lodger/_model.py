"""The model."""

from __future__ import annotations

import ctypes
import json
import os
import warnings
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from lodger._abi import TOKENS_ADD_BOS, TOKENS_SPECIAL
from lodger._checks import check_keywords, check_type, checked_calls
from lodger._conversation import Conversation
from lodger._encoding import decode_path, encode_json, encode_text, encode_tokens
from lodger._errors import ClosedError, InvalidTypeError, InvalidValueError
from lodger._generation import Generation
from lodger._library import Buffer, Handle
from lodger._options import (
    BenchOptions,
    ChatOptions,
    EmbedOptions,
    JsonSchema,
    LoadOptions,
    Message,
    Path,
    Prompt,
    RerankOptions,
    SamplingOptions,
    TemplateOptions,
    Texts,
    Unpack,
)
from lodger._pooling import PooledRun, embed_request, rerank_request
from lodger._replies import Reply, T
from lodger._requests import Request, make_request
from lodger._results import Embeddings, Progress, ProgressCallback, Ranking
from lodger._source import Source, lora_entry
from lodger._streams import AsyncStream, Stream
from lodger._waiting import wait_for, wait_if_long

if TYPE_CHECKING:
    _Floats = memoryview[float]
else:
    _Floats = memoryview  # it takes no parameter at run time before Python 3.14


@checked_calls
class Model:
    """A GGUF file, a Hugging Face folder or a hub name `owner/repo[:QUANT]`, loaded. Threads may share it.

    `progress` is called while the model downloads and loads, and stops that by raising. With `weights=False` none are
    loaded, and the model can only tokenise, render prompts, describe itself and be saved.

    The options are device, threads, context, quant, kv, cache_dir, no_cache, available_memory, state_memory,
    max_waiting, gpu_memory, lora, lora_scale, draft, draft_quant and speculate.
    """

    def __init__(
        self,
        model: Path,
        *,
        progress: ProgressCallback | None = None,
        weights: bool = True,
        **options: Unpack[LoadOptions],
    ) -> None:
        check_type("weights", weights, bool)
        check_type("progress", progress, Callable | None)
        self._source = Source(model, check_keywords(options, LoadOptions))
        self._weights = weights
        self._closed = False
        self._handle = self._source.open(weights, progress)
        if not weights:
            return
        try:
            self._run_watched(self._handle, "load", progress)
            for warning in self.describe()["warnings"]:
                warnings.warn(warning, stacklevel=3)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<lodger.Model {self._source.name!r}{', closed' if self._closed else ''}>"

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("A Model cannot be copied or pickled. Pass its name, and open it in each process.")

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Stops all of the model's work and frees its memory, threads and files. Any thread may call it, and twice."""
        self._closed = True
        self._handle.end("lodger_model_close")

    def chat(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        raw: bool = False,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply[T]:
        """Answers a user's message or a list of messages.

        With a class or a JSON Schema as `schema`, the reply is JSON that fits it, and has the instance as `value`.

        The options are max_tokens, temperature, top_k, top_p, min_p, repeat_penalty, presence_penalty,
        frequency_penalty, logit_bias, seed, stop, logprobs, ignore_eos, regex, grammar, lora and lora_scale. A chat
        adds tools (typed functions or dicts), tool_choice, parallel_tool_calls, parse_reply, documents, think,
        chat_template, chat_template_kwargs, add_generation_prompt, continue_final_message and on_full.
        """
        with self.stream(prompt, system=system, raw=raw, schema=schema, **options) as stream:
            return stream.reply()

    def stream(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        raw: bool = False,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream[T]:
        """`chat` piece by piece or, with `raw=True`, `complete`."""
        return Stream(self._prepare(make_request(prompt, system, raw, schema, options, ChatOptions)))

    def astream(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        raw: bool = False,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> AsyncStream[T]:
        """`stream` for asyncio."""
        return AsyncStream(self._prepare(make_request(prompt, system, raw, schema, options, ChatOptions)))

    def complete(
        self,
        prompt: str | Iterable[int],
        *,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[SamplingOptions],
    ) -> Reply[T]:
        """Continues text or token ids, with no chat template. Control tokens spelt in the text are read as such."""
        stream: Stream[T] = Stream(self._prepare(make_request(prompt, None, True, schema, options, SamplingOptions)))
        with stream:
            return stream.reply()

    def conversation(
        self,
        messages: Sequence[Message] = (),
        *,
        system: str | None = None,
        schema: type | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Conversation:
        """Starts a chat that keeps its history. The options are the defaults of each turn."""
        self._require_weights()
        return Conversation(self._prepare, self._use_file, messages, system, schema, options)

    def embed(self, texts: Texts, **options: Unpack[EmbedOptions]) -> Embeddings:
        """A vector for each text, the same whatever the others are. One str counts as a list of one.

        The options are truncate, prompt_name, normalize, lora and lora_scale.
        """
        return self._pool("lodger_embed", embed_request(texts, options)).wait(PooledRun.embeddings)

    def rerank(self, query: str, documents: Iterable[str], **options: Unpack[RerankOptions]) -> Ranking:
        """Scores how well each document answers the query. The options are `embed`'s, but for normalize."""
        return self._pool("lodger_rerank", rerank_request(query, documents, options)).wait(PooledRun.ranking)

    def aembed(self, texts: Texts, **options: Unpack[EmbedOptions]) -> Coroutine[Any, Any, Embeddings]:
        """`embed` for asyncio. Cancelling its task stops the work."""
        return self._pool("lodger_embed", embed_request(texts, options)).wait_async(PooledRun.embeddings)

    def arerank(
        self, query: str, documents: Iterable[str], **options: Unpack[RerankOptions]
    ) -> Coroutine[Any, Any, Ranking]:
        """`rerank` for asyncio."""
        return self._pool("lodger_rerank", rerank_request(query, documents, options)).wait_async(PooledRun.ranking)

    def template(
        self, prompt: str | Sequence[Message], *, system: str | None = None, **options: Unpack[TemplateOptions]
    ) -> str:
        """The prompt that the chat template makes of a user's message or a list of messages."""
        request = make_request(prompt, system, False, None, options, TemplateOptions).data
        return self._fetch(len(request), "lodger_render_prompt", request, len(request)).copy().decode()

    def tokenize(self, text: str | bytes, *, special: bool = False, add_bos: bool = False) -> list[int]:
        """`special` reads the spellings of control tokens. `add_bos` begins with BOS, if the model wants one."""
        check_type("text", text, str | bytes)
        check_type("special", special, bool)
        check_type("add_bos", add_bos, bool)
        data = encode_text("text", text) if isinstance(text, str) else text
        flags = TOKENS_SPECIAL * bool(special) + TOKENS_ADD_BOS * bool(add_bos)
        ids = self._fetch(len(data), "lodger_tokenize", data, len(data), flags)
        return memoryview(ids.copy()).cast("i").tolist()

    def detokenize(self, tokens: Iterable[int], *, special: bool = False) -> str:
        """`special` spells control tokens out. Bytes that are not whole characters become U+FFFD."""
        return self.detokenize_bytes(tokens, special=special).decode(errors="replace")

    def detokenize_bytes(self, tokens: Iterable[int], *, special: bool = False) -> bytes:
        """The exact bytes, which may end inside a character."""
        check_type("special", special, bool)
        ids = _token_array(tokens)
        return self._fetch(len(ids), "lodger_detokenize", ids, len(ids), TOKENS_SPECIAL * bool(special)).copy()

    def logits(self, tokens: Iterable[int], *, first: int = 0) -> _Floats:
        """The float32 logits after each of `tokens[first:]`, with the shape (rows, vocabulary).

        `numpy.asarray` takes the result without a copy, and it outlives the model.
        """
        ids = _token_array(tokens)
        check_type("first", first, int)
        if not -len(ids) <= first < len(ids):
            raise InvalidValueError(f"There are {len(ids):,} tokens, so none has the index {first} to give logits for.")
        self._require_weights()
        start = int(first) % len(ids)
        data = wait_for(lambda: self._handle.fetch("lodger_logits", ids, len(ids), start)).view()
        rows = len(ids) - start
        return data.cast("f", (rows, len(data) // 4 // rows))

    def describe(self, *, brief: bool = True, plan: bool = False) -> dict[str, Any]:
        """The keys of `lodger inspect --json`. `brief=False` adds metadata and tensors, and `plan` the steps."""
        check_type("brief", brief, bool)
        check_type("plan", plan, bool)
        options = encode_json({"brief": brief, "plan": plan})
        return dict(json.loads(self._handle.fetch("lodger_model_describe", options, len(options)).copy()))

    def bench(self, **options: Unpack[BenchOptions]) -> dict[str, Any]:
        """Measures speed, and gives the keys of `lodger bench --json`. The model's replies wait until it ends.

        The options are prompt, generate, depth, parallel, repeat and steps.
        """
        request = encode_json(check_keywords(options, BenchOptions))
        self._require_weights()
        return dict(json.loads(wait_for(lambda: self._handle.fetch("lodger_bench", request, len(request))).copy()))

    def save(self, path: Path, *, progress: ProgressCallback | None = None) -> None:
        """Writes a GGUF file, quantised as `quant` says. The file appears whole or not at all."""
        target = os.fsencode(decode_path("path", path))
        check_type("progress", progress, Callable | None)
        self._require_open()
        # Only closing a model stops its save, so a second one does the work and this one outlives an interrupt.
        writer = self._source.open(True, progress)
        try:
            self._run_watched(writer, "save", progress, target, len(target))
        finally:
            writer.end("lodger_model_close")

    def add_lora(self, path: Path, *, name: str | None = None, scale: float | None = None) -> dict[str, Any]:
        """Adds a PEFT folder or a GGUF adapter, which a request's `lora` can then name, and describes it."""
        check_type("path", path, Path)
        check_type("name", name, str | None)
        check_type("scale", scale, float | None)
        self._require_open()
        entry = encode_json(lora_entry({"path": path, "name": name}, scale))
        added = json.loads(wait_for(lambda: self._handle.fetch("lodger_model_add_lora", entry, len(entry))).copy())
        for warning in added["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return dict(added)

    def trim(self) -> None:
        """Gives back the memory that can be taken again when it is needed. Results do not change."""
        wait_for(lambda: self._handle.call("lodger_model_trim"))

    def _require_open(self) -> None:
        self._handle.require_own_process()
        if self._closed:
            raise ClosedError("The model has been closed. Open it again to use it.")

    def _require_weights(self) -> None:
        self._require_open()
        if not self._weights:
            raise InvalidValueError("The model was opened with weights=False, so it cannot run. Leave that out.")

    def _prepare(self, request: Request) -> Generation:
        self._require_weights()
        return Generation(self._handle, request)

    def _use_file(self, function: str, path: Path, request: bytes) -> Any:
        name = os.fsencode(decode_path("path", path))
        self._require_weights()
        return json.loads(wait_for(lambda: self._handle.fetch(function, name, len(name), request, len(request))).copy())

    def _pool(self, function: str, request: bytes) -> PooledRun:
        self._require_weights()
        return PooledRun(self._handle, function, request)

    def _fetch(self, size: int, name: str, *arguments: object) -> Buffer:
        return wait_if_long(size, lambda: self._handle.fetch(name, *arguments))

    def _run_watched(
        self, model: Handle, stage: Literal["load", "save"], progress: ProgressCallback | None, *arguments: object
    ) -> None:
        """Reports on the caller's thread. An interrupt, an error in `progress` or `close` ends `model`."""
        reported = -1.0

        def report(fraction: float) -> None:
            nonlocal reported
            if progress and fraction > reported:
                reported = fraction
                progress(Progress(stage, fraction))

        def meanwhile() -> None:
            self._require_open()
            fraction = ctypes.c_double()
            model.call("lodger_model_progress", ctypes.byref(fraction))
            if fraction.value < 1:
                report(fraction.value)

        report(0.0)
        self._require_open()
        wait_for(
            lambda: model.call(f"lodger_model_{stage}", *arguments), meanwhile, lambda: model.end("lodger_model_close")
        )
        report(1.0)


def _token_array(tokens: Iterable[int]) -> ctypes.Array[ctypes.c_int32]:
    ids = encode_tokens("tokens", tokens)
    return (ctypes.c_int32 * len(ids)).from_buffer(ids)
