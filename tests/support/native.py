"""Just enough of the C API, through ctypes, to read a model's logits and replies."""

import ctypes
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Model:
    def __init__(self, library: Path, path: Path, options: dict[str, object]) -> None:
        self._library = ctypes.CDLL(str(library))
        self._handle = c_uint64()
        self._call("lodger_model_open", *_text(str(path)), *_text(json.dumps(options)), byref(self._handle))

    def logits(self, tokens: Sequence[int], first: int = 0) -> NDArray[np.float32]:
        """One row for each of tokens[first:]."""
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        data = self._result("lodger_logits", ids, c_uint64(len(tokens)), c_uint64(first))
        return np.frombuffer(data, np.float32).reshape(len(tokens) - first, -1)

    def describe(self) -> Any:
        return json.loads(self._result("lodger_model_describe", *_text('{"brief": true}')))

    def render(self, request: dict[str, Any]) -> str:
        return self._result("lodger_render_prompt", *_text(json.dumps(request))).decode()

    def generate(self, request: dict[str, Any]) -> list[Any]:
        """The reply's events."""
        stream, finished, events = c_uint64(), ctypes.c_int32(), []
        self._call("lodger_generate", self._handle, *_text(json.dumps(request)), byref(stream))
        try:
            while not finished.value:
                buffer = c_void_p()
                self._call("lodger_stream_next", stream, ctypes.c_int32(-1), byref(buffer), byref(finished))
                events.append(json.loads(self._take(buffer)))
        finally:
            self._call("lodger_stream_release", stream)
        return events

    def release(self) -> None:
        self._call("lodger_model_release", self._handle)

    def _function(self, name: str, result: Any) -> Any:
        function = self._library[name]
        function.restype = result
        return function

    def _call(self, name: str, *arguments: object) -> None:
        error = c_void_p(self._function(name, c_void_p)(*arguments))
        if error:
            message = self._function("lodger_error_message", c_char_p)(error).decode()
            self._function("lodger_error_free", None)(error)
            raise RuntimeError(f"{name}: {message}")

    def _result(self, name: str, *arguments: object) -> bytes:
        buffer = c_void_p()
        self._call(name, self._handle, *arguments, byref(buffer))
        return self._take(buffer)

    def _take(self, buffer: c_void_p) -> bytes:
        start = self._function("lodger_buffer_data", c_void_p)(buffer)
        data = ctypes.string_at(start, self._function("lodger_buffer_size", c_uint64)(buffer))
        self._function("lodger_buffer_free", None)(buffer)
        return data


def _text(text: str) -> tuple[bytes, c_uint64]:
    data = text.encode()
    return data, c_uint64(len(data))


@contextmanager
def open_model(library: Path, path: Path, **options: object) -> Iterator[Model]:
    model = Model(library, path, options)
    try:
        yield model
    finally:
        model.release()
