"""One reply in the library, and the pieces of it that have been read."""

import ctypes
import json
from typing import Any

from lodger._errors import LodgerError
from lodger._library import Buffer, Handle
from lodger._replies import Piece, Reply, ToolCall, ToolCallDelta, attach
from lodger._requests import Request

_SUMMARY_KEYS = ("finish_reason", "context_full", "prompt_tokens", "cached_tokens", "device", "seed", "timings")
_COUNT_KEYS = ("dropped_messages", "drafted_tokens", "accepted_tokens", "reasoning_tokens")


class Generation:
    """One thread at a time polls it, until it has ended. Any thread may cancel it, before or after it starts."""

    def __init__(self, model: Handle, request: Request) -> None:
        self.handle = Handle(model.library, "stream")
        self.request_size = len(request.data)
        self.pieces: list[Piece] = []
        self.reply: Reply | None = None
        self.error: Exception | None = None
        self.cancelled = False
        self._unstarted = [(model, request.data)]
        self._schema, self._functions = request.schema, request.functions
        self._first_deltas: dict[int, dict[str, Any]] = {}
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
        deltas = [self._delta(delta) for delta in event.get("tool_calls", ())]
        reasoning = event.get("reasoning", "")
        piece = Piece(
            event["text"], event["tokens"], event.get("logprobs"), event.get("finish_reason"), reasoning, deltas
        )
        self.pieces[self._event_index :] = [piece]
        if piece.finish_reason:
            reply: Reply = Reply(
                "".join(each.text for each in self.pieces),
                [token for each in self.pieces for token in each.tokens],
                None if piece.logprobs is None else [entry for each in self.pieces for entry in each.logprobs or ()],
                **{key: event[key] for key in _SUMMARY_KEYS},
                **{key: event.get(key, 0) for key in _COUNT_KEYS},
                reasoning="".join(each.reasoning for each in self.pieces),
                tool_calls=self._calls(),
                stop_sequence=event.get("stop_sequence"),
            )
            self.reply = attach(reply, self._schema, self._functions)
        self._event.clear()

    def _delta(self, delta: dict[str, Any]) -> ToolCallDelta:
        first = self._first_deltas.setdefault(delta["index"], delta)
        return ToolCallDelta(
            index=delta["index"], id=first["id"], name=first["name"], arguments=delta.get("arguments", "")
        )

    def _calls(self) -> list[ToolCall]:
        parts: dict[int, list[str]] = {index: [] for index in self._first_deltas}
        for piece in self.pieces:
            for delta in piece.tool_calls:
                parts[delta["index"]].append(delta["arguments"])
        return [ToolCall(first["id"], first["name"], "".join(parts[at])) for at, first in self._first_deltas.items()]
