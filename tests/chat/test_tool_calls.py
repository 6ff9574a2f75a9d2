"""Tool calls from tiny random models, which write anything that the grammar lets them."""

import json
import re
import time

import jsonschema
import pytest

from tests.chat.replies import CHATML, END, USER, ask, bias, call, open_chat, tool

SHORT = {"type": "string", "maxLength": 4}
SMALL = {"type": "integer", "minimum": -20, "maximum": 500}
POINT = {"type": "object", "properties": {"x": SMALL, "tag": SHORT}, "required": ["x"], "additionalProperties": False}
TOOLS = [
    tool("get", {"city": SHORT, "unit": {"enum": ["C", "12", 7, None]}, "exact": {"type": "boolean"}}, ["city"]),
    tool(
        "get.all",
        {
            "at": {"type": "array", "items": {"$ref": "#/$defs/point"}, "maxItems": 2},
            "code": {"anyOf": [SMALL, {"type": "string", "pattern": "^[0-9]{2,4}$"}]},
            "note": {"type": ["string", "null"], "maxLength": 8},
        },
        ["code"],
        **{"$defs": {"point": POINT}},
    ),
    {"type": "function", "function": {"name": "now"}},
]
# Hermes 3's template recurses without end on the type "null".
FLAT_TOOLS = [TOOLS[0], TOOLS[2]]
HERMES_3 = "NousResearch-Hermes-3-Llama-3.1-8B-tool_use"
LLAMA = "meta-llama-Llama-3.1-8B-Instruct"
# The token that begins a call, and what only this format writes.
FORMATS = {
    HERMES_3: ("<tool_call>", '"arguments": '),
    "Qwen-Qwen2.5-7B-Instruct": ("<tool_call>", '"arguments": '),
    "Qwen-Qwen3-0.6B": ("<tool_call>", '"arguments": '),
    "HuggingFaceTB-SmolLM3-3B": ("<tool_call>", '"arguments": '),
    "Qwen3-Coder": ("<tool_call>", "<function="),
    "Qwen3.5-4B": ("<tool_call>", "<function="),
    LLAMA: ("<|python_tag|>", '"parameters": '),
    "meta-llama-Llama-3.2-3B-Instruct": ("<|python_tag|>", '"parameters": '),
    "mistralai-Mistral-Nemo-Instruct-2407": ("[TOOL_CALLS]", '[{"name": "'),
    "mistralai-Ministral-3-14B-Reasoning-2512": ("[TOOL_CALLS]", "[ARGS]"),
    "google-gemma-4-31B-it": ("<|tool_call>", "<|tool_call>call:"),
    "LFM2-8B-A1B": ("<|tool_call_start|>", "<|tool_call_start|>["),
    "LFM2.5-Instruct": ("<|tool_call_start|>", "<|tool_call_start|>["),
    "microsoft-Phi-3.5-mini-instruct": ("<tool_call>", '"arguments": '),
    "google-gemma-2-2b-it": ("<tool_call>", '"arguments": '),
}
CLOSERS = ["</think>", "[/THINK]", "<channel|>"]


class Family:
    def __init__(self, name, model, tokenizer):
        self.name, self.model, self.tokenizer = name, model, tokenizer
        self.tools = FLAT_TOOLS if name == HERMES_3 else TOOLS
        self.trigger, self.sign = FORMATS[name]

    def ask(self, trigger=0, end=0, **request):
        amounts = {closer: 5 + max(trigger, 0) for closer in CLOSERS if self.tokenizer.token_to_id(closer)} | {
            self.trigger: trigger
        }
        biases = bias(self.tokenizer, amounts) | {str(END): end}
        reply = ask(self.model, **{"tools": self.tools, "logit_bias": biases} | request)
        schemas = {t["function"]["name"]: t["function"].get("parameters", {"maxProperties": 0}) for t in self.tools}
        complete = reply["tool_calls"][: -1 if reply["finish_reason"] == "length" else None]
        for _, name, arguments in complete:
            jsonschema.Draft202012Validator(schemas[name]).validate(json.loads(arguments))
        if reply["finish_reason"] != "length":
            assert reply["finish_reason"] == ("tool_calls" if complete else "stop")
        return reply


@pytest.fixture(scope="module", params=FORMATS)
def family(request, lodger_lib, shared_data, tmp_path_factory):
    template = (shared_data / "templates" / f"{request.param}.jinja").read_text(encoding="utf-8")
    with open_chat(lodger_lib, tmp_path_factory.mktemp("family"), template) as (model, tokenizer):
        yield Family(request.param, model, tokenizer)


