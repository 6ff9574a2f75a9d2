"""How a constraint joins sampling and reasoning."""

import json
import re

import numpy as np
import pytest

from tests.chat.replies import CHATML, END, ask, bias, open_chat

MAY_THINK = CHATML + "{# </think> #}"
THINKS = CHATML + "<think>{{ '\\n' }}"
HAS_THOUGHT = CHATML + "<think></think>"


@pytest.fixture(scope="module")
def chat(lodger_lib, tmp_path_factory):
    with open_chat(lodger_lib, tmp_path_factory.mktemp("chat"), CHATML) as opened:
        yield opened


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"temperature": 0, "repeat_penalty": 3},
        {},
        {"top_k": 3},
        {"top_k": 100},
        {"top_p": 0.6},
        {"min_p": 0.3, "presence_penalty": 1},
    ],
)
def test_sampling_is_as_if_the_other_tokens_had_no_probability(chat, options):
    model, tokenizer = chat
    allowed = {tokenizer.token_to_id(letter) for letter in "abcdefgh"}
    others = {str(token): -10_000 for token in range(END + 1) if token not in allowed}
    for seed in range(4):
        constrained = ask(model, regex="[a-h]{40}", seed=seed, top_logprobs=3, **options)
        biased = ask(model, logit_bias=others, max_tokens=40, seed=seed, top_logprobs=3, **options)
        assert (constrained["finish_reason"], constrained["logprobs"]) == ("stop", biased["logprobs"])


def test_the_first_token_has_the_model_s_distribution_among_those_allowed(chat):
    model, tokenizer = chat
    letters, draws = "wxyz", 600
    logits = model.logits([5, 6])[-1][[tokenizer.token_to_id(letter) for letter in letters]]
    expected = np.exp(logits) / np.exp(logits).sum()
    request = {"messages": None, "prompt": [5, 6], "regex": "[w-z]", "temperature": 1}
    texts = [ask(model, **request, seed=seed)["text"] for seed in range(draws)]
    shares = np.array([texts.count(letter) for letter in letters]) / draws
    assert (abs(shares - expected) < 4 * np.sqrt(expected * (1 - expected) / draws)).all()


def test_the_reply_ends_just_when_the_grammar_may(chat):
    model, _ = chat
    eager = ask(model, grammar='root ::= "a"{3,6}', logit_bias={str(END): 1000})
    assert (eager["text"], eager["tokens"][-1], eager["finish_reason"]) == ("aaa", END, "stop")
    reluctant = {str(END): -1000, "257": -1000}
    for limit, ending in {5: "length", 6: "stop", 7: "stop"}.items():
        reply = ask(model, regex="a{3,6}", logit_bias=reluctant, max_tokens=limit)
        assert (reply["text"], reply["finish_reason"]) == ("a" * min(limit, 6), ending)
    assert ask(model, regex="")["finish_reason"] == "stop"


def test_an_end_token_that_the_grammar_names_cannot_cut_it_short(chat):
    model, _ = chat
    whole = ask(model, grammar='root ::= "a" </s>')
    assert (whole["text"], whole["finish_reason"]) == ("a", "stop")
    with pytest.raises(RuntimeError, match="goes on after token 257, which ends a reply"):
        ask(model, grammar='root ::= "a" </s> "b"')


def test_each_response_format_holds(chat):
    model, tokenizer = chat
    wrapper = {"name": "n", "strict": True, "schema": {"enum": [[1], "two"]}}
    reply = ask(model, response_format={"type": "json_schema", "json_schema": wrapper})
    assert json.loads(reply["text"]) in ([1], "two")
    closing = bias(tokenizer, {"{": 50, "}": 50})
    assert json.loads(ask(model, response_format={"type": "json_object"}, logit_bias=closing)["text"]) == {}
    assert "tool_calls" not in ask(model, response_format={"type": "text"}, max_tokens=1)["first_event"]


@pytest.mark.parametrize(
    ("template", "reasons"), [(MAY_THINK, True), (THINKS, True), (HAS_THOUGHT, False), (CHATML, False)]
)
def test_a_constraint_starts_after_the_reasoning(chat, template, reasons):
    model, tokenizer = chat
    biases = bias(tokenizer, {"<think>": 100, "</think>": 3, "</s>": 100})
    for seed in range(5):
        reply = ask(model, chat_template=template, regex="\n?[0-9]{3}", logit_bias=biases, seed=seed)
        assert re.fullmatch("\n?[0-9]{3}", reply["text"])
        closer = tokenizer.token_to_id("</think>")
        assert reply["reasoning_tokens"] == (reply["tokens"].index(closer) + 1 if reasons else 0)
        assert reply["first_event"]["prompt_tokens"] == reply["prompt_tokens"]


def test_parsing_changes_no_token_and_stop_strings_spare_the_reasoning(chat):
    model, tokenizer = chat
    request = {"chat_template": THINKS, "logit_bias": bias(tokenizer, {"</think>": 5, "q": 7}), "ignore_eos": True}
    plain = ask(model, **request, max_tokens=200)
    thought, answer = plain["text"].split("</think>", 1)
    assert "q" in thought
    parsed = ask(model, **request, parse_reply=True, stop=["never", "q"])
    assert (parsed["reasoning"], parsed["text"]) == (thought, answer[: answer.index("q")])
    assert (parsed["stop_sequence"], parsed["tokens"]) == ("q", plain["tokens"][: len(parsed["tokens"])])


def test_a_tag_in_the_user_s_message_opens_no_reasoning(chat):
    model, _ = chat
    messages = [{"role": "user", "content": "<think>"}]
    reply = ask(model, messages=messages, chat_template="{{ messages[0].content }} Answer:", regex="[0-9]")
    assert (len(reply["tokens"]), reply["reasoning"]) == (1, "")


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"regex": "a", "schema": {}}, 'both "schema" and "regex"'),
        ({"response_format": {"type": "json_object"}, "grammar": ""}, 'both "response_format" and "grammar"'),
        ({"regex": "a", "stop": "b"}, '"stop" cannot go with "regex"'),
        ({"schema": {}, "ignore_eos": True}, '"ignore_eos" cannot go with "schema"'),
        ({"regex": 5}, '"regex" must be a string'),
        ({"response_format": {"type": "json_object", "schema": {}}}, '"schema"'),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "n"}}}, "json_schema.schema is missing"),
        ({"schema": {"properties": {"a": {"type": "text"}}}}, "schema#/properties/a"),
    ],
)
def test_a_bad_request_is_refused_by_name(chat, request_, words):
    with pytest.raises(RuntimeError, match=re.escape(words)):
        ask(chat[0], **request_)
