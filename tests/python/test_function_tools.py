"""Functions as tools: their definitions, running a call, and handing back its result."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import json
import pickle
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest

import lodger

SHOW_TOOLS = "{{ tools | tojson }}"
PING = {"type": "function", "function": {"name": "ping", "parameters": {}}}


class Unit(enum.Enum):
    CELSIUS = "C"


@dataclass
class Place:
    city: Literal["Oslo", "Žé"]


class Day(pydantic.BaseModel):
    offset: int = pydantic.Field(ge=0, le=6)


def weather(place: Place, /, day: Day, *, unit: Unit, hourly: Annotated[bool, "By the hour."] = False):
    return {"place": place, "day": day, "unit": unit, "date": datetime.date(2020, 1, 2)}


def test_a_definition_is_the_one_that_transformers_makes(tiny):
    from transformers.utils.chat_template_utils import get_json_schema

    def convert(amount: float, codes: list[str], way: Literal["buy", "sell"]):
        """Converts money.

        Rates are of today.

        Args:
            amount: How much, in
                the first currency.
            codes (list): Note: three letters each.

            way: Which side.
        """

    shown = tiny.template("Go.", tools=[convert], chat_template=SHOW_TOOLS, parse_reply=False)
    assert json.loads(shown) == [get_json_schema(convert)]


def test_a_method_with_defaults_and_annotations_as_text(tiny):
    class Lamp:
        def dim(self, level: "Annotated[int, 'From 0.']" = 3, unit: "Unit | None" = None) -> "Unknown":  # noqa: F821
            pass

    [tool] = json.loads(tiny.template("Go.", tools=[Lamp().dim], chat_template=SHOW_TOOLS, parse_reply=False))
    level = {"type": "integer", "description": "From 0.", "default": 3}
    unit = {"anyOf": [{"type": "string", "enum": ["C"]}, {"type": "null"}]}
    parameters = {"type": "object", "properties": {"level": level, "unit": unit}, "required": []}
    assert tool["function"] == {"name": "dim", "description": "", "parameters": parameters}


def untyped(good: int, bad): ...
def unsupported(bad: bytes): ...
def variadic(**bad: int): ...
def unresolved(bad: "Absent"): ...  # noqa: F821
def bounded(bad: int = pydantic.Field(3, ge=1)): ...


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        (untyped, "parameter bad of the tool untyped has no type"),
        (unsupported, "parameter bad of the tool unsupported has the type bytes"),
        (variadic, "parameter bad of the tool variadic takes any number"),
        (unresolved, "parameter bad of the tool unresolved .* 'Absent'"),
        (bounded, "parameter bad of the tool bounded has a Field"),
        (lambda: None, "a function with a name"),
        (functools.partial(untyped, bad=1), "a function with a name"),
        (Place, "a function with a name"),
        ("weather", "tools must be list of dict or function"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_by_name(tiny, tool, cause):
    with pytest.raises(lodger.InvalidTypeError, match=cause):
        tiny.chat("Go.", tools=[tool])


def test_a_call_runs_only_when_asked_and_its_result_joins_the_conversation(tiny):
    runs = []

    @functools.wraps(weather)
    def counted(*arguments, **keywords):
        runs.append(keywords)
        return weather(*arguments, **keywords)

    conversation = tiny.conversation(tools=[PING, counted], seed=1)
    stream = conversation.stream("Go.", tool_choice=counted)
    deltas = [delta for piece in stream for delta in piece.tool_calls]
    reply = stream.reply()
    [call] = reply.tool_calls
    assert (reply.text, reply.finish_reason, runs) == ("", "tool_calls", [])
    assert {(delta["index"], delta["id"], delta["name"]) for delta in deltas} == {(0, call.id, "weather")}
    assert "".join(delta["arguments"] for delta in deltas) == call.arguments

    given, result = json.loads(call.arguments), call.run()
    assert [result[key] for key in ("place", "day", "unit")] == [Place(**given["place"]), Day(**given["day"]), *Unit]
    answer = call.answer(result)
    assert json.loads(answer["content"]) == {key: given[key] for key in ("place", "day", "unit")} | {
        "date": "2020-01-02"
    }

    last = conversation.chat([answer], max_tokens=2)
    made = {"id": call.id, "type": "function", "function": {"name": "weather", "arguments": call.arguments}}
    assert conversation.messages[1:] == [
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call.id, "name": "weather", "content": answer["content"]},
        {"role": "assistant", "content": last.text},
    ]
    assert "2020-01-02" in tiny.template(conversation.messages, tools=[PING, weather]) and len(runs) == 1


def test_several_calls_are_kept_apart_and_a_cut_one_cannot_run(tiny, tokenizer):
    def echo(text: Literal["Z" * 150]):
        return text

    never_ending = {tokenizer.token_to_id("</s>"): -100}
    conversation = tiny.conversation(tools=[echo], logit_bias=never_ending, seed=1)
    reply = conversation.chat("Go.", tool_choice="required", max_tokens=550)
    *whole, cut = reply.tool_calls
    assert [call.run() for call in whole] == ["Z" * 150] * 2 and len({call.id for call in reply.tool_calls}) == 3
    with pytest.raises(lodger.BadReplyError, match="cut short") as caught:
        cut.run()
    assert caught.value.text == cut.arguments and cut.arguments.endswith("Z")
    assert [call["id"] for call in conversation.messages[-1]["tool_calls"]] == [call.id for call in whole]
    conversation.chat([call.answer("") for call in whole], max_tokens=1)


def test_a_coroutine_and_an_exception_pass_through(tiny):
    async def fetch():
        return {3, 1}

    def fail():
        raise ValueError("Its own.")

    def call_of(name):
        return tiny.chat("Go.", tools=[fetch, fail], tool_choice=name).tool_calls[0]

    call = call_of("fetch")
    waiting = call.run()
    with pytest.raises(lodger.InvalidTypeError, match="Await"):
        call.answer(waiting)
    assert call.answer(asyncio.run(waiting))["content"] == "[1, 3]"
    with pytest.raises(ValueError, match="Its own") as caught:
        call_of("fail").run()
    assert not isinstance(caught.value, lodger.LodgerError)


def test_dicts_only_reach_the_template_unless_more_is_asked_for(tiny):
    options = {"seed": 1, "max_tokens": 60}
    reply = tiny.chat("Go.", tools=[PING], chat_template=SHOW_TOOLS, **options)
    raw = tiny.complete(json.dumps([PING]), **options)
    assert (reply.tokens, reply.text) == (raw.tokens, raw.text)
    assert "ping" in tiny.template("Go.", tools=[PING], tool_choice="auto")  # the template itself knows no tools
    [call] = tiny.chat("Go.", tools=[PING], tool_choice="required", parallel_tool_calls=False).tool_calls
    with pytest.raises(lodger.InvalidValueError, match="not given as a function"):
        call.run()
    assert call.answer("pong")["content"] == "pong"


def test_a_call_is_what_the_command_gives_and_survives_pickling(tiny, command, model, tmp_path):
    (tmp_path / "tools.json").write_text(
        tiny.template("Go.", tools=[weather], chat_template=SHOW_TOOLS, parse_reply=False)
    )
    expected = command.json("run", model, "Go.", "--tools", "tools.json", "--tool-choice", "weather", "--seed", 1)
    reply = tiny.chat("Go.", tools=[weather], tool_choice="weather", seed=1)
    assert dataclasses.asdict(reply)["tool_calls"] == expected["tool_calls"]
    assert pickle.loads(pickle.dumps(reply)).tool_calls[0].run() == reply.tool_calls[0].run()
