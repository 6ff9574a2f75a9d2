"""One reply in the library, and the pieces of it that have been read."""

import ctypes
import json
from typing import Any

from lodger._errors import LodgerError
from lodger._library import Buffer, Handle
from lodger._results import Piece, Reply

_SUMMARY_KEYS = ("finish_reason", "context_full", "prompt_tokens", "cached_tokens", "device", "seed", "timings")


class Generation:
    """One thread at a time polls it, until it has ended. Any thread may cancel it, before or after it starts."""

    def __init__(self, model: Handle, request: bytes) -> None:
        self.handle = Handle(model.library, "stream")
        self.request_size = len(request)
        self.pieces: list[Piece] = []
        self.reply: Reply | None = None
        self.error: Exception | None = None
        self.cancelled = False
        self._unstarted = [(model, request)]
        self._event = Buffer(model.library)
        self._event_index = 0
        self._finished = ctypes.byref(ctypes.c_int32())

    @property
    def ended(self) -> bool:
        return self.reply is not None or self.error is not None

    def start(self) -> None:
        model, request = self._unstarted.pop()
        model.call("lodger_generate", request, len(request), self.handle.out)
        if self.cancelled:
            self.cancel()

    def cancel(self) -> None:
        self.cancelled = True
        self.handle.end("lodger_stream_cancel")

    def fail(self, error: Exception) -> None:
        # Its frames would make a cycle, and keep a dropped model loaded until the next full collection.
        self.error = error.with_traceback(None)

    def poll(self, timeout_ms: int) -> None:
        """Waits for the next piece, or for the error that takes its place."""
        try:
            # Ctrl-C may strike anywhere. The event then waits for the next poll, which puts it in the same place.
            if not self._event:
                self._event_index = len(self.pieces)
                self.handle.call("lodger_stream_next", timeout_ms, self._event.out, self._finished)
            if self._event:
                self._add(json.loads(self._event.copy()))
        except LodgerError as error:
            self.fail(error)
        if self.ended:
            self.handle.release()

    def _add(self, event: dict[str, Any]) -> None:
        piece = Piece(event["text"], event["tokens"], event.get("logprobs"), event.get("finish_reason"))
        self.pieces[self._event_index :] = [piece]
        if piece.finish_reason:
            self.reply = Reply(
                "".join(each.text for each in self.pieces),
                [token for each in self.pieces for token in each.tokens],
                None if piece.logprobs is None else [entry for each in self.pieces for entry in each.logprobs or ()],
                *(event[key] for key in _SUMMARY_KEYS),
            )
        self._event.clear()
