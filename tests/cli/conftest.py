"""A tiny chat model, and the command in surroundings of its own: it can reach no hub but a test's mock."""

import json
import os

import pytest

from tests.cli.command import Lodger
from tests.cli.mock_hub import MockHub
from tests.cli.tiny import CHAT_TEMPLATE, TINY, write_thinker
from tests.conftest import NO_GPU
from tests.support.gguf_export import export_gguf


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = TINY.write(tmp_path_factory.mktemp("tiny"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("thinker"))


@pytest.fixture(scope="session")
def gguf_model(model, tmp_path_factory):
    return export_gguf(model, tmp_path_factory.mktemp("gguf") / "tiny.gguf", "F32", "gpt-2")


@pytest.fixture(scope="session")
def tokenizer(model):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(model / "tokenizer.json"))


@pytest.fixture
def lodger(lodger_bin, tmp_path):
    kept = ("PATH", "LD_LIBRARY_PATH", "LODGER_CACHE", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
    environment = {name: os.environ[name] for name in kept if name in os.environ} | NO_GPU
    environment |= {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "TERM": "xterm"}
    return Lodger(lodger_bin, environment, tmp_path)


@pytest.fixture
def hub(lodger, model, gguf_model):
    with MockHub() as server:
        folder = {path.name: path.read_bytes() for path in model.iterdir()}
        weights = gguf_model.read_bytes()
        server.repositories = {
            "org/folder": folder | {"README.md": b"A model.", "pytorch_model.bin": b"unwanted"},
            "org/gguf": {"tiny-Q4_K_M.gguf": weights, "tiny-Q8_0.gguf": weights + bytes(32), "README.md": b"A model."},
        }
        lodger.environment |= {"HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}
        yield server
