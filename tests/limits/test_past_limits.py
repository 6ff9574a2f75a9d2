"""Input past a limit is refused in words that name it, within a second and under a cap of 2 GB."""

import json
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
import xxhash

from tests.cli import mock_hub
from tests.conftest import ROOT
from tests.limits.capped import MIB, Hollow, capped, process_seconds, quickly, write
from tests.limits.past import CALLS, EMBEDDER, HELLO, Call
from tests.support.serving import Server

OUT_OF_MEMORY = "9 "


def each(table):
    return [
        pytest.param(case, id=f"{row} {number}") for row, cases in table.items() for number, case in enumerate(cases, 1)
    ]


def copy_with(model, parent, files):
    folder = shutil.copytree(model, parent / "model")
    for name, contents in files.items():
        write(folder / name, contents)
    return folder


@pytest.fixture
def prepared(lodger, lodger_lib, model, tmp_path):
    """Gives a function that writes a Call's files, and returns one that makes the call in a child."""

    def prepare(call):
        folder = copy_with(model, tmp_path, call.files)
        path = folder / "model.gguf" if "model.gguf" in call.files else folder
        options = json.dumps({"threads": 1, "no_cache": True} | call.options)
        arguments = lodger_lib, path, options, call.function, write(tmp_path / "data", call.data)
        python = capped(lodger, tmp_path, sys.executable)
        return lambda: python("-IS", Path(__file__).with_name("call.py"), *arguments).stdout.decode()

    yield prepare
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("call", each(CALLS))
def test_the_library_refuses(prepared, call):
    assert call.words in quickly(prepared(call))


def test_the_worst_text_within_the_limit_is_an_error_under_the_cap_and_no_kill(prepared):
    assert prepared(Call("", "tokenize", Hollow(256 * MIB)))().startswith(OUT_OF_MEMORY)


def test_the_most_values_of_json_fit_under_the_cap(prepared):
    zeros = Call("", "generate", lambda: b"[" + b"0," * ((1 << 24) - 2) + b"0]")
    assert "must be an object" in prepared(zeros)()


def test_a_config_of_nothing_but_named_tokens_is_read_in_time(prepared):
    tokens = {f"{index}_token": "a" for index in range(100_000)}
    request = {"messages": HELLO, "chat_template": "{{ 1 }}"}
    assert quickly(prepared(Call("", "render_prompt", request, {"tokenizer_config.json": tokens}))) == "0\n"


def large_file(lodger, model, hub):
    return ["template", model, write(lodger.folder / "request.json", Hollow(256 * MIB + 1))], {}


def large_input(lodger, model, hub):
    return ["tokenize", model], {"input": write(lodger.folder / "text.txt", Hollow(256 * MIB + 1))}


def resuming(lodger, model, header):
    data = b"\x89LodgerChat\n" + struct.pack("<IQQ", 1, len(header), 0) + header
    path = write(lodger.folder / "chat", data + xxhash.xxh3_128_hexdigest(data).encode())
    return ["run", model, "hi", "--conversation", path], {}


def long_header(lodger, model, hub):
    return resuming(lodger, model, bytes(64 * MIB + 1))


def crowded_header(lodger, model, hub):
    return resuming(lodger, model, b"[" + b"0," * (1 << 21) + b"0]")


def large_token(lodger, model, hub):
    write(lodger.folder / "hf" / "token", b"a" * 65_537)
    return ["pull", "org/gguf"], {}


def long_listing(lodger, model, hub):
    hub.repositories["org/gguf"] |= {str(index): b"" for index in range(100 * mock_hub.PAGE_SIZE)}
    return ["pull", "org/gguf"], {}


def large_answer(lodger, model, hub):
    hub.repositories["org/gguf"] = {"a" * (64 * MIB): b""}
    return ["pull", "org/gguf"], {}


def redirects(lodger, model, hub):
    hub.faults = [mock_hub.status(302, Location=f"{hub.url}/org/gguf/resolve/main/tiny-Q4_K_M.gguf")] * 11
    return ["pull", "org/gguf"], {}


COMMANDS = {
    "An input file, or standard input": [(large_file, "limit of 268,435,456"), (large_input, "limit of 268,435,456")],
    "A saved conversation": [(long_header, "64 MiB"), (crowded_header, "2,097,152 values")],
    "The file of the hub's token": [(large_token, "limit of 65,536")],
    "An answer from the hub": [(large_answer, "over 64 MiB"), (long_listing, "more than 100 pages")],
    "Redirects": [(redirects, "more than 10 times")],
}


@pytest.mark.parametrize("case", each(COMMANDS))
def test_the_command_refuses(lodger, model, hub, tmp_path, case):
    prepare, words = case
    arguments, options = prepare(lodger, model, hub)
    command = capped(lodger, tmp_path)

    def message():
        with options.get("input", Path("/dev/null")).open("rb") as source:
            out, error = command.start(*arguments, stdin=source).communicate()
        assert not out
        return error.decode()

    assert words in quickly(message)


COMPLETIONS, EMBEDDINGS = "/v1/completions", "/v1/embeddings"
REQUESTS = {
    "A body": [
        (COMPLETIONS, lambda: bytes(16 * MIB + 1), {}, "limit of 16,777,216"),
        (COMPLETIONS, lambda: b"[" + b"0," * 2_000_000 + b"0]", {}, "over 2,000,000 values"),
        (COMPLETIONS, lambda: b"[" * 101, {}, "over 100 deep"),
        (COMPLETIONS, lambda: {"prompt": "Some words. " * 500_000}, {}, "the context holds 8,192"),
    ],
    "Headers": [
        (COMPLETIONS, dict, {f"X{index}": "a" for index in range(101)}, "over 100 headers"),
        (COMPLETIONS, dict, {"X": "a" * 8193}, "over 8 KiB"),
    ],
    "Choices: `n` times the prompts": [(COMPLETIONS, lambda: {"prompt": ["a"] * 43, "n": 3}, {}, "over 128 choices")],
    "`top_logprobs` on the server": [(COMPLETIONS, lambda: {"prompt": "a", "logprobs": 21}, {}, "0 to 20")],
    "Ids to detokenize": [("/detokenize", lambda: {"tokens": [1] * 262_145}, {}, "over 262,144 ids")],
    "Texts to embed or rank": [(EMBEDDINGS, lambda: {"input": ["a"] * 2049}, {}, "the limit is 2,048")],
}


@pytest.mark.parametrize("case", each(REQUESTS))
def test_the_server_refuses_and_goes_on(lodger, model, tmp_path, case):
    route, body, headers, words = case
    folder = copy_with(model, tmp_path, EMBEDDER if route == EMBEDDINGS else {})
    with Server(capped(lodger, tmp_path), folder, "--threads", 1) as server:
        answer = quickly(lambda: server.ask(route, body(), **headers), lambda: process_seconds(server.process.pid))
        assert answer.status in (400, 413) and words in answer.json["error"]["message"]
        assert server.json("/tokenize", {"content": "a"})["tokens"]


def test_each_limit_in_the_manual_has_a_case():
    tables = re.findall(
        r"^\| What \| Limit \|\n\|---\|---\|\n((?:\|.*\n)+)", (ROOT / "docs/limits.md").read_text(), re.M
    )
    rows = [line.split("|")[1].strip() for table in tables for line in table.splitlines()]
    assert sorted(re.sub(r"\[(.*?)\]\(.*?\)", r"\1", row) for row in rows) == sorted([*CALLS, *COMMANDS, *REQUESTS])
