"""Starting, cancelling, overload, loading and unloading, and stopping."""

import dataclasses
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.server.bodies import CHAT, ENDLESS, GENERATING, MESSAGES, body_for, refusal, text_of
from tests.support.pooled_models import POOLED
from tests.support.serving import Server, events_of, wait_until

ROOMY = ["--threads", 1, "--context", 1 << 20]


@pytest.fixture(scope="module")
def server(command, model):
    with Server(command, f"tiny={model}", *ROOMY, "--max-requests", 80) as running:
        yield running


def wait_for_rest(server):
    """Until nothing is in the server or the engine, and the process has stopped using the processor."""

    def ticks():
        return Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]

    def resting():
        before = ticks()
        time.sleep(0.1)
        return ticks() == before

    wait_until(lambda: not any(map(server.metric, ["requests_active", "replies_running", "replies_waiting"])))
    wait_until(resting)


def start_endless(server, stack, route=CHAT, **more):
    return stack.enter_context(closing(server.send(route, body_for(route, tokens=ENDLESS, **more))))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stage", ["prompt", "decoding"])
def test_work_stops_when_the_client_leaves(server, stage, stream):
    left, generated = server.metric("requests_total", status="499"), server.metric("generated_tokens_total")
    with ExitStack() as stack:
        start_endless(server, stack, text="x" * (100_000 if stage == "prompt" else 1), stream=stream)
        wait_until(lambda: server.metric("replies_running") == 1)
        wait_until(lambda: stage == "prompt" or server.metric("generated_tokens_total") > generated)
    wait_for_rest(server)
    assert server.metric("requests_total", status="499") == left + 1
    assert (server.metric("generated_tokens_total") == generated) == (stage == "prompt")


def test_queued_work_is_dropped_when_its_client_leaves(server):
    with ExitStack() as stack:
        start_endless(server, stack, n=64)
        wait_until(lambda: server.metric("replies_running") == 64)
        with ExitStack() as queued:
            for stream in (False, True):
                start_endless(server, queued, stream=stream)
            wait_until(lambda: server.metric("replies_waiting") == 2)
        wait_until(lambda: server.metric("replies_waiting") == 0)
        assert server.metric("replies_running") == 64
    wait_for_rest(server)


def test_overload_is_429_with_retry_after_while_health_and_metrics_answer(lodger, model):
    with Server(lodger, model, *ROOMY, "--max-requests", 2) as small:
        with ExitStack() as stack:
            start_endless(small, stack)
            start_endless(small, stack, MESSAGES, stream=True)
            wait_until(lambda: small.metric("requests_active") == 2)
            for route in GENERATING:
                answer = small.ask(route, body_for(route, stream=True))
                assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
                assert answer.json["error"]["type"] == "rate_limit_error"
            assert small.json("/health") == {"status": "ok"}
            assert small.metric("requests_total", status="429") == 4
        wait_until(lambda: small.ask(CHAT, body_for(CHAT)).status == 200)


def test_metrics_count_what_the_replies_report(lodger, model):
    name = 'a "quoted\\ name'
    with Server(lodger, f"{name}={model}") as fresh:
        usage = [fresh.json(CHAT, body_for(CHAT, tokens=tokens))["usage"] for tokens in (3, 5)]
        assert fresh.metric("generated_tokens_total", model=name) == 8
        assert fresh.metric("prompt_tokens_total") == 2 * usage[0]["prompt_tokens"]
        assert fresh.metric("cached_tokens_total") == usage[1]["prompt_tokens_details"]["cached_tokens"] > 0
        assert fresh.metric("requests_total", route=CHAT, status="200") == 2
        assert fresh.metric("first_token_seconds_bucket", le="+Inf") == fresh.metric("request_seconds_count") == 2


def loaded(server):
    return [model["id"] for model in server.json("/v1/models")["data"] if model["loaded"]]


