"""Hub names, against the mock hub and the command. huggingface_hub fixes its endpoint at import, so it runs apart."""

import json
import shutil
import signal
from dataclasses import replace

import pytest

from lodger import LodgerError
from lodger._hub.repository import parse_name, select
from tests.cli import mock_hub
from tests.cli.tiny import TINY, UNIGRAM
from tests.python.support import PROGRAMS

FOLDER = ["config.json", "tokenizer.json", "model.safetensors"]
INDEX = json.dumps({"weight_map": {"a": "1.safetensors", "b": "sub/2.safetensors"}}).encode()
EXTRAS = ["generation_config.json", "chat_template.jinja", "additional_chat_templates/a.jinja", "x.bin", "README.md"]
POOLED = ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"]
NOT_POOLED = ["onnx/model.onnx", "onnx/config.json", "onnx/1_Pooling/config.json", "2_Dense/model.safetensors"]
SPLIT = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
REPOSITORIES = [
    (["m-Q4_K_M.gguf", "m-Q4_K.gguf", "m.BF16.gguf", "m_f16.GGUF"], ["", ":q4_k", ":F16", ":q2_k", ":m.bf16.gguf"]),
    (["only.gguf", "mmproj-F16.gguf", "imatrix.gguf"], ["", ":f16"]),
    (["a-Q8_0.gguf", "b-Q8_0.gguf", "b-Q5_0.gguf"], ["", ":Q8_0", ":b-q8_0"]),
    ([*SPLIT, "m-Q8_0-00001-of-00002.gguf"], [":q6_k", ":q8_0"]),
    ([*SPLIT, "Q6_K/m-Q6_K.gguf"], [""]),
    ([*FOLDER, *EXTRAS, "m-Q8_0.gguf"], ["", ":q8_0", ":q4_0"]),
    ([*FOLDER[:2], "model.safetensors.index.json", "1.safetensors", "sub/2.safetensors", "3.safetensors"], [""]),
    ([*FOLDER[:2], "model.safetensors.index.json", "1.safetensors"], [""]),
    ([*FOLDER[:2], "m-Q4_K_M.gguf"], [""]),
    ([*FOLDER, *POOLED, *NOT_POOLED], [""]),
    (FOLDER[:2], [""]),
    (FOLDER[::2], [""]),
    (["README.md"], [""]),
]


@pytest.fixture
def opened(python, hub):
    def call(*models):
        arguments = [repr((each, {}) if isinstance(each, str) else each) for each in models]
        return [json.loads(line) for line in python(PROGRAMS / "from_hub.py", *arguments).stdout.splitlines()]

    python.environment["HF_HUB_DISABLE_TELEMETRY"] = "1"
    return call


@pytest.mark.parametrize(("paths", "quants"), REPOSITORIES)
def test_the_same_files_are_chosen_as_by_the_command(command, hub, tmp_path, paths, quants):
    hub.repositories["org/m"] = {path: INDEX if "index" in path else path.encode() for path in paths}
    for quant in quants:
        shutil.rmtree(tmp_path / "hf", ignore_errors=True)
        hub.requests.clear()
        try:
            chosen = select(paths, False, parse_name(f"org/m{quant}"), True, lambda _: INDEX)
        except LodgerError as error:
            chosen = f"lodger: {error}\n"
        if isinstance(chosen, str):
            assert command.error("pull", f"org/m{quant}") == chosen
        else:
            path = command.json("pull", f"org/m{quant}")["path"]
            assert sorted(chosen.files) == sorted(hub.downloads())
            assert path.endswith(chosen.gguf or hub.commit("org/m"))


def test_the_same_names_are_hub_names(command):
    names = ["a/b", "a_/b.c-d:Q", "a/b:", "a/b/c", "a", "-a/b", "a/b.", "a--b/c", "a/b..c", "é/b", "a/b\n"]
    for name in [*names, "a/" + "b" * 96, "a/" + "b" * 97]:
        assert bool(parse_name(name)) == ("HF_HUB_OFFLINE" in command.error("inspect", "--", name)), name


