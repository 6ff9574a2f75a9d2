"""A real model, sampled far too hot to write JSON by itself."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.structured.probe import parse, validator
from tests.structured.schemas import RandomSchema, emitted_schemas
from tests.support.native import open_model

pytestmark = pytest.mark.slow
MAX_TOKENS = 56
STREAMS = 16


@pytest.fixture(scope="module")
def sample(lodger_lib, smollm):
    """Gives a function from constraints to their replies' texts, with None for each that the token limit cut."""

    def reply(seed, constraint):
        request = {"prompt": "JSON:", "temperature": 1.5, "top_k": 0, "top_p": 1, "min_p": 0, "seed": seed}
        events = model.generate(request | constraint | {"max_tokens": MAX_TOKENS})
        if events[-1]["finish_reason"] == "stop":
            return "".join(event["text"] for event in events)
        assert events[-1]["finish_reason"] == "length"
        assert sum(len(event["tokens"]) for event in events) == MAX_TOKENS
        return None

    with open_model(lodger_lib, smollm, quant="Q8_0", context=256) as model, ThreadPoolExecutor(STREAMS) as pool:
        yield lambda constraints: list(pool.map(reply, range(len(constraints)), constraints))


def test_every_reply_that_ends_by_itself_fits_its_schema(sample):
    schemas = [RandomSchema(seed).schema for seed in range(1000, 1180)]
    schemas += [schema for schema, _ in emitted_schemas().values()]
    assert len(set(map(repr, schemas))) > 200
    texts = sample([{"schema": schema} for schema in schemas])
    for schema, text in zip(schemas, texts, strict=True):
        if text is not None:
            validator(schema).validate(parse(text))
    assert 0 < texts.count(None) < len(texts) / 2


def test_replies_match_a_regex_and_a_grammar(sample):
    pattern = r"(\d{1,3}|[à-ÿ]{2}|🙂)(, [^\W\d]{1,5}){2}"
    grammar = 'root ::= sum "="\nsum ::= sum "+" [0-9] | [0-9]'
    texts = sample([{"regex": pattern}] * 6 + [{"grammar": grammar}] * 6)
    assert all(re.fullmatch(pattern, text) for text in texts[:6])
    sums = [text for text in texts[6:] if text is not None]
    assert sums and all(re.fullmatch(r"[0-9](\+[0-9])*=", text) for text in sums)
