"""Programs built against a release work with today's library, and compile with today's header.

Each folder here is a release, and never changes: its header, its exports, its soname and a program. A release that adds
to the header gets a new folder.
"""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, processors

from tests.cli.tiny import CHAT_TEMPLATE, TINY, chat_prompt, log_probabilities
from tests.support.adapters import write_adapter_for
from tests.support.binaries import HEADER, declared_functions
from tests.support.pooled_models import POOLED
from tests.support.random_models import write_tokenizer

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/exports.txt"))
FIRST = Path(__file__).parent / "0.1"
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
LANGUAGES = [["-x", "c", "-std=c11", "-Wstrict-prototypes"], ["-x", "c++", "-std=c++11"]]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def listed(path):
    return set(path.read_text().split())


@pytest.fixture(scope="module")
def symbols(tool):
    def dynamic(path, kind):
        return set(subprocess.check_output([tool("nm"), "--dynamic", kind, "--just-symbols", path], text=True).split())

    return dynamic


@each_release
def test_no_released_export_is_gone(release, lodger_lib, symbols):
    assert listed(release / "exports.txt") - symbols(lodger_lib, "--defined-only") == set()


def test_the_library_exports_what_the_header_declares_and_nothing_else(lodger_lib, symbols):
    assert sorted(symbols(lodger_lib, "--defined-only")) == declared_functions()


@each_release
def test_the_library_has_the_name_that_released_programs_load(release, lodger_lib, tool):
    headers = subprocess.check_output([tool("objdump"), "--private-headers", lodger_lib], text=True)
    assert set(re.findall(r"SONAME +(\S+)", headers)) == listed(release / "soname.txt")


def disagreements(compiler, release, header):
    """What the compiler says of both headers in one unit, where a name that is declared twice must have one type.

    The structs are opaque. One with members would be refused here as a redefinition, until its layout is compared too.
    """
    kept = release / "lodger/lodger.h"
    code = re.sub(r"/\*.*?\*/", "", kept.read_text(), flags=re.DOTALL)
    constants = re.findall(r"\b(LODGER_\w+) =", code)
    unit = [
        "#include <assert.h>",
        f'#include "{header}"',
        *(f"typedef {name} has_{name};" for name in re.findall(r"^typedef .* (\w+);", code, re.MULTILINE)),
        *(f'static_assert(sizeof &{name}, "");' for name in sorted(listed(release / "exports.txt"))),
        "#undef LODGER_LODGER_H_",
        "#undef LODGER_API",
        *(f"#define {name} KEPT_{name}" for name in constants),
        f'#include "{kept}"',
        *(f"#undef {name}" for name in constants),
        *(f'static_assert((long long){name} == (long long)KEPT_{name}, "{name} has changed");' for name in constants),
    ]
    commands = ([compiler, *language, *STRICT, "-fsyntax-only", "-"] for language in LANGUAGES)
    source = "\n".join(unit) + "\n"
    return "".join(subprocess.run(words, input=source, text=True, capture_output=True).stderr for words in commands)


@each_release
def test_the_header_has_every_released_type_signature_and_constant(release, tool):
    assert disagreements(tool("cc"), release, HEADER) == ""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("int32_t timeout_ms", "int64_t timeout_ms", "lodger_stream_next"),
        ("int32_t lodger_error_code", "uint32_t lodger_error_code", "lodger_error_code"),
        ("lodger_model_trim(lodger_model model)", "lodger_model_trim(lodger_model model, int)", "lodger_model_trim"),
        ("lodger_model_trim", "lodger_model_shrink", "lodger_model_trim"),
        ("uint64_t lodger_stream", "uint32_t lodger_stream", "lodger_stream"),
        ("LODGER_ERROR_BUSY = 14", "LODGER_ERROR_BUSY = 17", "LODGER_ERROR_BUSY"),
        ("LODGER_TOKENS_ADD_BOS = 2", "LODGER_TOKENS_BOS = 2", "LODGER_TOKENS_ADD_BOS"),
        ('extern "C"', 'extern "C++"', "lodger_version"),
    ],
)
def test_a_changed_header_would_be_noticed(old, new, named, tool, tmp_path):
    changed = tmp_path / "lodger.h"
    changed.write_text((FIRST / "lodger/lodger.h").read_text().replace(old, new))
    assert re.search(rf"error: .*\b{named}\b", disagreements(tool("cc"), FIRST, changed))


