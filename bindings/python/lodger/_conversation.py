"""A chat that keeps its history."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from lodger._encoding import encode_request, messages_of
from lodger._errors import InvalidValueError
from lodger._generation import Generation
from lodger._options import ChatOptions, Message, Unpack, check_keywords, check_type, checked_calls, wrong_type
from lodger._results import Reply
from lodger._streams import AsyncStream, Reader, Stream

S = TypeVar("S", bound=Reader)


@checked_calls
class Conversation:
    """Made by `Model.conversation`.

    A message and its reply join `messages` together, when the reply has been read to its end. A turn that fails or is
    stopped changes nothing. `messages` is a plain list, which may be edited between turns.
    """

    def __init__(
        self,
        prepare: Callable[[bytes], Generation],
        messages: Sequence[Message],
        system: str | None,
        options: Mapping[str, object],
    ) -> None:
        check_type("messages", messages, Sequence[Message])
        self.messages: list[dict[str, Any]] = [dict(message) for message in messages_of(messages, system)]
        self._prepare = prepare
        self._options = check_keywords(options, ChatOptions)
        self._starting = threading.Lock()
        self._turn: Callable[[], Reader | None] = lambda: None

    def chat(self, prompt: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Reply:
        """Answers a user's message, or a list of messages such as the results of tools."""
        with self.stream(prompt, **options) as stream:
            return stream.reply()

    def stream(self, prompt: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Stream:
        """`chat` piece by piece."""
        return self._begin(Stream, prompt, options)

    def astream(self, prompt: str | Sequence[Message], **options: Unpack[ChatOptions]) -> AsyncStream:
        """`stream` for asyncio."""
        return self._begin(AsyncStream, prompt, options)

    def stop(self) -> None:
        """Closes the stream of a turn that is running, for when that stream is not at hand."""
        if running := self._turn():
            running.close()

    def clear(self) -> None:
        """Stops a turn that is running and forgets the chat, but keeps the system messages at its start."""
        self.stop()
        kept = []
        for message in self.messages:
            if message.get("role") not in ("system", "developer"):
                break
            kept.append(message)
        self.messages = kept

    def _begin(self, kind: type[S], prompt: str | Sequence[Message], options: Mapping[str, object]) -> S:
        new = [dict(message) for message in messages_of(prompt, None)]
        settings = {**self._options, **options}

        # Never waits for the lock, which a fork could leave held.
        if not self._starting.acquire(blocking=False):
            raise _busy()
        try:
            if (running := self._turn()) and running._open:
                raise _busy()
            history = self.messages
            if not isinstance(history, list):
                raise wrong_type("messages", "a list", history)
            check_type("messages", history, Sequence[Message])

            def record(reply: Reply) -> None:
                turn = [*history, *new]
                if settings.get("continue_final_message"):
                    turn[-1] = _continued(turn[-1], reply.text)
                else:
                    turn.append({"role": "assistant", "content": reply.text})
                history[:] = turn

            stream = kind(self._prepare(encode_request([*history, *new], None, False, settings, ChatOptions)), record)
            self._turn = weakref.ref(stream)
            return stream
        finally:
            self._starting.release()


def _continued(message: dict[str, Any], text: str) -> dict[str, Any]:
    content = message.get("content") or ""
    more = content + text if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    return message | {"content": more}


def _busy() -> InvalidValueError:
    return InvalidValueError("The conversation is still answering. Read its stream to the end, or call stop(), first.")
