"""An option acts or is refused by name, in the API's own shape, and no request gives a 500."""

import copy
import json
import random

import pytest

from tests.cli.tiny import chat_prompt
from tests.server.bodies import CHAT, COMPLETIONS, GENERATING, MESSAGES, RESPONSES, body_for, refusal, text_of, user
from tests.server.scripted import CITY
from tests.support.serving import Server

LONG_CHAT = chat_prompt("x" * 700)
IMAGE = [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]
BAD_SCHEMA = {"type": "object", "properties": {"age": {"type": "whole"}}}
REFUSED = [
    *((route, {"temperature": -1}, '"temperature"') for route in GENERATING),
    *((route, {"temprature": 1}, '"temprature"') for route in GENERATING),
    (CHAT, {"stream": "yes"}, '"stream" must be true or false'),
    (CHAT, {"n": 0}, '"n" must be a whole number from 1 to 128'),
    (CHAT, {"top_logprobs": 21}, '"top_logprobs"'),
    (CHAT, {"seed": 2**63}, '"seed"'),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
    (CHAT, {"messages": IMAGE}, "messages[0].content[0]"),
    (CHAT, {"modalities": ["audio"]}, '"modalities"'),
    (CHAT, {"functions": [{"name": "f"}]}, '"functions"'),
    (CHAT, {"chat_template": "{{ 1 }}"}, '"chat_template"'),
    (CHAT, {"reasoning_effort": "high"}, '"reasoning_effort" would have no effect'),
    (CHAT, {"tool_choice": "required"}, '"tool_choice"'),
    (CHAT, {"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools[0].type"),
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": BAD_SCHEMA}}}, "age"),
    (CHAT, {"model": "bert-mean"}, "/v1/embeddings"),
    (COMPLETIONS, {"suffix": "end"}, '"suffix"'),
    (COMPLETIONS, {"best_of": 3}, '"best_of"'),
    (COMPLETIONS, {"echo": True, "logprobs": 1}, '"echo"'),
    (COMPLETIONS, {"prompt": ["a"] * 65, "n": 2}, "128 choices"),
    (COMPLETIONS, {"prompt": [10**6]}, "1000000"),
    (RESPONSES, {"previous_response_id": "resp_1"}, '"previous_response_id"'),
    (RESPONSES, {"max_output_tokens": -1}, '"max_output_tokens"'),
    (RESPONSES, {"truncation": "middle"}, '"truncation"'),
    (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools[0].type"),
    (RESPONSES, {"input": IMAGE}, "input[0].content[0].type"),
    (RESPONSES, {"text": {"format": {"type": "json_schema", "name": "x", "schema": BAD_SCHEMA}}}, "age"),
    (MESSAGES, {"max_tokens": None}, '"max_tokens" is required'),
    (MESSAGES, {"stop_sequences": [""]}, '"stop_sequences"'),
    (MESSAGES, {"messages": IMAGE}, "messages[0].content[0].type"),
    (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, '"thinking"'),
    (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools[0].type"),
    (MESSAGES, {"tools": [{"name": "f", "input_schema": BAD_SCHEMA}]}, "age"),
]
OPENAI_METADATA = {"user": "u", "metadata": {"a": "b"}, "store": False, "service_tier": "auto", "prompt_cache_key": "k"}
NO_TOOLS = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
HARMLESS = {
    CHAT: OPENAI_METADATA
    | NO_TOOLS
    | {"n": 1.0, "stop": [], "logprobs": False, "audio": None, "reasoning_effort": "none"},
    COMPLETIONS: {"user": "u", "best_of": 1, "echo": False, "suffix": None, "logit_bias": {}},
    RESPONSES: OPENAI_METADATA
    | NO_TOOLS
    | {"include": ["reasoning.encrypted_content"], "text": {"format": {"type": "text"}}},
    MESSAGES: {
        "metadata": {"user_id": "u"},
        "cache_control": {"type": "ephemeral"},
        "thinking": {"type": "disabled"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "system": "",
        "output_config": {"effort": "medium"},
    },
}


@pytest.mark.parametrize(("route", "change", "named"), REFUSED)
def test_a_bad_field_is_named_before_any_stream_begins(server, route, change, named):
    answer = server.ask(route, body_for(route, stream=True, ignore_eos=False) | change)
    assert named in refusal(answer).replace("1,000,000", "1000000")
    assert answer.json["error"]["type"] == "invalid_request_error"
    assert answer.json.get("type") == ("error" if route == MESSAGES else None)


@pytest.mark.parametrize("route", GENERATING)
def test_harmless_metadata_changes_nothing(server, route):
    plain = text_of(route, server.ask(route, body_for(route)))
    assert text_of(route, server.ask(route + "?beta=true", body_for(route) | HARMLESS[route])) == plain


@pytest.mark.parametrize("route", GENERATING)
def test_an_overlong_prompt_gives_both_counts(server, tokenizer, route):
    message = refusal(server.ask(route, body_for(route, "x" * 700, stream=True)))
    assert "512" in message and str(700 if route == COMPLETIONS else len(tokenizer.encode(LONG_CHAT))) in message


def test_the_tokens_of_an_overlong_prompt_can_still_be_counted(server, tokenizer):
    assert server.json(MESSAGES + "/count_tokens", {"messages": [user("x" * 700)]}) == {
        "input_tokens": len(tokenizer.encode(LONG_CHAT))
    }


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "no body"),
        (b'{"messages": [}', "line 1, column 15"),
        (b"[]", "must be a JSON object"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"prompt": "a"}\0 and more', "zero byte"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b'{"metadata":' + b"[" * 100_000, "nested over 100"),
    ],
    ids=range(8),
)
def test_a_body_that_is_not_a_json_object(server, body, named):
    for route in (CHAT, MESSAGES, "/v1/embeddings"):
        assert named in refusal(server.ask(route, body))


def test_a_body_is_json_whatever_its_type_and_brackets_in_text_are_not_nesting(server):
    body = b"\xef\xbb\xbf" + json.dumps({"content": '\\"[' * 4000}).encode()
    for kind in ("application/x-www-form-urlencoded", "multipart/form-data; boundary=x"):
        assert server.json("/tokenize", body, Content_Type=kind)["count"] == 12_000


def test_embeddings_and_rerank_name_their_bad_fields(server):
    for route, body, named in [
        ("/v1/embeddings", {"input": []}, '"input" is empty'),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "2,048"),
        ("/v1/embeddings", {"input": "a", "dimensions": 73}, "from 1 to 72"),
        ("/v1/embeddings", {"input": ["a", "a " * 400]}, "index 1"),
        ("/v1/embeddings", {"input": "a", "model": "tiny"}, CHAT),
        ("/v1/rerank", {"query": "a", "documents": ["b", 1]}, "documents[1]"),
        ("/v1/rerank", {"documents": ["b"]}, '"query" is required'),
    ]:
        assert named in refusal(server.ask(route, body))


def test_the_sdks_raise_their_own_errors(server):
    import anthropic
    import openai

    with pytest.raises(openai.BadRequestError) as caught:
        server.openai().chat.completions.create(model="tiny", messages=[user("x" * 700)], stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.NotFoundError) as missing:
        server.anthropic().models.retrieve("other")
    assert missing.value.body["error"]["type"] == "not_found_error"


def test_a_template_that_refuses_a_late_system_message_gives_its_reason(command, model, tmp_path):
    for file in model.iterdir():
        (tmp_path / file.name).symlink_to(file)
    template = (
        "{% for m in messages %}{{ raise_exception('Too late.') if m.role == 'system' else m.content }}{% endfor %}"
    )
    (tmp_path / "chat_template.jinja").write_text(template)
    with Server(command, tmp_path) as running:
        late = [user("Hi"), {"role": "developer", "content": "Stop."}]
        assert "Too late." in refusal(running.ask(CHAT, {"messages": late}))


def test_no_value_in_any_place_gives_a_server_error(server):
    text = [{"type": "text", "text": "a"}]
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    tool = {"type": "function", "name": "f", "parameters": CITY}
    items = [
        {"type": "function_call", "call_id": "c", **call["function"]},
        {"type": "function_call_output", "call_id": "c", "output": "b"},
    ]
    seeds = {
        CHAT: {
            "messages": [
                {"role": "developer", "content": text},
                {"role": "assistant", "tool_calls": [call]},
                user(text),
            ],
            "tools": [{"type": "function", "function": tool}],
            "tool_choice": {"type": "function", "function": {"name": "f"}},
        },
        COMPLETIONS: {"prompt": ["a", [1, 2]], "n": 2, "logprobs": 1, "stop": ["x"], "logit_bias": {"1": 2}},
        RESPONSES: {"input": [user("a"), *items], "tools": [tool], "reasoning": {"effort": "low"}, "top_logprobs": 1},
        MESSAGES: {
            "system": text,
            "messages": [{"role": "assistant", "content": [use]}, user([{"type": "tool_result", "tool_use_id": "c"}])],
            "tools": [{"name": "f", "input_schema": CITY}],
            "tool_choice": {"type": "tool", "name": "f"},
        },
    }
    seeds = {
        route: body_for(route, tokens=9, model="scripted", ignore_eos=False) | seed for route, seed in seeds.items()
    }
    seeds["/v1/embeddings"] = {"input": ["a", [7]], "dimensions": 3, "encoding_format": "base64"}
    seeds["/v1/rerank"] = {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1}
    values = [None, True, 0, -1, 1.5, 1e300, 2**64, "", "é\0\n", [], [[]], [None], {}, {"type": "text"}]
    choose = random.Random(1).choice

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    for route, seed in seeds.items():
        assert server.ask(route, seed).status == 200
        for _ in range(200):
            body = copy.deepcopy(seed) | ({"stream": choose([False, True])} if route in GENERATING else {})
            node, key = choose(list(places(body)))
            node[key] = choose(values)
            answer = server.ask(route, body)
            assert answer.status in (200, 400, 404), (body, answer.body)
            assert not any(event.get("error") for event in answer.events or [answer.json][: answer.status == 200])


def test_parameters_beside_a_function_are_not_dropped(server):
    tool = {"type": "function", "function": {"name": "f"}, "parameters": {"type": "object"}}
    assert "belongs inside" in refusal(server.ask(CHAT, body_for(CHAT, tools=[tool], ignore_eos=False)))