def test_the_command_uses_what_we_downloaded(opened, command, hub, tmp_path):
    shards = replace(TINY, shards=2).write(tmp_path / "shards")
    hub.repositories["org/shards"] = {path.name: path.read_bytes() for path in shards.iterdir()}
    names = ["org/folder", "org/gguf:q8_0", "org/shards:q8_0"]
    results = opened(*names)
    assert not {"README.md", "pytorch_model.bin", "tiny-Q4_K_M.gguf"} & set(hub.downloads())
    size = len(hub.repositories["org/gguf"]["tiny-Q8_0.gguf"])
    assert results[1]["progress"] == [[0, size], [size, size]]
    assert results[0]["progress"] == sorted(results[0]["progress"])
    hub.requests.clear()
    for name, result, again in zip(names, results, opened(*names), strict=True):
        expected = command.json("inspect", name)
        assert result["files"] == again["files"] == expected["files"] and not again["progress"]
        assert result["memory"]["weight_bytes"] == expected["memory"]["weight_bytes"]
    assert not hub.requests


def test_we_use_what_the_command_downloaded_even_offline(opened, command, hub, tmp_path):
    command("pull", "org/folder")
    command("pull", "org/gguf")
    hub.requests.clear()
    assert all("files" in result for result in opened("org/folder", "org/gguf"))
    shutil.rmtree(tmp_path / "hf/hub/models--org--folder/refs")
    command.environment["HF_HUB_OFFLINE"] = "1"
    folder, absent = opened("org/folder", "org/gguf:q8_0")
    assert "files" in folder and absent["error"] == "DownloadError" and "HF_HUB_OFFLINE" in absent["message"]
    assert not hub.requests


def test_what_cannot_work_downloads_no_weights(opened, hub):
    hub.repositories["org/novel"] = hub.repositories["org/folder"] | {"config.json": b'{"model_type": "novel"}'}
    hub.repositories["org/unigram"] = hub.repositories["org/folder"] | {"tokenizer.json": UNIGRAM}
    results = opened(
        ("org/folder", {"weights": False}),
        ("org/folder", {"quant": "q9"}),
        ("org/gguf", {"threads": 0}),
        "org/novel",
        "org/gguf:q2_k",
        "org/absent",
        "org/unigram",
    )
    errors = [None, "InvalidValueError", "InvalidValueError", "UnsupportedError", "NotFoundError", "NotFoundError"]
    assert [result.get("error") for result in results] == [*errors, "UnsupportedError"]
    assert "org/novel" in results[3]["message"] and "HF_TOKEN" in results[5]["message"]
    assert not [path for path in hub.downloads() if mock_hub.is_lfs(path)]


def test_a_failed_download_is_an_error_and_a_cut_file_is_replaced(opened, hub, tmp_path):
    hub.faults.append(mock_hub.status(403))
    failed, working = opened("org/gguf", "org/gguf")
    assert failed["error"] == "DownloadError" and "403" in failed["message"]
    (cached,) = tmp_path.glob("hf/hub/*/snapshots/*/*.gguf")
    cached.write_bytes(b"GGUF")
    assert opened("org/gguf")[0]["files"] == working["files"]


def test_ctrl_c_and_the_callback_stop_a_download(python, hub, tmp_path):
    hub.faults.append(stall := mock_hub.Stall())
    with python.start("-c", "import lodger; lodger.Model('org/gguf')") as process:
        assert stall.reached.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == -signal.SIGINT
    script = "import lodger; lodger.Model('org/gguf', progress=lambda p: p.done_bytes and open('absent'))"
    assert python("-c", script, status=1).stderr.splitlines()[-1].startswith(b"FileNotFoundError")
    assert not list(tmp_path.glob("hf/hub/*/snapshots/*/*.gguf"))


def test_without_huggingface_hub_the_error_says_what_to_install(python):
    assert b"pip install huggingface_hub" in python("-S", "-c", "import lodger; lodger.Model('a/b')", status=1).stderr
