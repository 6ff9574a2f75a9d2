"""`schema=`, `regex=` and `grammar=`, on a random model: whatever is right in a reply is the constraint's work."""

import asyncio
import base64
import dataclasses
import datetime
import enum
import inspect
import json
import pickle
import re
import uuid
from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from typing import Annotated, Literal, NewType, NotRequired, Optional

import pydantic
import pytest
from typing_extensions import TypeAliasType, TypedDict

import lodger
from tests.cli.tiny import THINK_Z

# The random model then closes its strings, lists and objects soon.
CLOSING = {"logit_bias": {ord(mark) - ord("!"): 4 for mark in '"]}'}, "temperature": 1.5}


class Colour(enum.Enum):
    RED = "red"
    TWO = 2


class Point(TypedDict):
    x: float
    label: "NotRequired[str]"


@dataclass
class Tree:
    leaf: bool
    left: Optional["Tree"] = None


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9, alias="Lives left")


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = pydantic.Field(max_length=1)


class Home(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    code: str = pydantic.Field(pattern="^[A-Z]{2}$")
    tags: set[str]


@dataclass(frozen=True)
class Everything:
    text: Annotated[str, "Any text."]
    count: NewType("Count", int)
    colours: frozenset[Colour]
    pair: tuple[Literal[1, True, "a"], float]
    points: dict[str, Point]
    either: int | list[None]
    times: tuple[datetime.date, datetime.datetime, uuid.UUID]
    tree: Tree
    homes: tuple[Home, Dog]
    small: Annotated[int, pydantic.Field(gt=0, lt=4)]
    alias: TypeAliasType("Flags", tuple[bool, ...])
    later: list[int] = field(default_factory=list)


@dataclass
class Switch:
    on: bool


@pytest.mark.parametrize("schema", [Everything, Home, Point, list[Tree], list[Colour], Cat | None])
def test_the_value_is_the_one_that_pydantic_reads_from_the_text(tiny, schema):
    oracle = pydantic.TypeAdapter(schema)
    replies = [tiny.chat("Go.", schema=schema, seed=seed, **CLOSING) for seed in range(8)]
    for reply in replies:
        expected = oracle.validate_json(reply.text, strict=True)
        assert reply.value == expected and type(reply.value) is type(expected)
        assert reply.value is reply.value
    assert len({reply.text for reply in replies}) > 1


def test_every_kind_of_call_takes_a_schema(tiny):
    async def streamed(source):
        return await source.astream("Go.", schema=Switch).reply()

    conversation = tiny.conversation(schema=Colour)
    assert isinstance(conversation.chat("Go.").value, Colour)
    replies = [tiny.complete("Go.", schema=Switch)]
    for source in (tiny, conversation):
        replies += [source.chat("Go.", schema=Switch), source.stream("Go.", schema=Switch).reply()]
        replies.append(asyncio.run(streamed(source)))
    assert all(reply.value in (Switch(True), Switch(False)) for reply in replies)


def test_a_dict_a_pattern_and_a_grammar_hold(tiny):
    assert tiny.chat("Go.", schema={"const": {"a": [1]}}).value == {"a": [1]}
    assert re.fullmatch("[a-f]{5}", tiny.complete("Go.", regex="[a-f]{5}").text)
    assert tiny.chat("Go.", grammar='root ::= "Žé 🙂"').text == "Žé 🙂"


def test_a_dataclass_gets_what_its_constructor_takes(tiny):
    @dataclass
    class Local:
        seed: InitVar[Literal[3]]
        inner: "tuple[Local, ...]" = ()
        double: int = field(init=False)

        def __post_init__(self, seed):
            self.double = 2 * seed

    assert tiny.chat("Go.", schema=Local, seed=1, **CLOSING).value.double == 6


def test_a_reply_that_is_cut_or_refused_has_no_value_but_keeps_its_text(tiny):
    @dataclass
    class Picky:
        on: bool

        def __post_init__(self):
            raise ValueError("Never.")

    long_number = Annotated[int, pydantic.Field(ge=1000)]
    for reply, cause in (
        (tiny.chat("Go.", schema=Switch, max_tokens=3), "cut short by max_tokens"),
        (tiny.chat("Go.", schema=long_number, max_tokens=2), "cut short"),  # though its text is JSON
        (tiny.chat("Go.", schema=Picky), "Never."),
    ):
        with pytest.raises(lodger.BadReplyError, match=cause) as caught:
            reply.value  # noqa: B018
        assert pickle.loads(pickle.dumps(caught.value)).text == reply.text != ""
    free = tiny.chat("Go.", max_tokens=1)
    with pytest.raises(lodger.InvalidValueError, match="no schema was given"):
        free.value  # noqa: B018
    assert dict(inspect.getmembers(free))["text"] == free.text


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        (bytes, "field Odd.a has the type bytes"),
        (list[Callable[[], int]], "field Odd.a has the type .*Callable"),
        (dict[int, str], "field Odd.a has keys of the type int"),
        (Literal[b"a"], "field Odd.a can be b'a'"),
        ("Absent", "Odd has an annotation .* 'Absent'"),
    ],
)
def test_a_type_with_no_schema_is_refused_by_name(tiny, hint, cause):
    with pytest.raises(lodger.InvalidTypeError, match=cause):
        tiny.conversation(schema=dataclasses.make_dataclass("Odd", [("a", hint)]))


def test_what_is_no_schema_is_refused(tiny):
    for wrong in ('{"type": "object"}', Switch(True), False):
        with pytest.raises(lodger.InvalidTypeError, match="schema must be a class or"):
            tiny.chat("Go.", schema=wrong)
    with pytest.raises(lodger.InvalidValueError, match="/properties/a"):
        tiny.chat("Go.", schema={"properties": {"a": {"type": "text"}}})


def test_reasoning_comes_apart_from_the_value_and_joins_the_history(thinker):
    with lodger.Model(thinker) as model:
        conversation = model.conversation(**THINK_Z)
        stream = conversation.stream("Go.", schema=Literal[7])
        assert "".join(piece.reasoning for piece in stream) == "Z"
        assert (stream.reply().reasoning, stream.reply().value) == ("Z", 7)
        assert conversation.messages[-1] == {"role": "assistant", "content": "7", "reasoning_content": "Z"}
        assert model.chat("Go.", max_tokens=2, **THINK_Z).text == "Z</think>"
        parsed = model.chat("Go.", max_tokens=2, parse_reply=True, **THINK_Z)
        assert (parsed.reasoning, parsed.reasoning_tokens) == ("Z", 2)


def test_a_reply_is_plain_data_and_is_pickled_with_its_schema(tiny):
    reply = tiny.chat("Go.", schema=Switch)
    assert json.loads(json.dumps(dataclasses.asdict(reply)))["text"] == reply.text
    assert pickle.loads(pickle.dumps(reply)).value == reply.value


def test_pickles_of_the_first_release_load():
    # Made by its Piece("a", [1], None, "stop") and Reply("a", [1], None, "stop", False, 2, 0, "cpu", 7, {}).
    data = "gASVXgAAAAAAAABdlCiMBmxvZGdlcpSMBVBpZWNllJOUKYGUXZQojAFhlF2USwFhTowEc3RvcJRlYmgBjAVSZXBseZ"
    data += "STlCmBlF2UKGgGXZRLAWFOaAiJSwJLAIwDY3B1lEsHfZRlYmUu"
    piece, reply = pickle.loads(base64.b64decode(data))
    assert piece == lodger.Piece("a", [1], None, "stop") and piece.tool_calls == []
    assert (reply.seed, reply.message) == (7, {"role": "assistant", "content": "a"})
