"""Vectors and scores of many texts, which the library computes as one stream."""

import ctypes
import json
from array import array
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from lodger._checks import check_keywords, check_type, wrong_type
from lodger._encoding import encode_json, encode_tokens
from lodger._library import Buffer, Handle
from lodger._options import EmbedOptions, RerankOptions
from lodger._results import Embeddings, Ranking, Vector
from lodger._waiting import wait_for

T = TypeVar("T")

_SUMMARY_KEYS = ("token_counts", "truncated", "device", "timings")


def embed_request(texts: Any, options: Mapping[str, object]) -> bytes:
    body = check_keywords(options, EmbedOptions)
    items = _items_of("texts", "str, or a list of str or of lists of token ids", texts)
    body["input"] = [
        text if isinstance(text, str) else encode_tokens(f"texts[{index}], if it is no str,", text)
        for index, text in enumerate(items)
    ]
    return encode_json(body)


def rerank_request(query: Any, documents: Any, options: Mapping[str, object]) -> bytes:
    body = check_keywords(options, RerankOptions)
    check_type("query", query, str)
    items = _items_of("documents", "a list of str", documents)
    for index, text in enumerate(items):
        if not isinstance(text, str):
            raise wrong_type(f"documents[{index}]", "str", text)
    return encode_json(body | {"query": query, "documents": items})


def _items_of(name: str, wanted: str, texts: Any) -> list[Any]:
    if isinstance(texts, str):
        return [texts]
    # Results come by position, which a set lacks. A table would give the names of its columns.
    misleads = isinstance(texts, bytes | bytearray | Mapping | set | frozenset) or hasattr(texts, "columns")
    if misleads or not isinstance(texts, Iterable):
        raise wrong_type(name, wanted, texts)
    return list(texts)


class PooledRun:
    """One thread runs it. Any thread may cancel it, before or after it starts."""

    def __init__(self, model: Handle, function: str, request: bytes) -> None:
        self._start = partial(model.call, function, request, len(request))
        self._stream = Handle(model.library, "stream")
        self._cancelled = False
        self._rows: list[Vector] = []
        self._event: dict[str, Any] = {}

    def wait(self, result: Callable[["PooledRun"], T]) -> T:
        wait_for(self._run, stop=self._cancel)
        return result(self)

    async def wait_async(self, result: Callable[["PooledRun"], T]) -> T:
        import asyncio

        try:
            await asyncio.to_thread(self._run)
        finally:
            self._cancel()
        return result(self)

    def embeddings(self) -> Embeddings:
        return Embeddings(self._rows, *(self._event[key] for key in _SUMMARY_KEYS))

    def ranking(self) -> Ranking:
        scores = [row[0] for row in self._rows]
        order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        return Ranking(scores, order, *(self._event[key] for key in _SUMMARY_KEYS))

    def _cancel(self) -> None:
        self._cancelled = True
        self._stream.end("lodger_stream_cancel")

    def _run(self) -> None:
        event, finished = Buffer(self._stream.library), ctypes.c_int32()
        try:
            self._start(self._stream.out)
            while not (finished.value or self._cancelled):
                self._stream.call("lodger_stream_next", -1, event.out, ctypes.byref(finished))
                self._event = json.loads(event.copy())
                event.clear()
                values = array("f", self._stream.fetch("lodger_stream_values").copy())
                size = self._event["dimensions"]
                self._rows += (values[start : start + size] for start in range(0, len(values), size))
        finally:
            self._stream.release()