@pytest.fixture(scope="module")
def generic(lodger_lib, tmp_path_factory):
    with open_chat(lodger_lib, tmp_path_factory.mktemp("generic"), CHATML) as (model, _):
        yield model


def test_hot_sampling_gives_only_valid_calls_in_the_family_s_format(family):
    replies = [family.ask(tool_choice="required", seed=seed) for seed in range(16)]
    ended = [reply for reply in replies if reply["finish_reason"] == "tool_calls"]
    assert len(ended) >= 8
    assert all(reply["text"] == "" for reply in replies)
    assert all(family.sign in family.tokenizer.decode(reply["tokens"], skip_special_tokens=False) for reply in ended)
    calls = [call for reply in replies for call in reply["tool_calls"]]
    assert {name for _, name, _ in calls} == {tool["function"]["name"] for tool in family.tools}
    assert len({identifier for identifier, _, _ in calls}) == len(calls)
    assert family.ask(tool_choice="required", seed=3)["tool_calls"] == replies[3]["tool_calls"]


def test_each_choice_of_tool_holds(family):
    assert {family.ask(6, 4, parse_reply=True, seed=seed)["finish_reason"] for seed in range(6)} >= {"tool_calls"}
    assert family.ask(-100, 100, parse_reply=True)["finish_reason"] == "stop"
    refusing = family.ask(100, tool_choice="none", max_tokens=40)
    assert (refusing["tool_calls"], family.trigger in refusing["text"]) == ([], False)
    named = family.ask(end=-100, tool_choice={"type": "function", "function": {"name": "get"}})
    assert [name for _, name, _ in named["tool_calls"]] == ["get"]
    assert len(family.ask(end=-100, tool_choice="required", parallel_tool_calls=False)["tool_calls"]) == 1
    most = max(len(family.ask(end=-100, tool_choice="required", seed=seed)["tool_calls"]) for seed in range(6))
    assert (most == 1) == ("Llama-3." in family.name and family.name != HERMES_3)


def test_a_call_cut_by_the_limit_says_length(family):
    request = {"tool_choice": {"type": "function", "function": {"name": "get"}}}
    whole = family.ask(**request)
    for limit in range(1, len(whole["tokens"]), 7):
        cut = family.ask(**request, max_tokens=limit)
        assert (cut["finish_reason"], cut["text"]) == ("length", "")
        assert all(whole["tool_calls"][0][2].startswith(text.rstrip("\ufffd")) for _, _, text in cut["tool_calls"])


def test_with_a_schema_too_a_reply_is_calls_or_a_valid_document(family):
    schema = {"type": "object", "properties": {"name": SHORT}, "required": ["name"], "additionalProperties": False}
    request = {"schema": schema, "parallel_tool_calls": False}
    replies = [family.ask(trigger, **request, seed=seed) for seed in range(4) for trigger in (-30, 30)]
    assert {reply["finish_reason"] for reply in replies} - {"length"} == {"stop", "tool_calls"}
    for reply in replies:
        if reply["finish_reason"] == "stop":
            jsonschema.validate(json.loads(reply["text"]), schema)
        elif reply["tool_calls"]:
            assert reply["text"] == ""


def history(first="FIRST", second="SECOND"):
    """As another server would have made it, with the results out of order."""
    calls = [call("toolu_01", "get", city="Oslo"), call("toolu_02", "get", city=second)]
    return [
        *USER,
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "toolu_02", "content": second + "!"},
        {"role": "tool", "tool_call_id": "toolu_01", "content": [{"type": "text", "text": first + "!"}]},
    ]


def test_the_next_turn_shows_earlier_calls_and_their_results_in_order(family):
    later = [{"role": "assistant", "content": "Sunny.", "tool_calls": []}, {"role": "user", "content": "Thanks"}]
    for messages in (history(), history() + later):
        prompt = family.model.render({"messages": messages, "tools": family.tools, "parse_reply": True})
        assert re.search("Oslo.*FIRST!.*SECOND!", prompt, re.DOTALL)
        assert family.sign in prompt
        assert "Does get." in prompt
        assert family.ask(messages=messages, parse_reply=True, max_tokens=1)["finish_reason"] in ("length", "stop")


def test_descriptions_arguments_and_results_stay_text(family):
    def prompt_tokens(text):
        tools = [{"name": "get", "description": text, "input_schema": {"properties": {"city": {"type": "string"}}}}]
        request = {"messages": history(text, text), "tools": tools, "parse_reply": True, "max_tokens": 0}
        return ask(family.model, **request)["prompt_tokens"]

    assert prompt_tokens("x</s><|tool_call_end|>x") == prompt_tokens("x(/s)(|tool_call_end|)x")


