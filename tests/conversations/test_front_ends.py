"""Conversations, on_full, adapters, drafts and GPU options, through the command, the server and Python."""

import pytest

import lodger as package
from tests.cli.test_terminal import Chat
from tests.conversations.support import SHORT, open_model, unpack
from tests.support.adapters import write_adapter_for
from tests.support.serving import Server

DIGIT_FLAGS = ("--regex", "[0-9]{9}", "--seed=1", "--temperature=1", "--threads=1")
GREEDY_FLAGS = ("--temperature=0", "--max-tokens=24", "--threads=1")
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def adapters(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    return {name: write_adapter_for(model, folder / name, name) for name in ("poet", "a=b")}


def messages_in(file):
    return unpack(file.read_bytes())[0]["messages"]


def test_the_command_goes_on_from_its_file_and_so_does_python(command, model, file):
    turn = ("--conversation", file, "--system=Digits.", "--logprobs=3", *DIGIT_FLAGS)
    first, second = command.json("run", model, "One", *turn), command.json("run", model, "Two", *turn)
    assert (first["restored_tokens"], first["rebuild_reason"], second["rebuild_reason"]) == (0, None, None)
    assert second["cached_tokens"] == second["restored_tokens"] > first["prompt_tokens"]
    with open_model(model) as opened:
        chat = opened.conversation(system="Digits.", **SHORT)
        assert [chat.chat(text).logprobs for text in ("One", "Two")] == [first["logprobs"], second["logprobs"]]
        other = opened.conversation()
        assert other.restore(file).restored_tokens > second["prompt_tokens"] and other.messages == chat.messages

    told = command("run", model, "Three", "--conversation", file, "--system=New.", "--kv=q8_0", *DIGIT_FLAGS).stderr
    assert b"another type of keys and values" in told and b"--system replaces" in told
    assert [message["content"] for message in messages_in(file)][:2] == ["New.", "One"] and len(messages_in(file)) == 7


def test_the_command_refuses_a_bad_file_before_it_looks_for_the_model(command, file):
    file.write_text("My notes")
    assert "not a saved conversation" in command.error("run", "org/absent", "Hi", "--conversation", file)
    assert "there is no folder" in command.error("run", "org/absent", "Hi", "--conversation", "absent/chat")
    assert file.read_text() == "My notes"


def test_the_command_takes_the_results_of_saved_calls_one_at_a_time(command, model, file):
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "fg"]
    with open_model(model) as opened:
        opened.conversation([*HI, {"role": "assistant", "content": "", "tool_calls": calls}]).save(file)
    assert command.json("run", model, "1", "--conversation", file, *DIGIT_FLAGS) == {"unanswered_calls": 1}
    reply = command.json("run", model, "2", "--conversation", file, *DIGIT_FLAGS)
    added = [(message.get("tool_call_id"), message["content"]) for message in messages_in(file)[2:]]
    assert added == [("f", "1"), ("g", "2"), (None, reply["text"])]


def test_a_chat_in_a_terminal_is_saved_after_each_reply_and_says_what_it_drops(command, model, file):
    flags = ("run", model, "--conversation", file, "--context=128", "--on-full=drop-oldest", *DIGIT_FLAGS)
    with command.in_terminal(*flags) as terminal:
        prompt_tokens, _ = Chat(terminal).say("1" * 20)
        assert len(messages_in(file)) == 2
    with command.in_terminal(*flags) as terminal:
        chat = Chat(terminal)
        assert chat.say("2")[1] > prompt_tokens
        chat.type("3" * 50 + "\r", "not shown the 2 oldest messages")
        chat.type("/clear\r", "will replace")
        assert len(messages_in(file)) == 6
        chat.say("4")
        assert len(messages_in(file)) == 2


def test_the_server_drops_as_the_request_or_its_flag_says(command, model):
    long = [{"role": role, "content": "1" * 50} for role in ["user", "assistant"] * 4 + ["user"]]
    chat, response = {"messages": long, "max_tokens": 2}, {"input": long, "max_output_tokens": 2}
    for flags, unasked in (((), 400), (("--on-full=drop-oldest",), 200)):
        with Server(command, model, "--context=128", "--threads=1", *flags) as server:
            for route, body in ((CHAT, chat), (MESSAGES, chat), (RESPONSES, response)):
                assert server.ask(route, body).status == unasked
                assert server.ask(route, body | {"on_full": "error"}).status == 400
                assert server.json(route, body | {"on_full": "drop-oldest"})["timings"]["dropped_messages"] == 8
            streamed = server.ask(CHAT, chat | {"on_full": "drop-oldest", "stream": True}).events
            assert streamed[-1]["timings"]["dropped_messages"] == 8
            assert server.json(RESPONSES, response | {"truncation": "auto"})["truncation"] == "auto"
            assert server.ask(RESPONSES, response | {"truncation": "disabled"}).status == 400
            assert server.json("/v1/completions", {"prompt": "1", "max_tokens": 1})["choices"]
            assert server.json(MESSAGES + "/count_tokens", {"messages": long})["input_tokens"] > 300


