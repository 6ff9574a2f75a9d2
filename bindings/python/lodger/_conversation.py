"""A chat that keeps its history."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from lodger._checks import check_keywords, check_type, checked_calls, wrong_type
from lodger._encoding import encode_json, messages_of
from lodger._errors import InvalidValueError
from lodger._generation import Generation
from lodger._options import ChatOptions, JsonSchema, Message, Path, Unpack
from lodger._replies import Reply, T
from lodger._requests import Request, make_request, schema_of
from lodger._results import Restored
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
        prepare: Callable[[Request], Generation],
        use_file: Callable[[str, Path, bytes], Any],
        messages: Sequence[Message],
        system: str | None,
        schema: object,
        options: Mapping[str, object],
    ) -> None:
        check_type("messages", messages, Sequence[Message])
        self.messages: list[dict[str, Any]] = [dict(message) for message in messages_of(messages, system)]
        self._prepare = prepare
        self._use_file = use_file
        if schema is not None:
            schema_of(schema)
        self._schema = schema
        self._options = check_keywords(options, ChatOptions)
        # Tools, a template and an adapter shape the state, so it is found by the options that made it.
        self._last_turn: tuple[object, Mapping[str, object]] = (schema, self._options)
        self._starting = threading.Lock()
        self._turn: Callable[[], Reader | None] = lambda: None

    def chat(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply[T]:
        """Answers a user's message, or a list of messages such as the results of tools."""
        with self.stream(prompt, schema=schema, **options) as stream:
            return stream.reply()

    def stream(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream[T]:
        """`chat` piece by piece."""
        return self._begin(Stream, prompt, schema, options)

    def astream(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: type[T] | JsonSchema | None = None,
        **options: Unpack[ChatOptions],
    ) -> AsyncStream[T]:
        """`stream` for asyncio."""
        return self._begin(AsyncStream, prompt, schema, options)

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

    def save(self, path: Path) -> int:
        """Writes `messages` and the model's state for them to a file, and gives how many tokens that state has.

        The file is always the old one or the new one, whole. One that is not a sound conversation is never replaced.
        """
        check_type("messages", self.messages, Sequence[Message])
        schema, settings = self._last_turn
        request = make_request(self.messages, None, False, schema, settings, ChatOptions)
        return int(self._use_file("lodger_conversation_save", path, request.data)["saved_tokens"])

    def restore(self, path: Path, **options: Unpack[ChatOptions]) -> Restored:
        """Takes `messages` from a file, and hands their state to the model, so that the next turn need not read them.

        `options` are those that the next turn will add to the defaults. A failure changes nothing.
        """
        settings = check_keywords({**self._options, **options}, ChatOptions)
        adapter = encode_json({key: settings.get(key) for key in ("lora", "lora_scale")})
        with self._between_turns():
            result = self._use_file("lodger_conversation_restore", path, adapter)
            self.messages = result.pop("messages")
            self._last_turn = (self._schema, settings)
        return Restored(result["restored_tokens"], result["rebuild_reason"], result["notice"])

    @contextmanager
    def _between_turns(self) -> Iterator[None]:
        # Never waits for the lock, which a fork could leave held.
        if not self._starting.acquire(blocking=False):
            raise _busy()
        try:
            if (running := self._turn()) and running._open:
                raise _busy()
            yield
        finally:
            self._starting.release()

    def _begin(
        self, kind: type[S], prompt: str | Sequence[Message], schema: object, options: Mapping[str, object]
    ) -> S:
        new = [dict(message) for message in messages_of(prompt, None)]
        settings = {**self._options, **options}
        schema = self._schema if schema is None else schema

        with self._between_turns():
            history = self.messages
            if not isinstance(history, list):
                raise wrong_type("messages", "a list", history)
            check_type("messages", history, Sequence[Message])

            def record(reply: Reply) -> None:
                turn = [*history, *new]
                if settings.get("continue_final_message"):
                    turn[-1] = _continued(turn[-1], reply)
                else:
                    turn.append(reply.message)
                history[:] = turn
                self._last_turn = (schema, settings)

            request = make_request([*history, *new], None, False, schema, settings, ChatOptions)
            stream = kind(self._prepare(request), record)
            self._turn = weakref.ref(stream)
            return stream


def _continued(message: dict[str, Any], reply: Reply) -> dict[str, Any]:
    content = message.get("content") or ""
    more = content + reply.text if isinstance(content, str) else [*content, {"type": "text", "text": reply.text}]
    extras = {key: value for key, value in reply.message.items() if key not in ("role", "content")}
    joined = {key: message[key] + value if message.get(key) else value for key, value in extras.items()}
    return message | {"content": more} | joined


def _busy() -> InvalidValueError:
    return InvalidValueError("The conversation is still answering. Read its stream to the end, or call stop(), first.")
