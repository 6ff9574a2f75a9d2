"""Schemas with valid values: random ones, and ones as Pydantic and Zod emit them."""

import datetime
import decimal
import enum
import ipaddress
import json
import random
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import UUID4, AnyUrl, BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter

CHARACTERS = 'ab z09"\\/\n\t\0<é模🙂\u2028'
NAMES = ["id", "name", "na", "a b", "é", 'q"', "", "x/y~", "type", "items", "$ref"]
CONSTANTS = [None, True, 0, -1.5, 10**20, "", "a", "ab", 'é"\n🙂', [], [1, [None]], {"k": {"": 1}}]
STRINGS = [
    ({"format": "date"}, ["2024-02-29", "0001-01-01", "2000-02-29"]),
    ({"format": "time"}, ["23:59:59.125Z", "00:00:00-08:00"]),
    ({"format": "date-time"}, ["1999-12-31T12:00:00+01:00"]),
    ({"format": "duration"}, ["P3W", "PT1M30S", "P1Y2M3DT4H"]),
    ({"format": "email", "maxLength": 30}, ["a.b+c@ex-ample.co.uk"]),
    ({"format": "uuid"}, ["00000000-0000-0000-0000-00000000aBcD"]),
    ({"format": "ipv4"}, ["0.10.199.255"]),
    ({"format": "ipv6"}, ["::", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1", "fe80::"]),
    ({"format": "uri", "maxLength": 40}, ["https://u@[2001:db8::1]:80/a?b=c#d", "urn:isbn:1", "file:///a"]),
    ({"format": "hostname", "maxLength": 20}, ["example.org", "a"]),
    ({"pattern": "^[A-Z]{2}-\\d{3,5}$"}, ["AB-123", "ZZ-00000"]),
    ({"pattern": "b.?c", "maxLength": 4}, ["bc", 'éb"c', "bc\n🙂"]),
    ({"pattern": "^(ab|cde)+$", "minLength": 7, "maxLength": 8}, ["ababcde", "cdecdeab"]),
    ({"pattern": "^(?=.*\\d)(?!.*aa)\\w+$", "minLength": 3, "maxLength": 6}, ["a1a", "_Z9_ab"]),
]


class RandomSchema:
    """Each kind gives a schema and a function that draws valid values, with keys in the schema's order."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.definitions = {}
        schema, self.draw = self.any_kind(3 if seed % 4 else 1, at_least_container=seed % 4 > 0)
        self.schema = schema | ({"$defs": self.definitions} if self.definitions else {})

    def any_kind(self, depth, at_least_container=False):
        scalars = [self.string, self.special_string, self.integer, self.number, self.choice, self.type_list]
        containers = [self.record, self.record, self.array, self.tuple, self.mapping, self.union, self.tagged]
        containers += [self.reference, self.merged, self.tree, self.set]
        if depth > 1 and (at_least_container or self.rng.random() < 0.4):
            return self.rng.choice(containers)(depth - 1)
        return self.rng.choice(scalars)()

    def string(self):
        low = self.rng.randrange(4)
        high = low + self.rng.randrange(9)
        schema = {"type": "string", "minLength": low, "maxLength": high, "description": "Text"}
        return schema, lambda: "".join(self.rng.choices(CHARACTERS, k=self.rng.choice([low, high])))

    def special_string(self):
        keywords, examples = self.rng.choice(STRINGS)
        return {"type": "string"} | keywords, lambda: self.rng.choice(examples)

    def integer(self):
        step = self.rng.choice([1, 1, 1, 3, 10, 64, 1500])
        low = self.rng.randrange(-300, 300)
        high = low + self.rng.choice([0, 7, 10**4])
        schema = {"type": "integer", "exclusiveMinimum": low * step - 1, "maximum": high * step}
        return schema | ({"multipleOf": step} if step > 1 else {}), lambda: self.rng.randint(low, high) * step

    def number(self):
        low = self.rng.randrange(-400, 400) / 4
        width = self.rng.choice([0.5, 10, 1000])
        schema = {"type": "number", "minimum": low, "exclusiveMaximum": low + width}
        if self.rng.random() < 0.3:
            return schema | {"multipleOf": 0.25}, lambda: low + self.rng.randrange(int(width * 4)) / 4
        return schema, lambda: low + self.rng.randrange(1000) * width / 1024

    def choice(self):
        values = self.rng.sample(CONSTANTS, self.rng.randint(1, 4))
        return {"enum": values} if len(values) > 1 else {"const": values[0]}, lambda: self.rng.choice(values)

    def type_list(self):
        schema = {"type": ["boolean", "null", "integer"], "minimum": 0, "maximum": 99, "default": None}
        return schema, lambda: self.rng.choice([True, False, None, 99])

    def record(self, depth, names=NAMES, closed=None):
        fields = {name: self.any_kind(depth) for name in self.rng.sample(names, self.rng.randint(1, 4))}
        required = [name for name in fields if self.rng.random() < 0.6]
        closed = self.rng.random() < 0.7 if closed is None else closed
        schema = {"type": "object", "properties": {name: field[0] for name, field in fields.items()}}
        schema |= {"required": required} | ({"additionalProperties": False} if closed else {})

        def draw():
            return {name: field[1]() for name, field in fields.items() if name in required or self.rng.random() < 0.5}

        return schema, draw

    def array(self, depth):
        (items, draw), low = self.any_kind(depth), self.rng.randrange(3)
        schema = {"type": "array", "items": items, "minItems": low, "maxItems": low + 2}
        return schema, lambda: [draw() for _ in range(self.rng.randint(low, low + 2))]

    def tuple(self, depth):
        parts = [self.any_kind(depth) for _ in range(3)]
        schema = {"type": "array", "prefixItems": [part[0] for part in parts[:2]], "items": parts[2][0]}
        schema |= {"minItems": 1, "maxItems": 3}
        return schema, lambda: [part[1]() for part in parts[: self.rng.randint(1, 3)]]

    def set(self, _):
        values = self.rng.sample(CONSTANTS, 4)
        schema = {"type": "array", "items": {"enum": values}, "uniqueItems": True, "minItems": 1, "maxItems": 3}
        return schema, lambda: [values[at] for at in sorted(self.rng.sample(range(4), self.rng.randint(1, 3)))]

    def mapping(self, depth):
        (marked, draw_marked), (other, draw_other) = self.any_kind(depth), self.any_kind(depth)
        schema = {"type": "object", "patternProperties": {"^x-": marked}, "additionalProperties": other}
        schema |= {"propertyNames": {"maxLength": 4}, "minProperties": 1, "maxProperties": 2}
        return schema, lambda: self.rng.choice([{"x-é": draw_marked()}, {"x": draw_other(), "x-": draw_marked()}])

    def union(self, depth):
        parts = [self.any_kind(depth) for _ in range(self.rng.randint(2, 3))]
        return {"anyOf": [part[0] for part in parts]}, lambda: self.rng.choice(parts)[1]()

    def tagged(self, depth):
        parts = [self.record(depth) for _ in range(3)]
        for tag, (schema, _) in enumerate(parts):
            schema["properties"] = {"tag": {"const": tag}} | schema["properties"]
            schema["required"] = ["tag", *schema["required"]]
        return {"oneOf": [part[0] for part in parts]}, lambda: {"tag": (tag := self.rng.randrange(3))} | parts[tag][1]()

    def merged(self, depth):
        parts = [self.record(depth, names, closed=False) for names in (NAMES[:5], NAMES[5:])]
        return {"allOf": [part[0] for part in parts]}, lambda: parts[0][1]() | parts[1][1]()

    def reference(self, depth):
        schema, draw = self.any_kind(depth)
        name = f"d{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}", "title": name}, draw

    def tree(self, depth):
        leaf, draw_leaf = self.any_kind(depth)
        name = f"d{len(self.definitions)}"
        self.definitions[name] = {
            "anyOf": [leaf, {"type": "array", "items": {"$ref": f"#/$defs/{name}"}, "maxItems": 2}]
        }
        return {"$ref": f"#/$defs/{name}"}, lambda: self.rng.choice([draw_leaf(), [[draw_leaf()], []]])


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["dog", "wolf"]
    weight: float = Field(gt=0, examples=[1.5], json_schema_extra={"x-unit": "kg"})


class Folder(BaseModel):
    """A folder of folders."""

    name: Annotated[str, StringConstraints(pattern=r"^[\w.]+$", max_length=12)]
    colour: Colour | None = None
    folders: list["Folder"] = Field([], max_length=2, deprecated=False)


class Span(NamedTuple):
    start: datetime.date
    days: int = 1


PYDANTIC = {
    "recursive": (Folder, Folder(name="a.b", folders=[Folder(name="c", colour=Colour.GREEN)])),
    "tagged": (list[Annotated[Cat | Dog, Field(discriminator="kind")]], [Cat(), Dog(kind="wolf", weight=2e-9)]),
    "union": (Cat | Dog | None, Dog(kind="dog", weight=6.02e23)),
    "named-tuple": (Span, Span(datetime.date(2028, 2, 29))),
    "mapping": (dict[str, Any], {"a": [1, {"b": None}], "": -0.0}),
    "enum-keys": (dict[Colour, tuple[bool, ...]], {Colour.GREEN: (True,)}),
    "pattern-keys": (dict[Annotated[str, Field(pattern="^k")], int], {"k1": 2**63}),
    "set": (Annotated[set[Colour], Field(min_length=1)], {Colour.RED}),
    "decimal": (Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)], decimal.Decimal("123.45")),
    "moment": (datetime.datetime, datetime.datetime(2026, 1, 2, 3, 4, 5, 678, tzinfo=datetime.UTC)),
    "period": (datetime.timedelta, datetime.timedelta(days=2, hours=3)),
    "uuid": (UUID4, uuid.UUID(int=7, version=4)),
    "address": (ipaddress.IPv4Address | ipaddress.IPv6Address, ipaddress.ip_address("2001:db8::7")),
    "url": (AnyUrl, AnyUrl("https://example.org/a?b")),
    "bytes-and-path": (tuple[bytes, Path], (b"ab", Path("a/b"))),
}


def emitted_schemas():
    """By name: a schema, and a value that its library accepts."""
    found = {}
    for name, (kind, value) in PYDANTIC.items():
        adapter = TypeAdapter(kind)
        found[f"pydantic-{name}"] = adapter.json_schema(), adapter.dump_python(value, mode="json")
    for line in (Path(__file__).parents[1] / "fixtures" / "structured" / "zod.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        found[f"zod-{case['name']}"] = case["schema"], case["value"]
    return found
