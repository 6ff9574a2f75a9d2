"""`lodger template --file` against Transformers, on the templates that model makers publish."""

import json
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.peer_files import peer_models, read_metadata
from tools.fixtures.template import render
from tools.fixtures.template_requests import REQUESTS

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data" / "templates"
NAMES = sorted(path.name for path in FOLDER.glob("*.jinja")) or ["absent"]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def with_tokens(request):
    return {**request, "chat_template_kwargs": {**TOKENS, **request.get("chat_template_kwargs", {})}}


def run(lodger_bin, path, request):
    command = [lodger_bin, "template", "--file", path, "-"]
    return subprocess.run(command, input=json.dumps(request).encode(), capture_output=True, timeout=60)


def assert_same_as_transformers(lodger_bin, path):
    template = path.read_text(encoding="utf-8")
    rendered = set()
    for title, request in REQUESTS.items():
        request = with_tokens(request)
        before = datetime.now()
        done = run(lodger_bin, path, request)
        expected = {render(template, request, now) for now in (before, datetime.now())}  # midnight may pass
        if expected == {None}:
            assert (done.returncode, done.stdout) == (1, b""), title
            assert b"chat template" in done.stderr, title
        else:
            assert done.returncode == 0, f"{title}: {done.stderr.decode()}"
            assert done.stdout.decode() in expected, title
            rendered.add(title)
    assert {"one message, with tools", "awkward text, with tools"} <= rendered


@pytest.mark.parametrize("name", NAMES)
def test_gives_the_bytes_of_transformers(lodger_bin, shared_data, name):
    assert_same_as_transformers(lodger_bin, shared_data / "templates" / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LFM2.5-8B-A1B", "Qwen-QwQ-32B", "google-gemma-4-31B-it-interleaved"])
def test_so_do_the_families_other_templates(lodger_bin, name):
    assert_same_as_transformers(lodger_bin, peer_models() / "templates" / f"{name}.jinja")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma-4", "phi-3", "qwen2"])
def test_so_do_the_templates_in_real_gguf_files(lodger_bin, tmp_path, name):
    template = read_metadata(peer_models() / f"ggml-vocab-{name}.gguf")["tokenizer.chat_template"]
    (tmp_path / "t.jinja").write_text(template, encoding="utf-8")
    assert_same_as_transformers(lodger_bin, tmp_path / "t.jinja")


def with_parts(message):
    content = message["content"]
    return {**message, "content": [{"type": "text", "text": content}] if content else content}


def with_argument_text(message):
    calls = [
        {**call, "function": {**call["function"], "arguments": json.dumps(call["function"]["arguments"])}}
        for call in message.get("tool_calls", [])
    ]
    return {**message, "tool_calls": calls or None}


@pytest.mark.parametrize("name", NAMES)
def test_text_parts_and_argument_text_change_nothing(lodger_bin, shared_data, name):
    path = shared_data / "templates" / name
    compared = 0
    for title in ["awkward text", "system and turns", "continued", "one call", "two calls"]:
        request = with_tokens(REQUESTS[f"{title}, with tools"])
        plain = run(lodger_bin, path, request)
        if plain.returncode == 0:
            messages = [with_parts(with_argument_text(message)) for message in request["messages"]]
            sent = run(lodger_bin, path, {**request, "messages": messages})
            assert sent.stdout.decode() == plain.stdout.decode(), f"{title}: {sent.stderr.decode()}"
            compared += 1
    assert compared >= 2


BIG = [2**63, 2**64 - 1, -(2**63) - 1, 10**30 + 1]


@pytest.mark.parametrize("name", NAMES)
def test_a_schemas_long_whole_numbers_keep_their_digits(lodger_bin, shared_data, name):
    path = shared_data / "templates" / name
    number = {"type": "integer", "description": "A count.", "maximum": BIG[1], "default": BIG[0], "enum": BIG}
    parameters = {"type": "object", "properties": {"n": number}, "required": ["n"]}
    tool = {"type": "function", "function": {"name": "count", "description": "Counts.", "parameters": parameters}}
    request = with_tokens({"messages": [{"role": "user", "content": "Hi"}], "tools": [tool]})
    before = datetime.now()
    done = run(lodger_bin, path, request)
    expected = {render(path.read_text(encoding="utf-8"), request, now) for now in (before, datetime.now())}
    assert (done.stdout.decode() if done.returncode == 0 else None) in expected, done.stderr.decode()


def test_a_long_whole_number_acts_as_in_python_or_is_refused(lodger_bin, tmp_path):
    path = tmp_path / "t.jinja"
    request = with_tokens({"messages": [{"role": "user", "content": "Hi"}], "chat_template_kwargs": {"all": BIG}})
    source = (
        "{{ all, all | tojson }}{% for n in all %}{{ n ~ '', n | int, '%s' % n, n is integer, n is number, n is float,"
        " n is string, n is iterable, not n, n == all[1], n == 1, n == n | string, {all[0]: 1}.get(n) }}{% endfor %}"
    )
    path.write_text(source)
    assert run(lodger_bin, path, request).stdout.decode() == render(source, request, datetime.now())
    for use in ["n + 1", "n < 1", "-n", "n | float", "n | round", "n | abs", "'%d' % n", "n == 2.0 * 2 ** 62"]:
        path.write_text("{% set n = all[0] %}{{ " + use + " }}")
        assert b"an integer beyond 64 bits" in run(lodger_bin, path, request).stderr, use
