"""Python's types as JSON Schema, and JSON as values of those types."""

import dataclasses
import enum
import inspect
import json
import re
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lodger._errors import InvalidTypeError

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}
_COLLECTIONS: dict[object, type] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
    tuple: tuple,
}
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
# By name, since a program that does not use them should not pay for their modules.
_FORMATS = {("datetime", "date"): "date", ("datetime", "datetime"): "date-time", ("uuid", "UUID"): "uuid"}
_SUPPORTED = (
    "Use str, int, float, bool, None, Literal, an Enum, a date, datetime or UUID, a list, tuple, set, dict or union of "
    "these, a dataclass, a TypedDict or a model of Pydantic 2."
)


class Shape(NamedTuple):
    """`read` takes what `json.loads` gave, and raises ValueError if that does not fit."""

    schema: Schema
    read: Callable[[Any], Any]


class Member(NamedTuple):
    """A field or a parameter. `default` is `inspect.Parameter.empty` if it is required."""

    hint: Any
    default: Any


class Shapes:
    """Makes the parts of one schema. A type is spelt out where it is used, unless it contains itself."""

    def __init__(self) -> None:
        self._definitions: Schema = {}
        self._open: set[object] = set()
        self._references: dict[object, Schema] = {}
        self._readers: dict[object, Callable[[Any], Any]] = {}

    def whole(self, shape: Shape) -> Shape:
        return Shape(shape.schema | {"$defs": self._definitions}, shape.read) if self._definitions else shape

    def of(self, hint: Any, where: str) -> Shape:
        hint = types.NoneType if hint is None else hint
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if hint in (Any, object):
            return Shape({}, lambda value: value)
        if origin is typing.Annotated:
            return self._annotated(hint, where)
        if origin in (types.UnionType, typing.Union):
            return _union([self.of(member, where) for member in arguments])
        if _name_of(origin) == "Literal":
            return _choice(arguments, where)
        if hasattr(hint, "__supertype__"):
            return self.of(hint.__supertype__, where)
        if isinstance(hint, dataclasses.InitVar):
            return self.of(hint.type, where)
        if type(hint).__name__ == "TypeAliasType":
            return self._named(hint, lambda: self.of(hint.__value__, where))
        if isinstance(origin or hint, type):
            if shape := self._container(origin or hint, arguments, where):
                return shape
            if origin is None and (shape := self._class(hint, where)):
                return shape
        raise _unsupported(where, hint)

    def record(self, members: Mapping[str, Member], label: str) -> Shape:
        """An object with these keys and no others, read as a dict. `label` has a {} for a member's name."""
        shapes = {name: self.of(member.hint, label.format(name)) for name, member in members.items()}
        properties = {name: shape.schema for name, shape in shapes.items()}
        for name, (_, default) in members.items():
            if is_from_pydantic(default) and type(default).__name__ == "FieldInfo":
                raise InvalidTypeError(f"{label.format(name)} has a Field as its default. Move that into Annotated.")
            if type(default) in (str, int, bool):
                properties[name] = properties[name] | {"default": default}
        required = [name for name, member in members.items() if member.default is inspect.Parameter.empty]

        def read(value: Any) -> dict[str, Any]:
            if wrong := (_expect(value, dict).keys() - shapes.keys()) or (set(required) - value.keys()):
                raise ValueError(f"the key {min(wrong)!r} is {'unknown' if min(wrong) in value else 'missing'}")
            return {name: shapes[name].read(item) for name, item in value.items()}

        return Shape(
            {"type": "object", "properties": properties, "required": required, "additionalProperties": False}, read
        )

    def _class(self, cls: type, where: str) -> Shape | None:
        if cls in _SCALARS:
            return Shape({"type": _SCALARS[cls]}, lambda value: _scalar(value, cls))
        if name := _FORMATS.get((cls.__module__, cls.__name__)):
            return Shape({"type": "string", "format": name}, lambda value: _formatted(_expect(value, str), cls))
        if issubclass(cls, enum.Enum):
            return _choice(tuple(cls), where)
        if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__"):
            return self._pydantic(cls, where)
        if dataclasses.is_dataclass(cls) or hasattr(cls, "__required_keys__"):
            return self._named(cls, lambda: self._fields(cls))
        return None

    def _container(self, kind: type, arguments: tuple[Any, ...], where: str) -> Shape | None:
        if kind is tuple and arguments and arguments[-1] is not ...:
            parts = [self.of(part, where) for part in arguments]
            sizes = {"minItems": len(parts), "maxItems": len(parts)}
            return Shape(
                {"type": "array", "prefixItems": [part.schema for part in parts], **sizes},
                lambda value: tuple(part.read(item) for part, item in zip(parts, _expect(value, list), strict=True)),
            )
        if make := _COLLECTIONS.get(kind):
            items = self.of(arguments[0] if arguments else Any, where)
            return Shape(
                {"type": "array", "items": items.schema}, lambda value: make(map(items.read, _expect(value, list)))
            )
        if kind in _MAPPINGS:
            keys, values = arguments or (str, Any)
            if keys is not str:
                raise InvalidTypeError(f"{where} has keys of the type {_name_of(keys)}, but JSON's keys are str.")
            entries = self.of(values, where)
            return Shape(
                {"type": "object", "additionalProperties": entries.schema},
                lambda value: {key: entries.read(item) for key, item in _expect(value, dict).items()},
            )
        return None

    def _annotated(self, hint: Any, where: str) -> Shape:
        """A str is a description. Bounds and validators are Pydantic's to understand."""
        inner, *notes = typing.get_args(hint)
        shape = self._pydantic(hint, where) if any(map(is_from_pydantic, notes)) else self.of(inner, where)
        texts = [note for note in notes if isinstance(note, str)]
        return Shape(shape.schema | {"description": " ".join(texts)}, shape.read) if texts else shape

    def _fields(self, cls: Any) -> Shape:
        # A class that was defined in a function can still name itself, and the classes inside it.
        inner = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
        hints = resolved_hints(cls, cls.__name__, None, inner | {cls.__name__: cls})
        if dataclasses.is_dataclass(cls):
            parameters = inspect.signature(typing.cast(type, cls)).parameters.values()
            members = {each.name: Member(hints.get(each.name, each.annotation), each.default) for each in parameters}
        else:
            members = {name: _key(hint, name in cls.__required_keys__) for name, hint in hints.items()}
        record = self.record(members, f"The field {cls.__name__}.{{}}")
        return Shape(record.schema, lambda value: cls(**record.read(value)))

    def _named(self, hint: Any, build: Callable[[], Shape]) -> Shape:
        if hint not in self._open and hint not in self._references:
            self._open.add(hint)
            shape = build()
            self._open.remove(hint)
            if hint not in self._references:
                return shape
            self._definitions[self._references[hint]["$ref"].rpartition("/")[2]] = shape.schema
            self._readers[hint] = shape.read
        reference = self._references.setdefault(hint, {"$ref": f"#/$defs/type{len(self._references) + 1}"})
        return Shape(reference, lambda value: self._readers[hint](value))

    def _pydantic(self, hint: Any, where: str) -> Shape:
        # Whoever made such a type has imported Pydantic.
        make_adapter = getattr(sys.modules.get("pydantic"), "TypeAdapter", None)
        if make_adapter is None:
            raise InvalidTypeError(f"{where} has constraints that only Pydantic 2 can read. Import pydantic first.")
        prefix = f"{len(self._definitions)}." if self._definitions else ""
        try:
            adapter = make_adapter(hint)
            schema = adapter.json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        except (TypeError, NameError, RuntimeError) as error:
            raise InvalidTypeError(f"{where} has no JSON Schema: {error}") from error
        _allow_repeats(schema)
        definitions = {prefix + name: part for name, part in schema.pop("$defs", {}).items()}
        self._definitions |= definitions
        for part in (schema, *definitions.values()):
            if "properties" in part:  # Pydantic would drop other keys, so the model should not spend tokens on them
                part.setdefault("additionalProperties", False)
        return Shape(schema, lambda value: adapter.validate_json(json.dumps(value)))


