"""Prompts, requests and templates as people save them, and paths as people name them."""

import json
import os
import random
import shutil

import pytest

from tests.cli.tiny import CHAT_TEMPLATE, chat_prompt

TEXT = "Žé said:\n\n\t模型 🙂 done"
REQUEST = json.dumps({"messages": [{"role": "user", "content": TEXT}]}, indent=2, ensure_ascii=False)
SCORED = ["--temperature", 0, "--max-tokens", 2, "--logprobs", 1]

SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_file_gives_the_clean_files_result(lodger, model, tmp_path, form):
    save = SAVED_AS[form]
    piped = lodger.json("run", model, *SCORED, stdin=save(TEXT + "\n"))
    assert piped["logprobs"] == lodger.json("run", model, TEXT, *SCORED)["logprobs"]

    (tmp_path / "request.json").write_bytes(save(REQUEST))
    (tmp_path / "chat.jinja").write_bytes(save(CHAT_TEMPLATE))
    assert lodger("template", model, "request.json").stdout.decode() == chat_prompt(TEXT)
    assert lodger("template", "--file", "chat.jinja", "-", stdin=save(REQUEST)).stdout.decode() == chat_prompt(TEXT)

    (tmp_path / "text.txt").write_bytes(save(TEXT * 3))
    clean = lodger.json("perplexity", model, "-", "--context", 16, stdin=(TEXT * 3).encode())
    assert lodger.json("perplexity", model, "text.txt", "--context", 16) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("one\ncafé".encode("cp1252"), "line 2 has the byte 0xe9"),
        ("hello".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("hello".encode("utf-32"), "UTF-32"),
        ("hello".encode("utf-16")[:-1], "starts as UTF-16, but is broken"),
        ("🙂".encode("utf-16")[:-2], "starts as UTF-16, but is broken"),
    ],
)
def test_other_encodings_are_named(lodger, model, data, cause):
    assert cause in lodger.error("run", model, stdin=data)


def test_random_text_survives_utf_16(lodger, tmp_path):
    draw = random.Random(7)
    planes = [(0x20, 0x7F), (0x80, 0x800), (0x800, 0xD800), (0xE000, 0x10000), (0x10000, 0x110000)]
    text = "".join(chr(draw.randrange(*draw.choice(planes))) for _ in range(5000))
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}")
    request = json.dumps({"messages": [{"role": "user", "content": text}]}, ensure_ascii=False)
    assert lodger.json("template", "--file", "t.jinja", "-", stdin=request.encode("utf-16")) == {"prompt": text}


def test_piped_text_follows_the_prompt(lodger, model):
    joined = lodger.json("run", model, "Sum up:", *SCORED, stdin=b"A text.\n")
    assert joined["logprobs"] == lodger.json("run", model, "Sum up:\n\nA text.", *SCORED)["logprobs"]


@pytest.mark.parametrize(
    ("request_text", "cause"),
    [
        ("", "r.json is empty"),
        ('{"messages": [\n],}', "line 2"),
        ("[]", "object"),
        pytest.param('{"messages": ' + "[" * 100_000 + "]" * 100_000 + "}", "128 levels", id="deep"),
        ('{"mesages": []}', "mesages"),
    ],
)
def test_a_broken_request_is_explained(lodger, model, tmp_path, request_text, cause):
    (tmp_path / "r.json").write_text(request_text)
    (tmp_path / "t.jinja").write_text(CHAT_TEMPLATE)
    assert cause in lodger.error("template", model, "r.json")
    assert cause in lodger.error("template", "--file", "t.jinja", "r.json")


def test_files_that_cannot_be_read(lodger, model, tmp_path):
    assert "absent.json: No such file" in lodger.error("template", model, "absent.json")
    (tmp_path / "t.jinja").touch()
    assert "t.jinja is not a chat template" in lodger.error("template", "--file", "t.jinja", "-", stdin=b"{}")
    assert "Is a directory" in lodger.error("perplexity", model, tmp_path)
    (tmp_path / "huge.txt").touch()
    os.truncate(tmp_path / "huge.txt", (256 << 20) + 1)
    assert "limit of 268,435,456 bytes" in lodger.error("perplexity", model, "huge.txt")


def test_paths_in_any_script(lodger, model, hub, tmp_path):
    home = tmp_path / "Žé 模型 🙂"
    shutil.copytree(model, home / "modèle")
    shutil.copytree(lodger.program.parent.parent / "lib", home / "lib", ignore=shutil.ignore_patterns("*.a"))
    (home / "bin").mkdir()
    expected = lodger.json("run", model, TEXT, *SCORED, "--quant", "Q8_0")["logprobs"]
    lodger.program = shutil.copy(lodger.program, home / "bin")
    lodger.environment |= {"HF_HOME": str(home / "下载"), "LODGER_CACHE": str(home / "缓存"), "LC_ALL": "C"}

    assert lodger.json("quantize", home / "modèle", home / "出.gguf", "--quant", "Q8_0")["path"] == str(
        home / "出.gguf"
    )
    assert lodger.json("run", home / "出.gguf", TEXT, *SCORED)["logprobs"] == expected
    assert lodger.json("run", "org/folder:Q8_0", TEXT, *SCORED)["logprobs"] == expected
    assert list((home / "下载").iterdir()) and list((home / "缓存").iterdir())


def test_an_object_with_many_keys_is_read_in_time(lodger, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "folder")
    labels = {f"label_{index:07}": index for index in range(400_000)}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"label2id": labels}))
    assert lodger.json("inspect", folder)["metadata"]["label2id"] == labels


def test_a_null_chat_template_leaves_room_for_a_file(lodger, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}")
    request = {"messages": [{"role": "user", "content": "Hi"}], "chat_template": None}
    assert lodger("template", "--file", "t.jinja", "-", stdin=json.dumps(request).encode()).stdout == b"Hi"
