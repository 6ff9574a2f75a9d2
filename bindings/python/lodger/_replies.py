"""A reply, its pieces, and the tool calls in it."""

import dataclasses
import enum
import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, cast

from lodger._errors import BadReplyError, InvalidTypeError, InvalidValueError

# With the default, `Reply` alone is a complete annotation. TypeVar takes one only from Python 3.13.
if TYPE_CHECKING:
    import typing_extensions

    V = typing_extensions.TypeVar("V", covariant=True, default=Any)
    T = typing_extensions.TypeVar("T", default=Any)
else:
    V = TypeVar("V", covariant=True)
    T = TypeVar("T")

FinishReason = Literal["stop", "length", "cancelled", "tool_calls"]


class Candidate(TypedDict):
    id: int
    logprob: float


class Logprob(Candidate):
    top: list[Candidate]


class Timings(TypedDict):
    load_ms: float
    prompt_ms: float
    generate_ms: float


class ToolCallDelta(TypedDict):
    index: int
    id: str
    name: str
    arguments: str


class _Restorable:
    def __setstate__(self, state: dict[str, Any] | list[Any]) -> None:
        """Version 0.1.0 pickles the list of its fields."""
        vars(self).update(vars(type(self)(*state)) if isinstance(state, list) else state)


@dataclass(frozen=True)
class Piece(_Restorable):
    """What has been generated since the piece before. Only the last has a `finish_reason`.

    Each of `tool_calls` has the next part of a call's `arguments`. The stream's `reply()` has the whole calls.
    """

    text: str
    tokens: list[int]
    logprobs: list[Logprob] | None
    finish_reason: FinishReason | None
    reasoning: str = ""
    tool_calls: list[ToolCallDelta] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ToolCall:
    """A call that the model asks for. `arguments` is a JSON object, as text."""

    id: str
    name: str
    arguments: str

    def run(self) -> Any:
        """Calls the function, with arguments of its own types, and gives its result. Its exceptions pass through."""
        if not _is_whole(self):
            raise BadReplyError(f"The call of {self.name} was cut short. Allow the reply more tokens.", self.arguments)
        function = vars(self).get("_function")
        if function is None:
            raise InvalidValueError(
                f"The tool {self.name} was not given as a function. Read `arguments`, and pass your result to answer()."
            )
        from lodger._functions import Function

        call: Callable[[], Any] = _read(self.arguments, Function(function).bind, f"The call of {self.name}")
        return call()

    def answer(self, result: object) -> dict[str, Any]:
        """The message that hands `result` back to the model: a str as it is, and anything else as JSON."""
        try:
            content = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=_as_json)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidTypeError(f"The result of {self.name} cannot be written as JSON: {error}.") from None
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": content}


@dataclass(frozen=True)
class Reply(_Restorable, Generic[V]):
    """A whole reply, with the keys of `lodger run --json`."""

    text: str
    tokens: list[int]
    logprobs: list[Logprob] | None
    finish_reason: FinishReason
    context_full: bool
    prompt_tokens: int
    cached_tokens: int
    device: str
    seed: int
    timings: Timings
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    dropped_messages: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    stop_sequence: str | None = None
    reasoning_tokens: int = 0

    def __str__(self) -> str:
        return self.text

    @functools.cached_property
    def value(self) -> V:
        """The instance of the class that was given as `schema`. For a dict, it is what `json.loads` gives."""
        schema = vars(self).get("_schema")
        if schema is None:
            raise _NoValueError("The reply has no value, since no schema was given. Read its text.")
        if self.finish_reason != "stop":
            why = {
                "length": f"was cut short by {'the full context' if self.context_full else 'max_tokens'}. Raise that",
                "cancelled": "was stopped before its end",
                "tool_calls": "calls tools instead. Answer its tool_calls first",
            }[self.finish_reason]
            raise BadReplyError(f"The reply has no value: it {why}.", self.text)
        from lodger._shapes import shape_of

        return cast(V, _read(self.text, shape_of(schema).read, "The reply"))

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the next message of a chat. It leaves out a call that was cut short, as no template takes it."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
            if _is_whole(call)
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in extras.items() if value}


class _NoValueError(InvalidValueError, AttributeError):
    """Also an AttributeError, so that `inspect.getmembers` and debuggers can go through any reply."""


def attach(reply: Reply, schema: object, functions: Mapping[str, Callable[..., Any]]) -> Reply:
    """These are not fields, so that `dataclasses.asdict` gives plain data."""
    vars(reply)["_schema"] = schema
    for call in reply.tool_calls:
        vars(call)["_function"] = functions.get(call.name)
    return reply


def _is_whole(call: ToolCall) -> bool:
    try:
        json.loads(call.arguments, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _read(text: str, read: Callable[[Any], T], what: str) -> T:
    try:
        return read(json.loads(text))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise BadReplyError(f"{what} does not fit its type: {error}", text) from error


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    for conversion in ("isoformat", "tolist", "__fspath__"):
        if hasattr(value, conversion):
            return getattr(value, conversion)()
    if type(value).__name__ in ("UUID", "Decimal"):
        return str(value)
    raise TypeError(f"it has a {type(value).__name__}. {'Await' if hasattr(value, '__await__') else 'Convert'} that")


# Pickles outlive this file's name.
Piece.__module__ = Reply.__module__ = ToolCall.__module__ = "lodger"