def shape_of(hint: Any) -> Shape:
    shapes = Shapes()
    return shapes.whole(shapes.of(hint, "schema"))


def is_from_pydantic(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in ("pydantic", "annotated_types")


def resolved_hints(
    owner: object, where: str, outer: dict[str, Any] | None, inner: dict[str, Any] | None = None
) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, outer, inner, include_extras=True)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise InvalidTypeError(
            f"{where} has an annotation that cannot be evaluated: {error}. Define or import its types at the top of "
            "the module."
        ) from None


def _allow_repeats(part: object) -> None:
    """Pydantic merges a set's repeats itself, so they matter only if it must have several items."""
    if isinstance(part, dict) and part.get("uniqueItems") is True and part.get("minItems", 0) <= 1:
        del part["uniqueItems"]
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _allow_repeats(inner)


def _key(hint: Any, required: bool) -> Member:
    """`__required_keys__` misses these wrappers when annotations are strings."""
    while (wrapper := _name_of(typing.get_origin(hint))) in ("Required", "NotRequired", "ReadOnly"):
        required = required if wrapper == "ReadOnly" else wrapper == "Required"
        [hint] = typing.get_args(hint)
    return Member(hint, inspect.Parameter.empty if required else None)


def _union(members: list[Shape]) -> Shape:
    def read(value: Any) -> Any:
        reasons = []
        for member in members:
            try:
                return member.read(value)
            except ValueError as error:
                reasons.append(str(error))
        raise ValueError(", and ".join(dict.fromkeys(reasons)))

    return Shape({"anyOf": [member.schema for member in members]}, read)


