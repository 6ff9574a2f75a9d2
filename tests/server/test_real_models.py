"""The official SDKs against the real models, on every route. They check each response against their types."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
from tokenizers import Tokenizer

from tests.server.bodies import user
from tests.support.pooled_models import QUERIES, TEXTS
from tests.support.serving import Server

QUESTION = [user("What is the capital of France?")]
ANSWER = "The capital of France is Paris."
GREEDY = {"model": "smol", "extra_body": {"temperature": 0}}
WEATHER = [user("What is the temperature in Oslo?")]
RESULT = "It is 17 degrees."


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Paris"]


@pytest.fixture(scope="module")
def server(command, smollm, minilm, ms_marco):
    with Server(command, f"smol={smollm}", f"minilm={minilm}", f"marco={ms_marco}") as running:
        yield running


@pytest.fixture(scope="module")
def prompt_tokens(smollm):
    from transformers.utils.chat_template_utils import render_jinja_template

    template = json.loads((smollm / "tokenizer_config.json").read_text())["chat_template"]
    (prompt,), _ = render_jinja_template([QUESTION], chat_template=template, add_generation_prompt=True)
    return len(Tokenizer.from_file(str(smollm / "tokenizer.json")).encode(prompt).ids)


def test_chat_completions(server, prompt_tokens):
    chat = server.openai().chat.completions
    whole = chat.create(messages=QUESTION, logprobs=True, top_logprobs=2, **GREEDY)
    (choice,) = whole.choices
    assert (choice.message.content, choice.finish_reason, whole.usage.prompt_tokens) == (ANSWER, "stop", prompt_tokens)
    assert "".join(token.token for token in choice.logprobs.content) == ANSWER
    assert all(token.top_logprobs[0].logprob == token.logprob for token in choice.logprobs.content)

    options = {"stream_options": {"include_usage": True}, "logprobs": True, "top_logprobs": 2}
    with chat.stream(messages=QUESTION, **options, **GREEDY) as stream:
        streamed = stream.get_final_completion()
    assert (streamed.choices[0].message.content, streamed.choices[0].logprobs) == (ANSWER, choice.logprobs)
    assert streamed.usage.completion_tokens == whole.usage.completion_tokens == len(choice.logprobs.content) + 1
    assert streamed.usage.prompt_tokens_details.cached_tokens == prompt_tokens - 1


def test_completions(server):
    create = server.openai().completions.create
    whole = create(prompt="1, 2, 3, 4,", **GREEDY)
    assert whole.choices[0].text.startswith(" 5, 6, 7,")
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("length", 16)
    # The SDK's type demands a finish reason in every chunk, which OpenAI's own chunks lack too.
    lenient = server.openai().with_options(_extra_kwargs={"_strict_response_validation": False})
    chunks = lenient.completions.create(prompt="1, 2, 3, 4,", stream=True, stop="7", **GREEDY)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6, "


def test_responses(server, prompt_tokens):
    responses = server.openai().responses
    whole = responses.create(input=QUESTION[0]["content"], include=["message.output_text.logprobs"], **GREEDY)
    assert (whole.output_text, whole.status, whole.usage.input_tokens) == (ANSWER, "completed", prompt_tokens)
    assert "".join(token.token for token in whole.output[0].content[0].logprobs) == ANSWER
    with responses.stream(input=QUESTION, **GREEDY) as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == ANSWER
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == ANSWER


def test_messages(server, prompt_tokens):
    messages = server.anthropic().messages
    whole = messages.create(messages=QUESTION, max_tokens=50, **GREEDY)
    assert (whole.content[0].text, whole.stop_reason) == (ANSWER, "end_turn")
    assert whole.usage.input_tokens + whole.usage.cache_read_input_tokens == prompt_tokens
    assert messages.count_tokens(model="smol", messages=QUESTION).input_tokens == prompt_tokens
    with messages.stream(messages=QUESTION, max_tokens=50, stop_sequences=["zz", " is"], **GREEDY) as stream:
        start = next(iter(stream)).message.usage
        assert (start.input_tokens, start.cache_read_input_tokens) == (1, prompt_tokens - 1)
        assert "".join(stream.text_stream) == "The capital of France"
        streamed = stream.get_final_message()
    assert (streamed.stop_reason, streamed.stop_sequence) == ("stop_sequence", " is")
    begun = [*QUESTION, {"role": "assistant", "content": "The capital of"}]
    assert messages.create(messages=begun, max_tokens=50, **GREEDY).content[0].text == " France is Paris."


def test_each_api_gives_an_instance_of_a_schema(server):
    openai, anthropic = server.openai(), server.anthropic()
    places = [
        openai.chat.completions.parse(messages=QUESTION, response_format=Place, **GREEDY).choices[0].message.parsed,
        openai.responses.parse(input=QUESTION, text_format=Place, **GREEDY).output_parsed,
        anthropic.messages.parse(messages=QUESTION, output_format=Place, max_tokens=50, **GREEDY).parsed_output,
    ]
    assert all(isinstance(place, Place) for place in places)


def test_a_tool_round_trip_in_chat_completions(server):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": Place.model_json_schema()}}]
    options = {"tools": tools, "parallel_tool_calls": False, "max_tokens": 40, **GREEDY}
    create = server.openai().chat.completions.create
    choice = create(messages=WEATHER, tool_choice="required", **options).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
    Place.model_validate_json(call.function.arguments)
    turns = [*WEATHER, choice.message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    assert "17" in create(messages=turns, tool_choice="none", **options).choices[0].message.content


def test_a_tool_round_trip_in_responses(server):
    tools = [{"type": "function", "name": "weather", "parameters": Place.model_json_schema(), "strict": True}]
    options = {"tools": tools, "parallel_tool_calls": False, "max_output_tokens": 40, **GREEDY}
    responses = server.openai().responses
    with responses.stream(input=WEATHER, tool_choice={"type": "function", "name": "weather"}, **options) as stream:
        (call,) = stream.get_final_response().output
    Place.model_validate_json(call.arguments)
    turns = [*WEATHER, call, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    assert "17" in responses.create(input=turns, tool_choice="none", **options).output_text


def test_a_tool_round_trip_in_messages(server):
    options = {"tools": [{"name": "weather", "input_schema": Place.model_json_schema()}], "max_tokens": 40, **GREEDY}
    messages = server.anthropic().messages
    with messages.stream(
        messages=WEATHER, tool_choice={"type": "any", "disable_parallel_tool_use": True}, **options
    ) as stream:
        first = stream.get_final_message()
    (call,) = first.content
    assert (first.stop_reason, call.name) == ("tool_use", "weather")
    Place.model_validate(call.input)
    result = user([{"type": "tool_result", "tool_use_id": call.id, "content": RESULT}])
    turns = [*WEATHER, {"role": "assistant", "content": first.content}, result]
    assert "17" in messages.create(messages=turns, tool_choice={"type": "none"}, **options).content[0].text


def test_the_same_tokens_and_logprobs_alone_among_seven_others_and_from_the_cache(server, command, smollm):
    def ask(target, topic):
        messages = [{"role": "system", "content": f"{topic} is your subject."}, user("Tell me a fact.")]
        body = {"messages": messages, "seed": 5, "temperature": 1, "max_tokens": 8, "top_logprobs": 3}
        reply = target.json("/v1/chat/completions", body)
        return reply["choices"][0], reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    with Server(command, smollm, "--threads", 1) as fresh:
        (alone, cold), (again, warm) = ask(fresh, "Rome"), ask(fresh, "Rome")
    with ThreadPoolExecutor(8) as pool:
        topics = ["Tea", "The sea", "Chess", "Rome", "Ice", "Music of old", "Bees", "Mars"]
        among, reused = list(pool.map(lambda topic: ask(server, topic), topics))[3]
    assert cold == 0 and reused < 5 and warm > 20
    assert len(alone["logprobs"]["content"]) == 8 and alone == again == among


def test_embeddings_are_those_of_sentence_transformers(server, expected):
    create = server.openai().embeddings.create
    floats = create(model="minilm", input=TEXTS, encoding_format="float", extra_body={"truncate": True})
    vectors = np.float32([item.embedding for item in floats.data])
    assert (vectors * expected["minilm"]).sum(1).min() > 0.9999
    assert (floats.usage.prompt_tokens, floats.truncated) == (expected["minilm.tokens"].sum(), [len(TEXTS) - 1])
    # By default the SDK asks for base64, which its type does not allow for.
    lenient = server.openai().with_options(_extra_kwargs={"_strict_response_validation": False})
    assert lenient.embeddings.create(model="minilm", input=TEXTS[0]).data[0].embedding == vectors[0].tolist()
    for size in (7, 8):
        short = lenient.embeddings.create(model="minilm", input=TEXTS[0], dimensions=size).data[0].embedding
        assert short == pytest.approx(vectors[0, :size] / np.linalg.norm(vectors[0, :size]), abs=1e-6)


def test_rerank_gives_the_cross_encoders_best_texts(server, expected):
    documents = [{"text": TEXTS[0]}, *TEXTS[1:-1]]
    body = {"query": QUERIES[0], "documents": documents, "top_n": 3, "return_documents": True}
    results = server.openai().post("/rerank", body=body, cast_to=object)["results"]
    scores = expected["ms-marco"][0][:-1]
    best = np.argsort(-scores)[:3]
    assert [(result["index"], result["document"]["text"]) for result in results] == [(i, TEXTS[i]) for i in best]
    assert [result["relevance_score"] for result in results] == pytest.approx(scores[best], abs=0.01)


def test_tokenize_and_the_lists_of_models(server, smollm):
    text = "Grüße <|im_end|> 123"
    ids = Tokenizer.from_file(str(smollm / "tokenizer.json")).encode(text).ids
    assert server.json("/tokenize", {"content": text, "parse_special": True})["tokens"] == ids
    assert server.json("/tokenize", {"prompt": text})["count"] > len(ids)
    for client in (server.openai(), server.anthropic()):
        assert [model.id for model in client.models.list()] == ["smol", "minilm", "marco"]
        assert client.models.retrieve("marco").task == "rerank"
