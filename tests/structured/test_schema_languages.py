"""The engine's texts against `jsonschema`, in both directions."""

import json
import math
import random
from decimal import Decimal

from tests.structured.probe import is_valid, parse, probe, validator
from tests.structured.schemas import CONSTANTS, RandomSchema, emitted_schemas

STYLES = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 2}]


def mutated(value, rng):
    """With one part changed, added or dropped."""
    if isinstance(value, dict) and value and rng.random() < 0.8:
        key = rng.choice(list(value))
        without = {name: member for name, member in value.items() if name != key}
        return rng.choice([value | {key: mutated(value[key], rng)}] * 3 + [without, value | {key + "s": value[key]}])
    if isinstance(value, list) and value and rng.random() < 0.8:
        return rng.choice([[*value[:-1], mutated(value[-1], rng)]] * 2 + [value[1:], value + value])
    if isinstance(value, str) and rng.random() < 0.8:
        return rng.choice([value[1:], value + "a", value + "\n", value.replace("2", "3"), value + "\ud83d"])
    if type(value) in (int, float) and rng.random() < 0.8:
        return rng.choice([value + 1, value - 1, -value, value * 10, value + 0.125])
    return rng.choice(CONSTANTS)


def check(build, cases, samples):
    """`cases` has pairs of a schema and its valid values. Gives the counts of refused mutants and ended samples."""
    rng = random.Random(1)
    requests = []
    for schema, values in cases:
        good = [json.dumps(value, **style) for value in values for style in STYLES]
        bad = [json.dumps(mutated(value, rng)) for value in values for _ in range(4)]
        bad += [text[: (at := rng.randrange(len(text)))] + text[at + 1 :] for text in good]
        requests.append({"schema": schema, "texts": good + bad, "samples": samples, "good": len(good)})
    refused = ended = 0
    for request, answer in zip(requests, probe(build, requests), strict=True):
        schema, judge = request["schema"], validator(request["schema"])
        assert "error" not in answer, schema
        for index, (text, taken) in enumerate(zip(request["texts"], answer["takes"], strict=True)):
            assert taken or index >= request["good"], (text, schema)
            assert not taken or is_valid(judge, text), (text, schema)
            refused += not taken
        for text in filter(None, answer["samples"]):
            judge.validate(parse(text))
            ended += 1
    return refused, ended


def test_random_schemas_take_their_values_and_give_only_valid_ones(lodger_build):
    makers = [RandomSchema(seed) for seed in range(220)]
    refused, ended = check(lodger_build, [(one.schema, [one.draw() for _ in range(3)]) for one in makers], samples=6)
    assert refused > 2200
    assert ended > 1150


def test_schemas_of_pydantic_and_zod_take_their_values_and_give_only_valid_ones(lodger_build):
    cases = [(schema, [value]) for schema, value in emitted_schemas().values()]
    refused, ended = check(lodger_build, cases, samples=20)
    assert refused > 4 * len(cases)
    assert ended > 16 * len(cases)


def test_bounds_are_exact_on_both_sides(lodger_build):
    rng = random.Random(2)
    requests = []
    for _ in range(250):
        low, high = sorted(Decimal(rng.randint(-1200, 1200)).scaleb(-rng.randint(0, 3)) for _ in range(2))
        schema = {"type": rng.choice(["integer", "number"])}
        for keywords, bound in ((["minimum", "exclusiveMinimum"], low), (["maximum", "exclusiveMaximum"], high)):
            schema |= {rng.choice(keywords): bound} if rng.random() < 0.85 else {}
        if rng.random() < 0.3:
            schema["multipleOf"] = Decimal(rng.choice(["0.01", "0.3", "1.25", "2", "7", "20"]))
        steps = [Decimal(sign).scaleb(-places) for sign in (-1, 0, 1) for places in range(5)]
        near = {(bound + step).normalize() for bound in (low, high, low // 1, high // 1, 0) for step in steps}
        texts = ["0", *sorted(f"{number:f}" for number in near if number)]
        requests.append({"exact": schema, "texts": texts, "samples": 5})
    sent = [one | {"schema": json.loads(json.dumps(one["exact"], default=float)), "exact": None} for one in requests]
    for request, answer in zip(requests, probe(lodger_build, sent), strict=True):
        judge = validator(request["exact"])
        valid = [judge.is_valid(json.loads(text, parse_float=Decimal)) for text in request["texts"]]
        if "error" in answer:
            assert "no number fits" in answer["error"] and not any(valid), request
            continue
        assert answer["takes"] == valid, request
        for text in answer["samples"]:
            judge.validate(json.loads(text, parse_float=Decimal))


def test_a_numeral_does_not_round_onto_an_open_bound_or_run_on(lodger_build):
    below_one = repr(math.nextafter(1, 0))
    cases = [
        ({"exclusiveMaximum": 1}, [below_one, "-1e300", "9.9e-2"], ["0." + "9" * 17, "1e0", "-1e308"]),
        ({"exclusiveMinimum": 0}, ["1e-307", "0." + "0" * 23 + "1"], ["0.0", "-0.0", "1e-400", "1" * 21]),
        ({"maximum": 2**63 - 1}, [str(2**63 - 1)], [f"{2**63 - 2}.5", str(2**63)]),
        ({"minimum": 10**30}, [str(10**30 + 1), "1e31"], [str(10**30 - 1)]),
        ({"minimum": 1e-40, "maximum": 2e-40}, ["0." + "0" * 39 + "2"], ["0.0"]),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True}, ["2"], ["1"]),
        ({}, ["-0.0", "1E+05"], ["0." + "1" * 25, "01", "1.", "+1"]),
    ]
    requests = [{"schema": {"type": "number"} | schema, "texts": good + bad} for schema, good, bad in cases]
    for (schema, good, bad), answer in zip(cases, probe(lodger_build, requests), strict=True):
        assert answer["takes"] == [True] * len(good) + [False] * len(bad), schema


def test_rarer_keywords_act(lodger_build):
    letters = {name: {"type": "null"} for name in "abc"}
    cases = [
        ({"type": "integer", "multipleOf": 4093, "minimum": 10**14}, [4093 * 10**11]),
        ({"type": "string", "format": "hostname"}, ["a-b.a--b." + "c" * 63, "xn-a"]),
        ({"not": {"type": ["string", "number", "object"]}}, [[], None]),
        ({"enum": [1, 2.0, "a", [1, 1]], "not": {"const": 2}, "uniqueItems": True}, [1, "a"]),
        ({"oneOf": [{"type": "integer", "maximum": 3}, {"type": "integer", "minimum": 4}]}, [3, 4]),
        ({"type": "string", "oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}, ["a", "ba"]),
        ({"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, [1, 3]),
        (
            {"properties": letters, "minProperties": 2, "maxProperties": 2},
            [{"a": None, "c": None}, {"b": None, "d": 1}],
        ),
        ({"type": "object", "patternProperties": {"a": {"minimum": 3}, "b": {"type": "integer"}}}, [{"ab": 3, "c": 0}]),
        ({"$ref": "#/$defs/a~1b%25", "$defs": {"a/b%": {"$ref": "#n"}, "c": {"$anchor": "n", "const": 1}}}, [1]),
        ({"properties": {"no": False}, "nullable": True, "$comment": "", "if": {"type": "null"}}, [{"n": 1}]),
    ]
    check(lodger_build, cases, samples=30)
