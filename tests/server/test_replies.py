"""What a reply holds, on tiny models: choices, logprobs, reuse, reasoning and tool calls."""

import json
import re

import pytest

from tests.cli.tiny import chat_prompt, log_probabilities
from tests.server.bodies import CHAT, COMPLETIONS, GENERATING, MESSAGES, RESPONSES, body_for, refusal, text_of, user
from tests.server.scripted import ANSWER, CITIES, CITY, REASONING
from tests.support.families import FAMILIES
from tests.support.serving import Server

ASK = {"model": "scripted", "messages": [user("Weather?")]}
FUNCTION = {"name": "weather", "description": "Now", "parameters": CITY}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]
RESPONSE_TOOLS = [{"type": "function", "strict": True, **FUNCTION}]
MESSAGE_TOOLS = [{"name": "weather", "description": "Now", "input_schema": CITY}]
ARGUMENTS = [{"city": city} for city in CITIES]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", GENERATING)
def test_every_route_gives_the_reply_of_the_command(server, lodger, model, route, stream):
    options = ["--temperature", 1, "--seed", 3, "--max-tokens", 40, "--top-k", 30, "--repeat-penalty", 1.2]
    wanted = lodger.json("run", model, "Grüße", *options, *["--raw"] * (route == COMPLETIONS))["text"]
    sampling = {"temperature": 1, "seed": 3, "top_k": 30, "repetition_penalty": 1.2, "ignore_eos": False}
    assert text_of(route, server.ask(route, body_for(route, "Grüße", 40, stream=stream, **sampling))) == wanted != ""


def test_logprobs_are_those_of_the_arithmetic(server, tokenizer):
    ids = tokenizer.encode(chat_prompt("Hi")).ids
    best = sorted(log_probabilities(ids)[-1], reverse=True)[:5]
    chat = server.json(CHAT, body_for(CHAT, tokens=30, logprobs=True, top_logprobs=5))["choices"][0]
    tokens = chat["logprobs"]["content"]
    assert [other["logprob"] for other in tokens[0]["top_logprobs"]] == pytest.approx(best, abs=0.01)
    spelt = b"".join(bytes(token["bytes"]) for token in tokens if token["token"] not in ("<s>", "</s>"))
    assert spelt.decode(errors="replace") == chat["message"]["content"]

    legacy = server.json(COMPLETIONS, body_for(COMPLETIONS, ids, 30, logprobs=5))["choices"][0]["logprobs"]
    assert legacy["token_logprobs"] == [token["logprob"] for token in tokens]
    assert all(len(top) == 5 for top in legacy["top_logprobs"])
    assert any(name.startswith("bytes:\\x") for name in legacy["tokens"])


@pytest.mark.parametrize("stream", [False, True])
def test_choices_are_the_replies_of_consecutive_seeds_to_each_prompt(server, stream):
    hot = {"temperature": 1, "tokens": 12}
    wanted = [
        prompt + text_of(COMPLETIONS, server.ask(COMPLETIONS, body_for(COMPLETIONS, prompt, seed=seed, **hot)))
        for prompt in ("a", "bb")
        for seed in (7, 8, 9)
    ]
    more = {"n": 3, "seed": 7, "echo": True, "stream": stream, "stream_options": {"include_usage": True}}
    answer = server.ask(COMPLETIONS, body_for(COMPLETIONS, ["a", "bb"], **hot, **more))
    parts = answer.events if stream else [answer.json]
    choices = [choice for part in parts for choice in part["choices"]]
    assert ["".join(each["text"] for each in choices if each["index"] == index) for index in range(6)] == wanted
    assert len(set(wanted)) == 6 == [choice["finish_reason"] for choice in choices].count("length")
    assert (parts[-1]["usage"]["prompt_tokens"], parts[-1]["usage"]["completion_tokens"]) == (3, 72)


def test_each_api_says_why_a_reply_was_cut(server):
    assert server.json(MESSAGES, body_for(MESSAGES))["stop_reason"] == "max_tokens"
    assert server.json(MESSAGES, body_for(MESSAGES, tokens=999))["stop_reason"] == "model_context_window_exceeded"
    response = server.openai().responses.create(input="Hi", max_output_tokens=2, model="tiny")
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    cut = server.anthropic().messages.create(**ASK, tools=MESSAGE_TOOLS, max_tokens=8)
    assert (cut.stop_reason, cut.content[-1].input) == ("max_tokens", {})


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "qwen3.5"])
def test_each_of_ten_turns_rereads_at_most_the_last_exchange(command, model, tmp_path, name):
    folder = FAMILIES[name].changed(max_position_embeddings=4096).write(tmp_path)
    (folder / "chat_template.jinja").write_text(
        json.loads((model / "tokenizer_config.json").read_text())["chat_template"]
    )
    with Server(command, folder, "--threads", 1) as running:
        messages, before = [], 0
        for turn in range(10):
            messages.append(user(f"And what comes after {turn}?"))
            reply = running.json(CHAT, body_for(CHAT, tokens=110, messages=messages))
            assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= before - len("<s>assistant\n")
            before = reply["usage"]["prompt_tokens"]
            messages.append(reply["choices"][0]["message"])
        assert before > 1000


def test_chat_completions_keep_reasoning_text_and_two_calls_apart(server):
    chat = server.openai().chat.completions
    whole = chat.create(**ASK, tools=CHAT_TOOLS)
    with chat.stream(**ASK, tools=[{"type": "function", "function": FUNCTION | {"strict": True}}]) as stream:
        streamed = stream.get_final_completion()
    for choice in (whole.choices[0], streamed.choices[0]):
        message = choice.message
        assert (message.reasoning_content, message.content, choice.finish_reason) == (REASONING, ANSWER, "tool_calls")
        assert [json.loads(call.function.arguments) for call in message.tool_calls] == ARGUMENTS
        assert len({call.id for call in message.tool_calls}) == 2
    assert whole.usage.completion_tokens_details.reasoning_tokens >= 2