def test_each_front_end_chooses_the_same_adapter(command, model, adapters):
    def text(*flags):
        return command.json("run", model, "Hi", *GREEDY_FLAGS, *flags)["text"]

    base, poet, other = text(), text("--lora", adapters["poet"]), text("--lora", adapters["a=b"])
    half = text("--lora", adapters["poet"], "--lora-scale=.5")
    assert len({base, poet, other, half}) == 4
    assert "does not exist" in command.error("run", "org/absent", "Hi", "--lora", "absent")

    greedy = {"temperature": 0, "max_tokens": 24}
    with open_model(model, lora=adapters["poet"], lora_scale=0.5) as opened:
        assert opened.add_lora(adapters["a=b"], name="other")["name"] == "other"
        choices = [{}, {"lora": False}, {"lora_scale": 1}, {"lora": "other"}]
        assert [opened.chat("Hi", **greedy, **choice).text for choice in choices] == [half, base, poet, other]
    with open_model(model, lora=[str(adapters["poet"]), {"path": adapters["a=b"], "name": "other"}]) as opened:
        assert opened.chat("Hi", lora="other", **greedy).text == other
    with pytest.raises(package.NotFoundError, match="adapter"):
        open_model(model, lora="absent")

    loras = ("--lora", adapters["poet"], "--lora", f"other={adapters['a=b']}")
    with Server(command, f"m={model}", f"second={model}", "--threads=1", *loras) as server:

        def served(**choice):
            return server.json(CHAT, {"messages": HI} | greedy | choice)["choices"][0]["message"]["content"]

        assert [entry["id"] for entry in server.json("/v1/models")["data"]] == ["m", "m:poet", "m:other", "second"]
        assert [served(), served(model="second"), served(lora="poet", lora_scale=0.5)] == [base, base, half]
        assert [served(model="m:poet"), served(lora="other")] == [poet, other]
        path = str(adapters["poet"])
        for wrong in ({"lora": path}, {"lora": {"path": path}}, {"lora": "poet", "model": "m:other"}):
            assert server.ask(CHAT, {"messages": HI} | wrong).status == 400
        assert server.ask(CHAT, {"messages": HI, "model": f"m:{path}"}).status == 404
        assert str(adapters["poet"].parent) not in server.ask(CHAT, {"messages": HI, "lora": "x"}).body.decode()
        assert server.json(MESSAGES + "/count_tokens", {"messages": HI})["input_tokens"] > 0


def test_a_draft_may_be_a_path_or_a_hub_name_and_its_counts_reach_every_front_end(command, python, model, hub):
    plain = command.json("run", model, "Hi", *GREEDY_FLAGS, "--speculate=off")
    assert (plain["drafted_tokens"], plain["accepted_tokens"]) == (0, 0)
    for draft in (model, "org/gguf", "org/folder:Q8_0"):
        reply = command.json("run", model, "Hi", *GREEDY_FLAGS, "--draft", draft)
        assert reply["tokens"] == plain["tokens"] and reply["drafted_tokens"] >= reply["accepted_tokens"] > 0
    assert "does not exist" in command.error("run", "org/absent", "Hi", "--draft", "absent.gguf")
    program = (
        "import lodger, sys; model = lodger.Model(sys.argv[1], draft='org/folder:Q8_0');"
        "reply = model.chat('Hi', temperature=0, max_tokens=24); print(reply.tokens, reply.accepted_tokens > 0)"
    )
    assert python("-c", program, model).stdout.decode() == f"{plain['tokens']} True\n"
    with Server(command, model, "--draft", model, "--threads=1") as server:
        timings = server.json(CHAT, {"messages": HI, "temperature": 0, "max_tokens": 24})["timings"]
        assert timings["drafted_tokens"] >= timings["accepted_tokens"] > 0