def test_a_model_loads_once_however_many_ask_and_unloads_when_idle(lodger, model, gguf_model):
    with Server(lodger, f"first={model}", gguf_model, *ROOMY, "--unload-after", 1) as two, ExitStack() as stack:
        start_endless(two, stack, model="first")
        assert loaded(two) == ["first"]
        with ThreadPoolExecutor(12) as pool:
            texts = set(pool.map(lambda _: text_of(CHAT, two.ask(CHAT, body_for(CHAT, model="tiny"))), range(12)))
        assert len(texts) == 1 and two.metric("model_loads_total", model="tiny") == 1
        wait_until(lambda: loaded(two) == ["first"])
        assert two.metric("requests_active") == 1
        stack.close()
        wait_until(lambda: two.metric("model_loaded") == 0)
        assert "tiny" not in Path(f"/proc/{two.process.pid}/maps").read_text()
        assert {text_of(CHAT, two.ask(CHAT, body_for(CHAT, model="tiny")))} == texts


def test_the_model_used_longest_ago_makes_room_but_never_under_a_running_request(lodger, model):
    need = lodger.json("inspect", model, *ROOMY)["memory"]["total_bytes"] / 1e6
    with Server(lodger, *(f"{name}={model}" for name in "abc"), *ROOMY, "--memory", 2.5 * need) as three:
        for name in "bac":
            three.json(CHAT, body_for(CHAT, model=name))
        assert loaded(three) == ["a", "c"]
        with ExitStack() as stack:
            older, _ = start_endless(three, stack, model="a"), start_endless(three, stack, model="c")
            wait_until(lambda: three.metric("replies_running") == 2)
            waiting = stack.enter_context(closing(three.send(CHAT, body_for(CHAT, model="b"))))
            wait_until(lambda: three.metric("requests_active") == 3)
            time.sleep(0.3)
            assert loaded(three) == ["a", "c"] and three.metric("requests_active") == 3
            older.close()
            assert waiting.getresponse().status == 200
            assert loaded(three) == ["b", "c"]


@pytest.mark.parametrize(("memory", "state", "kept"), [("1MB", "2MiB", ["b"]), ("1 GB", 2 << 20, ["a", "b"])])
def test_sizes_may_have_units(lodger, model, memory, state, kept):
    with Server(lodger, f"a={model}", f"b={model}", "--memory", memory, "--state-memory", state) as two:
        two.json(CHAT, body_for(CHAT, model="b"))
        assert loaded(two) == kept and two.metric("state_limit_bytes", model="b") == 2 << 20


def test_tokens_need_no_weights_and_their_file_is_let_go_when_idle(lodger, model, gguf_model, tokenizer):
    text = "Žé 🙂</s>"
    ids = tokenizer.encode(text).ids
    with Server(lodger, f"first={model}", gguf_model, "--unload-after", 1) as two:
        assert two.json("/tokenize", {"model": "tiny", "content": text, "parse_special": True})["tokens"] == ids
        assert two.json("/detokenize", {"model": "tiny", "tokens": ids, "special": True})["content"] == text
        assert two.json("/detokenize", {"model": "tiny", "tokens": ids}) == {"content": "Žé 🙂", "prompt": "Žé 🙂"}
        for wrong, cause in (("a", "an array"), ([1, 1.5], "tokens[1]"), ([2**32], "tokens[0]"), ([999], "id 999")):
            assert cause in refusal(two.ask("/detokenize", {"tokens": wrong}))
        assert two.metric("model_loads_total", model="tiny") == 0
        wait_until(lambda: "tiny.gguf" not in Path(f"/proc/{two.process.pid}/maps").read_text())


def test_a_chat_template_is_for_the_first_model_and_checked_at_the_start(lodger, model, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}{{ '!' if enable_thinking }}")
    with Server(lodger, f"a={model}", f"b={model}", "--chat-template", "t.jinja") as two:
        assert [entry["can_think"] for entry in two.json("/v1/models")["data"]] == [True, False]
        chat = {"messages": [{"role": "user", "content": "XYZ"}]}
        assert two.json(CHAT, chat | {"max_tokens": 1, "think": True})["usage"]["prompt_tokens"] == len("XYZ!")
        counts = [two.json(f"{MESSAGES}/count_tokens", chat | {"model": name})["input_tokens"] for name in "ab"]
        assert counts[0] == len("XYZ") < counts[1]
    (tmp_path / "t.jinja").write_text("{% if messages %}")
    assert "endif" in lodger.error("serve", model, "--chat-template", "t.jinja", "--port", 0)