@pytest.fixture(scope="module")
def client(tool, lodger_lib, tmp_path_factory):
    program = tmp_path_factory.mktemp("client") / "client"
    sources = ["-std=c99", *STRICT, f"-I{FIRST}", FIRST / "client.c"]
    subprocess.run([tool("cc"), *sources, lodger_lib, f"-Wl,-rpath,{lodger_lib.parent}", "-o", program], check=True)
    return program


def test_the_first_client_calls_every_function(client, symbols):
    called = {name for name in symbols(client, "--undefined-only") if name.startswith("lodger_")}
    assert called == listed(FIRST / "exports.txt")


def write_models(folder):
    """Gives the tokenizer, which begins a text with BOS."""
    model = TINY.write(folder / "model")
    write_tokenizer(model, TINY.vocabulary, chat_template=CHAT_TEMPLATE)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    bos = ("<s>", tokenizer.token_to_id("<s>"))
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[bos])
    tokenizer.save(str(model / "tokenizer.json"))
    write_adapter_for(model, folder / "adapter")
    POOLED["bert-mean"].write(folder / "embedder")
    POOLED["bert-rerank"].write(folder / "reranker")
    return tokenizer


def test_the_first_client_gets_the_right_results(client, tmp_path):
    tokenizer = write_models(tmp_path)
    version = subprocess.check_output([client], cwd=tmp_path, text=True, timeout=120).strip()

    def events(name):
        return [json.loads(line) for line in (tmp_path / name).read_bytes().splitlines()]

    def result(name):
        return json.loads((tmp_path / name).read_bytes())

    def reply(name):
        return [token for event in events(name) for token in event["tokens"]]

    ids = tokenizer.encode("the rain</s>", add_special_tokens=False).ids
    assert np.fromfile(tmp_path / "tokens", np.int32).tolist() == ids
    assert np.fromfile(tmp_path / "tokens-with-bos", np.int32).tolist() == tokenizer.encode("the rain").ids
    logits = np.fromfile(tmp_path / "logits", np.float32).reshape(-1, TINY.vocabulary)
    normalised = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    assert normalised == pytest.approx(log_probabilities(ids)[2:], abs=0.02)

    assert (tmp_path / "prompt").read_text() == chat_prompt("Hi")
    prompt = tokenizer.encode(chat_prompt("Hi"), add_special_tokens=False).ids
    best = log_probabilities(prompt + reply("chat"))[len(prompt) - 1 : -1].argmax(axis=1).tolist()
    assert len(best) == 4 and best == reply("chat") == reply("chat-after-trim") == reply("chat-from-archive")
    assert events("chat-after-trim")[-1]["cached_tokens"] == 0
    assert reply("adapted") != best and result("adapter-description")["name"] == "poet"
    assert events("cancelled")[-1]["finish_reason"] == "cancelled"

    assert [message["content"] for message in result("restored")["messages"]] == ["Hi", "Hello"]
    assert result("restored")["restored_tokens"] == result("saved")["saved_tokens"] > 0
    assert [event["done"] for event in events("encoded") if "finish_reason" in event] == [3, 3]
    assert (result("description")["vocabulary"], result("description")["context"]) == (TINY.vocabulary, 100000)
    assert result("bench")["prompt"] == 8 and result("bench")["generate_tokens_per_second"] > 0
    assert result("doctor")["build"]["version"] == version
