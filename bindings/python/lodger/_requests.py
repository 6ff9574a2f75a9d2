"""A call's arguments as a request for a reply."""

import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from lodger._checks import check_keywords, check_type, is_flag, wrong_type
from lodger._encoding import encode_json, encode_tokens, messages_of
from lodger._errors import InvalidValueError


class Request(NamedTuple):
    """The library's JSON, and what it takes to give the reply Python's types."""

    data: bytes
    schema: object
    functions: Mapping[str, Callable[..., Any]]


def make_request(
    prompt: Any, system: str | None, raw: bool, schema: object, options: Mapping[str, object], allowed: type
) -> Request:
    body = check_keywords(options, allowed)
    if not is_flag(body.get("logprobs", False)):
        body["top_logprobs"] = body.pop("logprobs")
    if schema is not None:
        body["schema"] = schema_of(schema)
    functions = _define_tools(body)
    check_type("raw", raw, bool)
    if not raw:
        body["messages"] = messages_of(prompt, system)
        # Tools that are all dicts only reach the template, unless tool_choice or parse_reply asks for more.
        if functions or "tool_choice" in body:
            body.setdefault("parse_reply", True)
    elif system is not None:
        raise InvalidValueError("system needs the chat template, which raw turns off. Leave out one of them.")
    elif isinstance(prompt, bytes | bytearray) or not isinstance(prompt, Iterable):
        raise wrong_type("prompt", "str or a list of token ids", prompt)
    else:
        body["prompt"] = prompt if isinstance(prompt, str) else encode_tokens("prompt", prompt)
    # The value for a dict is whatever `json.loads` gives.
    return Request(encode_json(body), Any if isinstance(schema, Mapping) else schema, functions)


def schema_of(schema: object) -> Mapping[str, Any]:
    if isinstance(schema, Mapping):
        return schema
    if not (callable(schema) or typing.get_origin(schema) or hasattr(schema, "__value__")):
        raise wrong_type("schema", "a class or a JSON Schema as a dict", schema)
    from lodger._shapes import shape_of

    return shape_of(schema).schema


def _define_tools(body: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    """Puts the tools and the choice among them in OpenAI's form, and gives those that are functions."""
    functions = {}
    if any(map(callable, body.get("tools", ()))):
        from lodger._functions import Function

        functions = {getattr(tool, "__name__", ""): tool for tool in body["tools"] if callable(tool)}
        body["tools"] = [Function(tool).definition() if callable(tool) else tool for tool in body["tools"]]
    choice = body.get("tool_choice", "auto")
    if not isinstance(choice, Mapping) and choice not in ("auto", "none", "required"):
        body["tool_choice"] = {"type": "function", "function": {"name": getattr(choice, "__name__", choice)}}
    return functions