def test_a_failed_load_is_a_503_that_names_no_file_and_can_be_tried_again(lodger, model, gguf_model, tmp_path):
    copy = Path(shutil.copy(gguf_model, tmp_path / "copy.gguf"))
    with Server(lodger, model, copy) as two:
        copy.unlink()
        assert str(tmp_path) not in refusal(two.ask(CHAT, body_for(CHAT, model="copy")), 503)
        assert str(copy) in two.log
        shutil.copy(gguf_model, copy)
        assert two.ask(CHAT, body_for(CHAT, model="copy")).status == 200


def test_an_embedding_model_that_is_replaced_by_one_of_another_size_is_refused(lodger, model, tmp_path):
    pooled = POOLED["bert-bare"]
    folder = pooled.write(tmp_path / "bert")
    with Server(lodger, model, folder) as two:
        shutil.rmtree(folder)
        dataclasses.replace(pooled, config=pooled.config | {"hidden_size": 48}).write(folder)
        assert "another size" in refusal(two.ask("/v1/embeddings", {"input": "a"}), 503)


def test_a_hub_model_is_downloaded_before_serving_and_never_after(lodger, hub):
    with Server(lodger, "org/gguf:Q8_0", "org/folder") as two:
        hub.repositories = {}
        assert two.json("/v1/models/org%2Fgguf:Q8_0")["id"] == "org/gguf:Q8_0"
        assert two.json(CHAT, body_for(CHAT, model="org/gguf"))["model"] == "org/gguf:Q8_0"
        assert two.json(CHAT, body_for(CHAT, model="org/folder"))["model"] == "org/folder"


def test_sigterm_lets_running_requests_finish_and_refuses_new_ones(lodger, model):
    with Server(lodger, model, *ROOMY) as ending, ExitStack() as stack:
        stack.enter_context(ending.socket())
        holder = start_endless(ending, stack)
        stream = stack.enter_context(closing(ending.send(CHAT, body_for(CHAT, tokens=4000, stream=True))))
        events = events_of(stream.getresponse())
        next(events)
        wait_until(lambda: ending.metric("requests_active") == 2)
        ending.process.terminate()
        wait_until(lambda: ending.ask("/health").status == 503)
        late = ending.ask(CHAT, body_for(CHAT))
        assert (late.status, late.headers["Retry-After"]) == (503, "1")
        holder.close()
        assert list(events)[-1]["timings"]["generated_tokens"] == 4000
        assert ending.process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_stops_at_once(lodger, model, number):
    with Server(lodger, model, *ROOMY) as ending, ExitStack() as stack:
        start_endless(ending, stack)
        wait_until(lambda: ending.metric("requests_active") == 1)
        ending.process.send_signal(number)
        wait_until(lambda: "second signal" in ending.log)
        ending.process.send_signal(number)
        assert ending.process.wait(30) == 128 + number


def test_a_port_that_is_taken_is_not_shared(lodger, model, server):
    assert "Address already in use. Choose another --port" in lodger.error("serve", model, "--port", server.port)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--max-requests", "0"], "from 1 to 512"),
        (["--timeout", "soon"], "--timeout needs a number"),
        (["--memory", "plenty"], "a number of MB, or a size such as"),
        (["--memory", "0GB"], "from 1 MB"),
        (["--state-memory", "2 gigs"], "a number of bytes, or a size such as"),
        (["--api-key", ""], "--api-key is empty"),
        (["--api-key", "two words"], "ASCII"),
        (["--allow-origin", "app.test"], "http://localhost:3000"),
        (["--context", "0"], "--context"),
        (["name="], "NAME=MODEL"),
    ],
)
def test_a_slip_on_the_command_line_is_a_usage_error(lodger, model, words, named):
    assert named in lodger.error("serve", model, *words, "--port", 0, status=2)


def test_two_models_of_one_name_or_one_that_cannot_run_stop_the_start(lodger, model, tmp_path):
    assert "NAME=MODEL" in lodger.error("serve", model, model, "--port", 0, status=2)
    (tmp_path / "cut.gguf").write_bytes(b"GGUF")
    assert "cut.gguf" in lodger.error("serve", model, "cut.gguf", "--port", 0)