def _choice(options: tuple[Any, ...], where: str) -> Shape:
    values = [option.value if isinstance(option, enum.Enum) else option for option in options]
    for value in values:
        if type(value) not in _SCALARS:
            raise InvalidTypeError(f"{where} can be {value!r}, which is not a str, a number, a bool or None.")

    def read(given: Any) -> Any:
        for option, value in zip(options, values, strict=True):
            if given == value and isinstance(given, bool) == isinstance(value, bool):
                return option
        raise ValueError(f"{given!r:.80} is not one of {values!r:.200}")

    kinds = {_SCALARS[type(value)] for value in values}
    return Shape(({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": values}, read)


def _scalar(value: Any, cls: type) -> Any:
    # JSON Schema counts 2.0 as an integer, and 2 as a number.
    if (cls, type(value)) == (float, int) or ((cls, type(value)) == (int, float) and value.is_integer()):
        return cls(value)
    return _expect(value, cls)


def _formatted(text: str, cls: Any) -> Any:
    if not hasattr(cls, "fromisoformat"):
        return cls(text)
    # Python 3.10 reads no "Z", and only fractions of three or six digits.
    text = re.sub(r"\.(\d+)", lambda digits: f".{digits[1]:0<6.6}", text.upper().replace("Z", "+00:00"))
    return cls.fromisoformat(text)


def _expect(value: Any, cls: type) -> Any:
    if type(value) is not cls:
        raise ValueError(f"{value!r:.80} is not {cls.__name__}")
    return value


def _name_of(hint: object) -> str:
    return str(getattr(hint, "__name__", None) or getattr(hint, "_name", hint))


def _unsupported(where: str, hint: object) -> InvalidTypeError:
    spelling = _name_of(hint) if type(hint) is type else hint
    return InvalidTypeError(f"{where} has the type {spelling}, which has no JSON Schema. {_SUPPORTED}")
