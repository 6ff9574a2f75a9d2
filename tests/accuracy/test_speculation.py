"""Speculation changes no token and no log-probability, on any kind of state."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.native import open_model

# Dense, sliding windows, two kinds of recurrent state, and experts.
MODELS = ["qwen3", "gemma3", "qwen3.5", "lfm2", "qwen3-moe"]
CONTEXT = 160
# Random weights copy nothing, but a reply that keeps to a few tokens repeats itself.
FEW_TOKENS = {"logit_bias": {"70": 30, "71": 28, "72": 27}}
USUAL = {"prompt": list(range(60, 100)), "top_logprobs": 3, "seed": 5, "ignore_eos": True}
SAMPLINGS = [
    {"temperature": 0},
    {"temperature": 0, "frequency_penalty": 0.2, **FEW_TOKENS},
    {"temperature": 1, **FEW_TOKENS},
    {"temperature": 0.7, "top_k": 5, "top_p": 0.9, "repeat_penalty": 1.05, "max_tokens": 77, **FEW_TOKENS},
]


@pytest.fixture
def load(lodger_lib, folder_of):
    usual = {"device": "cpu", "threads": 1, "no_cache": True, "context": CONTEXT}
    return lambda name, **options: open_model(lodger_lib, folder_of(name), **usual | options)


def reply(model, request):
    """What must not change, and the numbers of accepted and of rejected guesses."""
    events = model.generate(request)
    last = events[-1]
    joined = {key: [item for event in events for item in event.get(key, [])] for key in ("tokens", "logprobs", "text")}
    answer = joined | {key: last.get(key) for key in ("finish_reason", "context_full", "stop_sequence")}
    return answer, last["accepted_tokens"], last["drafted_tokens"] - last["accepted_tokens"]


def compare(plain, speculating, requests):
    """Gives each request's accepted and rejected guesses."""
    counts = []
    for request in requests:
        wanted, *unspeculated = reply(plain, request)
        answer, *guesses = reply(speculating, request)
        assert answer == wanted, request
        assert unspeculated == [0, 0]
        counts.append(guesses)
    return counts


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("source", ["lookup", "draft"])
def test_greedy_and_seeded_replies_are_the_same_to_the_end_of_the_context(load, folder_of, name, source):
    draft = {"draft": str(folder_of(name)), "draft_quant": "Q4_0"} if source == "draft" else {}
    requests = [USUAL | sampling for sampling in SAMPLINGS]
    with load(name, speculate="off") as plain, load(name, **draft) as speculating:
        counts = compare(plain, speculating, requests)
        for kind in (counts[:2], counts[2:]):
            assert all(sum(column) > 0 for column in zip(*kind, strict=True)), counts
        with ThreadPoolExecutor(len(requests)) as pool:
            together = list(pool.map(lambda request: reply(speculating, request)[0], requests))
        assert together == [reply(plain, request)[0] for request in requests]
        assert together[0]["context_full"]

        # The next turn starts from the state that the drafts left.
        turn = requests[3] | {"prompt": USUAL["prompt"] + together[3]["tokens"], "max_tokens": 9}
        compare(plain, speculating, [turn])


def test_a_draft_model_that_agrees_is_always_right_since_it_has_the_replys_draws(load, folder_of):
    request = USUAL | {"temperature": 1.5, "top_k": 20}
    with load("qwen3", speculate="off") as plain, load("qwen3", draft=str(folder_of("qwen3"))) as speculating:
        ((accepted, rejected),) = compare(plain, speculating, [request])
    assert accepted > 80 and rejected < 15  # a few come from lookup


def test_a_stop_string_or_an_end_token_inside_a_draft_ends_the_reply_there(load, folder_of):
    request = USUAL | {"temperature": 1, "top_k": 20}
    with load("qwen3.5", speculate="off") as plain, load("qwen3.5", draft=str(folder_of("qwen3.5"))) as speculating:
        text = "".join(reply(plain, request)[0]["text"])
        stops = [request | {"stop": text[at : at + 4]} for at in range(30, 60, 5)]
        end = str(plain.describe()["end_tokens"][0])
        ends = [request | {"ignore_eos": False, "logit_bias": {end: 3}, "seed": seed} for seed in range(6)]
        for requests in (stops, ends):
            assert sum(accepted for accepted, _ in compare(plain, speculating, requests)) > 10
            assert "stop" in {reply(speculating, each)[0]["finish_reason"] for each in requests}


@pytest.mark.parametrize("temperature", [0, 1])
def test_text_that_a_grammar_forces_is_drafted(load, temperature):
    # No character comes twice in it, so lookup has nothing to go on.
    request = {"prompt": [5], "regex": "[0-4]QZXJKVW[5-9]#%&@~[ab]", "temperature": temperature, "top_logprobs": 1}
    with load("qwen3.5", speculate="off") as plain, load("qwen3.5") as speculating:
        ((accepted, _),) = compare(plain, speculating, [request | {"seed": 1}])
    assert accepted >= 8


def test_a_draft_model_rests_past_its_trained_length(load, folder_of, tmp_path):
    short = shutil.copytree(folder_of("qwen3"), tmp_path / "short")
    config = json.loads((short / "config.json").read_text())
    (short / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 70}))
    request = USUAL | {"temperature": 1.5, "top_k": 20}
    with load("qwen3", speculate="off") as plain, load("qwen3", draft=str(short)) as speculating:
        assert speculating.describe()["warnings"] == plain.describe()["warnings"]
        (accepted, _), _ = compare(plain, speculating, [request, request | {"prompt": list(range(100))}])
    assert 10 < accepted < 60


def test_a_draft_models_memory_is_counted(load, folder_of):
    draft = str(folder_of("qwen3"))
    with load("qwen3") as alone, load("qwen3", draft=draft) as both, load("qwen3", draft=draft, quant="Q8_0") as small:
        before, after = alone.describe(), both.describe()
        assert small.describe()["draft"]["weight_bytes"] < after["draft"]["weight_bytes"]
    assert before["draft"] is None and before["memory"]["draft_bytes"] == 0
    assert after["memory"]["draft_bytes"] > before["memory"]["weight_bytes"]
    assert after["memory"]["total_bytes"] == before["memory"]["total_bytes"] + after["memory"]["draft_bytes"]
    with (
        load("qwen3", draft=draft, available_memory=before["memory"]["total_bytes"]) as cramped,
        pytest.raises(RuntimeError, match="needs at least"),
    ):
        cramped.generate(USUAL)


def test_a_draft_model_that_cannot_serve_is_refused_by_name(load, folder_of, tmp_path):
    swapped = shutil.copytree(folder_of("qwen3"), tmp_path / "swapped")
    tokenizer = json.loads((swapped / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (swapped / "tokenizer.json").write_text(json.dumps(tokenizer))
    for options, message in [
        ({"draft": str(folder_of("gemma4"))}, "draft model, .*gemma4: Its vocabulary is not the model's"),
        ({"draft": str(swapped)}, 'is "b" among its .* and "a" among the model\'s'),
        ({"draft": str(tmp_path / "absent.gguf")}, "draft model, .*absent.gguf"),
        ({"draft": ""}, '"draft" must be the path'),
        ({"draft": str(swapped), "speculate": "off"}, "Leave one of them out"),
        ({"draft_quant": "Q8_0"}, 'needs a "draft"'),
        ({"speculate": "on"}, '"auto" or "off"'),
    ]:
        with pytest.raises(RuntimeError, match=message), load("qwen3", **options) as model:
            model.generate(USUAL)
