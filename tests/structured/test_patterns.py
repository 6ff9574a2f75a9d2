"""Regular expressions against Python's `re`."""

import itertools
import json
import random
import re

from tests.structured.probe import probe

TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product("ab1", repeat=size)]
TEXTS += ['"', " ", "é", "a\\", "🙂b", "1.b"]


def random_pattern(rng, depth, with_assertions=True):
    roll = rng.random()
    if depth == 0 or roll < 0.1:
        atoms = ["a", "b", "1", ".", "[ab]", "[^a]", r"\d", r"\D", r"[\s\S]", r"\x61", "é", r"\.", ""]
        return rng.choice(atoms + ["^", "$"] * 2 * with_assertions)
    if roll < 0.5:
        return "".join(random_pattern(rng, depth - 1, with_assertions) for _ in range(rng.randint(2, 3)))
    if roll < 0.65:
        return (
            f"(?:{random_pattern(rng, depth - 1, with_assertions)}|{random_pattern(rng, depth - 1, with_assertions)})"
        )
    if roll < 0.75 and with_assertions:
        return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
    count = rng.choice(["*", "+", "+?", "{2,}", "?", "{2}", "{1,3}"])
    return f"({random_pattern(rng, depth - 1, with_assertions and count in ('?', '{2}', '{1,3}'))}){count}"


def test_random_regexes_match_whole_texts_as_in_python(lodger_build):
    rng = random.Random(3)
    patterns = [random_pattern(rng, 3) for _ in range(300)]
    answers = probe(lodger_build, [{"regex": pattern, "texts": TEXTS, "samples": 4} for pattern in patterns])
    assert sum("error" in answer for answer in answers) < 100
    for pattern, answer in zip(patterns, answers, strict=True):
        assert "matches no text" in answer.get("error", "matches no text")
        assert (answer["takes"] or [False] * len(TEXTS)) == [bool(re.fullmatch(pattern, t)) for t in TEXTS], pattern
        assert all(re.fullmatch(pattern, text) for text in answer.get("samples", []) if text is not None), pattern


def test_random_patterns_match_anywhere_within_their_lengths(lodger_build):
    rng = random.Random(4)
    schemas = [
        {
            "type": "string",
            "pattern": random_pattern(rng, 3),
            "minLength": low,
            "maxLength": low + rng.choice([0, 1, 9]),
        }
        for low in rng.choices(range(4), k=150)
    ]
    texts = [json.dumps(text) for text in TEXTS]
    answers = probe(lodger_build, [{"schema": schema, "texts": texts, "samples": 4} for schema in schemas])
    assert sum("error" in answer for answer in answers) < 70
    for schema, answer in zip(schemas, answers, strict=True):
        samples = [json.loads(text) for text in answer.get("samples", [])]
        lengths = range(schema["minLength"], schema["maxLength"] + 1)
        fits = [len(text) in lengths and bool(re.search(schema["pattern"], text)) for text in TEXTS + samples]
        assert "no string fits" in answer.get("error", "no string fits")
        assert (answer["takes"] or [False] * len(TEXTS)) + [True] * len(samples) == fits, schema


def test_a_class_holds_what_every_validator_agrees_on(lodger_build):
    cases = [
        (r"\d|\D", ["1", "é"], ["٣"]),
        (r"\w|\W", ["_", "€"], ["é"]),
        (r"\s|\S", ["\u00a0", "é"], ["\ufeff", "\x85"]),
        (r"[\d\D][^]", ["٣\n"], []),
        (r"[a_-\s][^[:]", ["-a", " ]"], ["ba", "a:"]),
        (".", ["🙂"], ["\n", "\r", "\u2028"]),
        (r"\p{Lu}\P{L}[\p{Number}-]", ["Ž ٣", "A1-"], ["ž11", "AA1"]),
        (r"\ud83d\ude00\u{1F642}(?<name>a{,)\cJ", ["😀🙂a{,\n"], []),
    ]
    answers = probe(lodger_build, [{"regex": pattern, "texts": good + bad} for pattern, good, bad in cases])
    for (pattern, good, bad), answer in zip(cases, answers, strict=True):
        assert answer["takes"] == [True] * len(good) + [False] * len(bad), pattern
