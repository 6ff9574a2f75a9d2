"""Runs the constraint engine without a model, and gives the validator that judges it."""

import functools
import json
import random
import subprocess

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from tests.conftest import built

WORDS = '{" ": ":" "," ", "} "] }, ], true null false e+ 00 12 .5 0, -1 ab the \\" \\u \\u00 \\ud83d é 模 🙂 😀'
# Every byte, tokens that cross the parts of JSON, and tokens that end inside a character.
VOCABULARY = [bytes([byte]) for byte in range(256)] + [word.encode() for word in WORDS.split()]
VOCABULARY += [b'": "', b', "', b"\n  ", b" the", b"a\xe6", b'\xa8\xa1"', b"\xf0\x9f"]
IDS = {piece: index for index, piece in enumerate(VOCABULARY)}
INVALID_ARGUMENT, UNSUPPORTED, LIMIT = 1, 5, 8


@functools.cache
def cut_into_tokens(text):
    rng = random.Random(len(text))
    data, tokens, at = text.encode(errors="surrogatepass"), [], 0
    while at < len(data):
        piece = rng.choice([data[at : at + size] for size in range(1, 7) if data[at : at + size] in IDS])
        tokens.append(IDS[piece])
        at += len(piece)
    return tokens


def probe(build, requests):
    """A request's "texts" are followed token by token. Its answer has "takes" for those, and "samples" or "error"."""
    lines = [[piece.hex() for piece in VOCABULARY]]
    lines += [one | {"replays": [cut_into_tokens(text) for text in one.get("texts", [])]} for one in requests]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    done = subprocess.run(
        [built(build / "bin" / "grammar_probe")], input=text.encode(), capture_output=True, check=True
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()[1:]]
    return [answer | {"takes": [one["matches"] for one in answer.get("replays", [])]} for answer in answers]


def validator(schema):
    """It checks formats too. With a registry of its own it never fetches a reference."""
    kind = validators.validator_for(schema, default=Draft202012Validator)
    return kind(schema, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER)


def parse(text):
    """Refuses what Python's reader would let by: NaN, infinities and lone surrogates."""
    value = json.loads(text)
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


def is_valid(judge, text):
    try:
        return judge.is_valid(parse(text))
    except ValueError:
        return False