def test_responses_keep_reasoning_text_and_two_calls_apart(server):
    responses, request = server.openai().responses, {"model": "scripted", "input": "Weather?", "tools": RESPONSE_TOOLS}
    with responses.stream(**request) as stream:
        events = list(stream)
    done = [event.item for event in events if event.type == "response.output_item.done"]
    for output in (responses.create(**request).output, events[-1].response.output, done):
        assert [item.type for item in output] == ["reasoning", "message", "function_call", "function_call"]
        assert [item.content[0].text for item in output[:2]] == [REASONING, ANSWER]
        assert [json.loads(item.arguments) for item in output[2:]] == ARGUMENTS
    for index, item in enumerate(done):
        deltas = [event.delta for event in events if event.type.endswith(".delta") and event.output_index == index]
        assert "".join(deltas) == (item.arguments if index > 1 else item.content[0].text)


@pytest.mark.parametrize("stream", [False, True])
def test_the_logprobs_of_a_response_do_not_depend_on_how_its_tokens_arrive(server, stream):
    wanted = server.json(CHAT, ASK | {"tools": CHAT_TOOLS, "logprobs": True})["choices"][0]["logprobs"]["content"]
    body = {"model": "scripted", "input": "Weather?", "tools": RESPONSE_TOOLS, "stream": stream}
    for _ in range(10):
        answer = server.ask(RESPONSES, body | {"include": ["message.output_text.logprobs"]})
        response = answer.events[-1]["response"] if stream else answer.json
        assert response["output"][1]["content"][0]["logprobs"] == wanted


def test_messages_keep_reasoning_text_and_two_calls_apart(server):
    messages, request = server.anthropic().messages, ASK | {"tools": MESSAGE_TOOLS, "max_tokens": 99}
    with messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    for message in (messages.create(**request), streamed):
        thinking, text, *calls = message.content
        assert (thinking.thinking, text.text, message.stop_reason) == (REASONING, ANSWER, "tool_use")
        assert [call.input for call in calls] == ARGUMENTS
    assert messages.create(**request, thinking={"type": "adaptive", "display": "omitted"}).content[0].thinking == ""


def test_each_api_can_ask_for_one_call_at_most(server):
    one, auto = {"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}
    chat = server.json(CHAT, ASK | one | {"tools": CHAT_TOOLS})["choices"][0]["message"]["tool_calls"]
    output = server.json(RESPONSES, one | {"model": "scripted", "input": "Hi", "tools": RESPONSE_TOOLS})["output"]
    content = server.json(MESSAGES, ASK | {"tools": MESSAGE_TOOLS, "tool_choice": auto, "max_tokens": 99})["content"]
    assert len(chat) == len(output[2:]) == len(content[2:]) == 1


def shown(server, route, **body):
    """What the scripted model's template was given."""
    return json.loads(re.search("<<(.*)>>", refusal(server.ask(route, {"model": "scripted"} | body)))[1])


def test_the_three_apis_give_the_template_the_same_conversation(server):
    def parts(kind, *texts):
        return [{"type": kind, "text": text, "cache_control": {"type": "ephemeral"}} for text in texts]

    arguments = json.dumps(ARGUMENTS[0])
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": parts("text", "Be kind.")},
        user("Weather?"),
        {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": [call], "refusal": None},
        {"role": "tool", "tool_call_id": "c1", "content": "Error: rain"},
        user("show"),
    ]
    items = [
        {"role": "developer", "content": "Be kind."},
        {"type": "message", "role": "user", "content": parts("input_text", "Weather?")},
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": parts("reasoning_text", "Hm.")},
        {"role": "assistant", "status": "completed", "content": parts("output_text", "Wait.")},
        {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": arguments},
        {"type": "function_call_output", "call_id": "c1", "output": "Error: rain"},
        user("show"),
    ]
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS[0]}
    result = {"type": "tool_result", "tool_use_id": "c1", "is_error": True, "content": parts("text", "rain")}
    turns = [
        user("Weather?"),
        {"role": "assistant", "content": [thinking, *parts("text", "Wait."), use]},
        user([result, *parts("text", "show")]),
    ]
    seen = shown(server, CHAT, messages=chat, tools=CHAT_TOOLS, reasoning_effort="none")
    assert seen["messages"][0] == {"role": "system", "content": "Be brief.\n\nBe kind."}
    assert (len(seen["messages"]), seen["tools"], seen["switch"]) == (5, CHAT_TOOLS, False)
    effort = {"reasoning": {"effort": "none"}}
    assert shown(server, RESPONSES, input=items, instructions="Be brief.", tools=RESPONSE_TOOLS, **effort) == seen
    rest = {"system": parts("text", "Be brief.", "Be kind."), "thinking": {"type": "disabled"}, "max_tokens": 1}
    assert shown(server, MESSAGES, messages=turns, tools=MESSAGE_TOOLS, **rest) == seen


def test_a_late_developer_message_is_a_system_message_and_any_effort_turns_reasoning_on(server):
    late = [user("Hi"), {"role": "developer", "content": "show"}]
    for seen in (
        shown(server, CHAT, messages=late, reasoning_effort="low"),
        shown(server, RESPONSES, input=late, reasoning={"effort": "high", "summary": "auto"}),
    ):
        assert (seen["messages"][1], seen["switch"]) == ({"role": "system", "content": "show"}, True)
