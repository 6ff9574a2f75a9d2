"""Servers of a tiny random model, of one that recites a script, and of the real models."""

import os

import pytest

from tests.cli.command import Lodger
from tests.cli.conftest import gguf_model, hub, lodger, model, tokenizer  # noqa: F401
from tests.conftest import NO_GPU
from tests.embeddings.conftest import expected, minilm, ms_marco  # noqa: F401
from tests.server.scripted import write_scripted
from tests.support.pooled_models import POOLED
from tests.support.serving import Server


@pytest.fixture(scope="session")
def command(lodger_bin, tmp_path_factory):
    """For servers that outlive a test. It can reach no hub."""
    folder = tmp_path_factory.mktemp("server")
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.endswith(("SAN_OPTIONS", "LIBRARY_PATH", "LODGER_CACHE"))
    }
    return Lodger(lodger_bin, kept | NO_GPU | {"HOME": str(folder), "HF_HUB_OFFLINE": "1"}, folder)


@pytest.fixture(scope="session")
def tiny_models(model, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("served")
    pooled = [f"{name}={POOLED[name].write(folder / name)}" for name in ("bert-mean", "bert-rerank")]
    return [f"tiny={model}", f"scripted={write_scripted(folder / 'scripted')}", *pooled]


@pytest.fixture(scope="module")
def server(command, tiny_models):
    with Server(command, *tiny_models, "--threads", 1, "--context", 512) as running:
        yield running
        assert running.metric("requests_total", status="500") == 0