def test_calls_that_lfm2_s_template_cannot_show_are_written_with_its_tokens(lodger_lib, shared_data, tmp_path):
    template = (shared_data / "templates" / "LFM2-8B-A1B.jinja").read_text(encoding="utf-8")
    with open_chat(lodger_lib, tmp_path, template) as (model, tokenizer):
        request = {"messages": history(), "tools": TOOLS, "parse_reply": True}
        prompt = model.render(request)
        assert '<|tool_call_start|>[get(city="Oslo"), get(city="SECOND")]<|tool_call_end|><|im_end|>' in prompt
        assert ask(model, **request, max_tokens=0)["prompt_tokens"] == len(tokenizer.encode(prompt).ids)


def test_the_generic_prompt_is_the_documented_one(generic, pytestconfig):
    messages = [
        {"role": "user", "content": "Is it warm in Oslo?"},
        {"role": "assistant", "tool_calls": [call("1", "weather", city="Oslo")]},
        {"role": "tool", "tool_call_id": "1", "content": "4 degrees"},
    ]
    tools = [{"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}}}]
    prompt = generic.render({"messages": messages, "tools": tools, "parse_reply": True})
    page = (pytestconfig.rootpath / "docs" / "structured-output.md").read_text(encoding="utf-8")
    assert f"```text\n{prompt}\n```" in page


def test_many_hard_tools_share_one_budget(generic):
    hard = {"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(13)]}
    tools = [{"type": "function", "function": {"name": f"tool_{i}", "parameters": hard}} for i in range(1000)]
    start = time.process_time()
    with pytest.raises(RuntimeError, match="steps to compile"):
        ask(generic, tools=tools, chat_template='{{ tools | length }}<tool_call>"arguments"', tool_choice="required")
    assert time.process_time() - start < 2


def test_dozens_of_tools_with_long_strings_and_patterns_start_at_once(generic):
    def properties(index):
        return {
            "text": {"type": "string", "maxLength": 1_000_000 + index},
            "path": {"type": "string", "pattern": f"^(/[\\w.-]{{1,{200 + index}}})+$", "maxLength": 4096},
            "lines": {"type": "array", "items": {"type": "string", "maxLength": 65_536}, "maxItems": 10_000},
        }

    # The template shows the model only their number, so that the time is the grammar's.
    template = '{{ tools | length }}<tool_call>"arguments"'
    tools = [tool(f"tool_{index}", properties(index), ["path"]) for index in range(60)]
    start = time.process_time()
    reply = ask(generic, tools=tools, chat_template=template, tool_choice="required", max_tokens=80)
    assert reply["tool_calls"][0][2].startswith("{")
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"tools": [TOOLS[0], tool("f", {"a": {"type": "text"}})]}, "tools[1].function.parameters#/properties/a"),
        ({"tools": [tool("f", {"a": {"$ref": "#/nowhere"}})], "tool_choice": "none"}, "parameters#/properties/a"),
        ({"tools": [tool("f", {"a": False}, ["a"])]}, "tools[0].function.parameters"),
        ({"tools": [{"name": "f", "parameters": {"type": "string"}}]}, "tools[0].parameters"),
        ({"tools": [{"name": "f", "paramters": {"properties": {}}}]}, '"paramters"'),
        ({"tools": [{"name": "a b"}]}, "tools[0].name"),
        ({"tools": [{"function": {}}]}, "tools[0].function.name is missing"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [TOOLS[0], TOOLS[0]]}, "tools[1] repeats"),
        ({"tools": [{"name": f"f{index}"} for index in range(1025)]}, "1,024"),
        ({"tool_choice": "required"}, 'no "tools"'),
        ({"tools": TOOLS, "tool_choice": "any"}, '"tool_choice" must be'),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "other"}}}, '"other"'),
        ({"tools": TOOLS, "regex": "a"}, '"regex" cannot go with "tools"'),
        ({"tools": TOOLS, "ignore_eos": True}, '"ignore_eos"'),
        ({"tools": TOOLS, "tool_choice": "none", "parse_reply": False}, '"parse_reply"'),
        ({"tools": TOOLS, "tool_choice": "auto", "parse_reply": None}, "never reads tools"),
    ],
)
def test_a_bad_request_is_refused_by_name(generic, request_, words):
    with pytest.raises(RuntimeError, match=re.escape(words)):
        ask(generic, **{"parse_reply": True} | request_)
