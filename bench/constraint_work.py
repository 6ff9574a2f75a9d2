"""The schemas of the constraint rows, each with a document that a model might write for it."""

import json
import random
from typing import Any, NamedTuple

JsonObject = dict[str, Any]

_PROSE = (
    "the report shows that quarterly revenue grew faster than expected, although shipping delays in Zürich and 東京 "
    "affected several customers. Please update configuration files, restart each service and check whether "
    'the "staging" database still accepts connections before Friday.\n'
)


class Work(NamedTuple):
    schema: JsonObject
    texts: list[str]


def _object(properties: JsonObject, optional: int = 0, closed: bool = True) -> JsonObject:
    required = list(properties)[: len(properties) - optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": not closed}


def _prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_PROSE.split(" "), k=words))


def _fields(rng: random.Random) -> dict[str, tuple[JsonObject, Any]]:
    """Lengths and bounds differ from one call to the next, so that no two tools share them all."""
    string = {"type": "string"}
    name = "_".join(rng.choices(["build", "cache", "main", "server", "config"], k=2))
    top = rng.randint(100, 9999)
    return {
        "path": (string | {"pattern": "^[A-Za-z0-9_./-]+$", "maxLength": 4096 + top}, f"src/{name}/index.ts"),
        "content": (string | {"maxLength": 100_000 + top}, _prose(rng, 60)),
        "title": (string | {"minLength": 1, "maxLength": rng.randint(80, 200)}, _prose(rng, 5)),
        "note": (string, _prose(rng, 20)),
        "slug": (string | {"pattern": f"^[a-z][a-z0-9_]{{2,{rng.randint(30, 63)}}}$"}, name),
        "ticket": (string | {"pattern": r"^[A-Z]{2,5}-\d{1,6}$"}, f"OPS-{top}"),
        "due": (string | {"format": "date-time"}, "2026-03-14T09:26:53Z"),
        "owner": (string | {"format": "email"}, f"{name}@example.org"),
        "id": (string | {"format": "uuid"}, "123e4567-e89b-42d3-a456-426614174000"),
        "limit": ({"type": "integer", "minimum": 1, "maximum": top}, top // 3),
        "ratio": ({"type": "number", "minimum": 0, "maximum": rng.randint(1, 9)}, round(rng.random(), 3)),
        "state": ({"enum": ["open", "in_progress", "closed", name]}, "in_progress"),
        "force": ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, False),
        "labels": ({"type": "array", "items": string | {"maxLength": 50}, "maxItems": 100}, ["bug", name, "urgent"]),
    }


def _record(rng: random.Random, count: int, closed: bool = True) -> tuple[JsonObject, JsonObject]:
    fields = dict(rng.sample(list(_fields(rng).items()), count))
    described = {name: schema | {"description": _prose(rng, 12)} for name, (schema, _) in fields.items()}
    return _object(described, count // 2, closed), {name: value for name, (_, value) in fields.items()}


def tools(count: int = 40) -> Work:
    """A call of any one of them, as an agent's request allows."""
    rng = random.Random(1)
    records = {f"tool_{index}": _record(rng, 8) for index in range(count)}
    calls = [_object({"name": {"const": name}, "arguments": schema}) for name, (schema, _) in records.items()]
    texts = [json.dumps({"name": name, "arguments": value}, ensure_ascii=False) for name, (_, value) in records.items()]
    return Work({"anyOf": calls}, texts[:8])


def documents(count: int = 24) -> list[Work]:
    """Records and lists of records, open and closed, on one line and indented."""
    rng = random.Random(2)
    found = []
    for index in range(count):
        schema, value = _record(rng, rng.randint(3, 10), closed=index % 3 > 0)
        if index % 4 == 0:
            schema, value = _object({"results": {"type": "array", "items": schema}}), {"results": [value] * 2}
        found.append(Work(schema, [json.dumps(value, ensure_ascii=False, indent=2 if index % 2 else None)]))
    return found
