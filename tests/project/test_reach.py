"""Every function and option of the library is in every front end, but for the exceptions here and their reasons."""

import inspect
import json
import re

import pytest

import lodger as package
from lodger import _options
from lodger._abi import FUNCTIONS
from lodger._library import Handle, library
from tests.cli.conftest import lodger, model  # noqa: F401
from tests.conftest import ROOT
from tests.support.pooled_models import POOLED
from tests.support.serving import Server

KOTLIN = ROOT / "bindings/kotlin"


def keys(words):
    return set(words.split())


# What a call works on. A front end takes these as arguments.
INPUTS = {"generate": keys("messages prompt"), "embed": keys("input"), "rerank": keys("query documents")}
# The library accepts or refuses these of OpenAI's, or knows them by another name too. None is a feature.
OPENAI = keys(
    "model stream stream_options user metadata store service_tier prompt_cache_key prompt_cache_retention "
    "safety_identifier n best_of echo modalities suffix functions function_call audio prediction reasoning_effort "
    "verbosity web_search_options max_completion_tokens response_format top_logprobs"
)
# They are for a host program: it knows the memory that it may use, and has callers to turn away.
FOR_HOSTS = keys("available_memory max_waiting")


@pytest.fixture(scope="module")
def models(model, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("pooled")
    pooled = {"embed": "bert-mean", "rerank": "bert-rerank"}
    return {"generate": model} | {task: POOLED[name].write(folder / name) for task, name in pooled.items()}


@pytest.fixture(scope="module")
def options(models, lodger_lib):
    """The options of each call, found by offering the library every word that its source has in quotes."""
    source = "".join(
        path.read_text("utf-8") for part in ("chat", "runtime") for path in (ROOT / "src" / part).iterdir()
    )
    words = set(re.findall(r'"([a-z_]+)"', source))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LODGER_LIBRARY", str(lodger_lib))
        native = library()

    def opened(task, settings=b""):
        handle, path = Handle(native, "model"), bytes(models[task])
        native.call("lodger_model_open", path, len(path), settings, len(settings), handle.out)
        return handle

    def known(call, inputs=()):
        def is_known(word):
            with pytest.raises(package.InvalidValueError, match="cannot have the key") as refusal:
                call(json.dumps({word: None} | dict.fromkeys(inputs, "a") | {"?": None}).encode())
            return '"?"' in str(refusal.value)

        return set(filter(is_known, words))

    def known_to(function, task, inputs=()):
        handle = opened(task)
        return known(lambda request: handle.fetch(f"lodger_{function}", request, len(request)), inputs)

    return {
        "load": known(lambda settings: opened("generate", settings)),
        "generate": known_to("generate", "generate") - INPUTS["generate"] - OPENAI,
        "bench": known_to("bench", "generate"),
        **{task: known_to(task, task, INPUTS[task]) - INPUTS[task] for task in ("embed", "rerank")},
    }


def test_the_manual_has_the_librarys_options_and_no_others(options):
    text = (ROOT / "docs/options.md").read_text("utf-8").partition("## Loading")[2].partition("## Results")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", text, re.MULTILINE))))
    assert listed - OPENAI - INPUTS["generate"] == options["load"] | options["generate"]


def test_functions(lodger_bin):
    def lacking(has):
        return {name for name in re.findall(r"lodger_(\w+)\(", header) if not has(name)}

    header = (ROOT / "include/lodger/lodger.h").read_text()
    program = lodger_bin.read_bytes()
    # A command is given its adapters at the start, and the server unloads a model in place of trimming it.
    assert lacking(lambda name: f"\0lodger_{name}\0".encode() in program) == keys(
        "model_open_descriptor model_add_lora model_trim"
    )
    # Descriptors are how Android hands out files.
    assert lacking(lambda name: f"lodger_{name}" in FUNCTIONS) == keys("model_open_descriptor")
    # The doctor gives the version, and releasing a stream stops it.
    bridge = (KOTLIN / "jni/lodger_jni.cpp").read_text()
    assert lacking(lambda name: re.search(rf"api\.{name}\b", bridge)) == keys("version stream_cancel")


def flags_of(command, name):
    return {
        flag.replace("-", "_") for flag in re.findall(r"^ +--([a-z-]+)", command(name, "--help").stdout.decode(), re.M)
    }


def test_the_command(lodger, options):  # noqa: F811
    # One reply at a time needs no budget for state, and the command writes the messages itself.
    alone = FOR_HOSTS | keys("state_memory")
    own_messages = keys("documents add_generation_prompt continue_final_message")
    assert (options["load"] | options["generate"]) - flags_of(lodger, "run") == alone | own_messages
    # These sample nothing, so there is nothing to guess.
    guessing = keys("draft draft_quant speculate")
    for name in ("embed", "rerank", "bench", "perplexity"):
        assert (options["load"] | options.get(name, set())) - flags_of(lodger, name) == alone | guessing
    # These pack no weights.
    for name in ("inspect", "doctor"):
        assert options["load"] - flags_of(lodger, name) == alone | keys("cache_dir no_cache")


def test_the_server(lodger, options, models):  # noqa: F811
    # It has --memory and --max-requests for all its models together.
    assert options["load"] - flags_of(lodger, "serve") == FOR_HOSTS
    with Server(lodger, *(f"{task}={path}" for task, path in models.items())) as server:

        def refused(route, task, **inputs):
            answers = {key: server.ask(route, inputs | {key: []}).body for key in options[task]}
            return {key for key, answer in answers.items() if b"is not supported here" in answer}

        # A reply is always parsed, and only whoever starts the server may give it a template to run.
        chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        assert refused("/v1/chat/completions", "generate", **chat) == keys("parse_reply chat_template")
        assert not refused("/v1/embeddings", "embed", input="a")
        assert not refused("/v1/rerank", "rerank", query="a", documents=["a"])


CLASSES = {"load": "Load", "generate": "Chat", "embed": "Embed", "rerank": "Rerank", "bench": "Bench"}


def test_python(options):
    keywords = {call: set(getattr(_options, f"{name}Options").__annotations__) for call, name in CLASSES.items()}
    keywords["generate"] |= {"schema"} & inspect.signature(package.Model.chat).parameters.keys()
    keywords["load"].remove("lora_scale")  # it goes into each entry of "lora"
    assert keywords == options


def test_kotlin(options):
    source = (KOTLIN / "core/src/main/kotlin/lodger/Options.kt").read_text("utf-8")

    def sent_by(name):
        heading, body = re.search(rf"class {name}Options (.*)\n((?:.*\n)*?)}}", source).groups()
        sent = set(re.findall(r'"(\w+)" to ', body)) | (keys("lora lora_scale") if "adapterFields(" in body else set())
        return sent.union(*map(sent_by, re.findall(r"(\w+)Options\(\)", heading)))

    assert {call: sent_by(name) - OPENAI for call, name in CLASSES.items()} == options
