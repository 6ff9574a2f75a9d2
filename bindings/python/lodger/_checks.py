"""Arguments against their annotations, with errors that name them."""

import functools
import numbers
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from lodger._errors import InvalidTypeError

T = TypeVar("T")


def checked_calls(cls: type[T]) -> type[T]:
    """Makes a call that fits no signature of the class's public methods raise a LodgerError too."""

    def checked(method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def call(*arguments: object, **keywords: object) -> object:
            try:
                return method(*arguments, **keywords)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:  # the method had begun
                    raise
                raise InvalidTypeError(f"{error}.") from None

        return call

    for name, member in vars(cls).items():
        if isinstance(member, types.FunctionType) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, checked(member))
    return cls


def is_flag(value: object) -> bool:
    """NumPy's comparisons give a bool of its own."""
    return isinstance(value, bool | getattr(sys.modules.get("numpy"), "bool_", bool))


def check_keywords(options: Mapping[str, object], allowed: type) -> dict[str, Any]:
    """Gives the options that are not None."""
    hints = _hints_of(allowed)
    for name, value in options.items():
        if name not in hints:
            import difflib

            close = difflib.get_close_matches(name, hints, 1, 0.7)
            advice = f"Did you mean {close[0]}?" if close else f"The options here are {', '.join(hints)}."
            raise InvalidTypeError(f"There is no keyword {name!r}. {advice}")
        check_type(name, value, hints[name])
    return {name: value for name, value in options.items() if value is not None}


def check_type(name: str, value: object, hint: object) -> None:
    if not _fits(value, hint):
        raise wrong_type(name, _spelling(hint), value)


def wrong_type(name: str, wanted: str, value: object) -> InvalidTypeError:
    given = type(value).__name__
    if isinstance(value, list | tuple) and value:
        given += " of " + " and ".join(sorted({type(item).__name__ for item in value}))
    elif isinstance(shape := getattr(value, "shape", None), tuple) and shape:
        given += f" with the shape {tuple(shape)}"
    advice = " Decode it first." if isinstance(value, bytes | bytearray) and "str" in wanted else ""
    return InvalidTypeError(f"{name} must be {wanted}, not {given}.{advice}")


_hints_of = functools.cache(typing.get_type_hints)


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, member) for member in arguments)
    if hint is bool:
        return is_flag(value)
    if hint in (int, float):  # NumPy's scalars are numbers too
        return isinstance(value, numbers.Integral if hint is int else numbers.Real) and not isinstance(value, bool)
    if origin is Mapping:
        return isinstance(value, Mapping) and all(
            _fits(key, arguments[0]) and _fits(item, arguments[1]) for key, item in value.items()
        )
    if origin is Sequence:
        is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
        return is_list and all(_fits(item, arguments[0]) for item in value)
    return hint is Any or isinstance(value, origin or hint)


def _spelling(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(dict.fromkeys(_spelling(member) for member in arguments if member is not types.NoneType))
    if origin is Mapping:
        return "dict" if arguments[1] is Any else f"dict of {_spelling(arguments[0])} to {_spelling(arguments[1])}"
    if origin is Sequence:
        return f"list of {_spelling(arguments[0])}"
    return "function" if origin is Callable else str((origin or hint).__name__)
