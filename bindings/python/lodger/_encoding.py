"""Python's values as the bytes that the library takes."""

import json
import math
import numbers
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lodger._checks import check_type, is_flag, wrong_type
from lodger._errors import InvalidTypeError, InvalidValueError, LimitError
from lodger._options import Message, Path


def encode_text(name: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InvalidValueError(
            f"{name} has a lone surrogate, U+{ord(text[error.start]):04X} at index {error.start}, which is not text. "
            "Decode its source with the right encoding, or with errors='replace'."
        ) from None


def decode_path(name: str, path: Path) -> str:
    check_type(name, path, Path)
    try:
        text = os.fsdecode(path)
        os.fsencode(text)
    except (TypeError, UnicodeError) as error:
        raise InvalidValueError(f"{name} is not a path that this system can have: {error}") from None
    if not text or "\0" in text:
        raise InvalidValueError(f"{name} {'has a zero byte' if text else 'is empty'}.")
    # Otherwise a cache or a saved model would land in a folder called "~".
    return os.path.expanduser(text) if text.replace(os.sep, "/").partition("/")[0] == "~" else text


def encode_tokens(name: str, tokens: Iterable[int]) -> "array[int]":
    # An array would take bytes as its own memory.
    unordered_or_text = isinstance(tokens, str | bytes | bytearray | Mapping | set | frozenset)
    if unordered_or_text or not isinstance(tokens, Iterable) or getattr(tokens, "ndim", 1) != 1:
        raise wrong_type(name, "a list of token ids", tokens)
    try:
        return array("i", tokens)
    except TypeError as error:
        raise InvalidTypeError(f"{name} must be a list of token ids: {error}.") from None
    except OverflowError:
        raise InvalidValueError(f"{name} has a number that is too large for a token id.") from None


def encode_json(body: Mapping[str, object]) -> bytes:
    try:
        return json.dumps({key: plain(key, value) for key, value in body.items()}, ensure_ascii=False).encode()
    except RecursionError:
        raise LimitError("An argument contains itself, or is nested too deeply.") from None


def plain(where: str, value: Any) -> Any:
    """A copy made of JSON's types. Unlike `json`, it says where a value is that has no place there."""
    if value is None:
        return None
    if isinstance(value, str):
        if not value.isascii():
            encode_text(where, value)
        return value
    if is_flag(value):
        return bool(value)
    if isinstance(value, numbers.Integral):
        if int(value).bit_length() > 64:
            raise InvalidValueError(f"{where} is too large: it has more than 64 bits.")
        return int(value)
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InvalidValueError(f"{where} must be a finite number, not {value}.")
        return float(value)
    if isinstance(value, array) and value.typecode == "i":
        return value.tolist()
    if isinstance(value, Mapping):
        for key in value:
            check_type(f"Each key of {where}", key, str | int)
        return {plain(where, key): plain(f"{where}[{key!a}]", item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return [plain(f"{where}[{index}]", item) for index, item in enumerate(value)]
    raise wrong_type(where, "str, a number, bool, None, list or dict", value)


def messages_of(prompt: Any, system: str | None) -> list[Message]:
    check_type("system", system, str | None)
    check_type("prompt", prompt, str | Sequence[Message])
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    return messages if system is None else [{"role": "system", "content": system}, *messages]
