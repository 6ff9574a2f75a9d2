"""Folders of random and of real models, what sentence-transformers makes of them, and the package and the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.cli.conftest import gguf_model, hub, lodger, model  # noqa: F401
from tests.conftest import unavailable
from tests.python.conftest import _library, command, python  # noqa: F401
from tests.support.pooled_models import MINILM, MS_MARCO, POOLED


@pytest.fixture(scope="session")
def expected():
    return dict(np.load(Path(__file__).parent.parent / "fixtures" / "embeddings" / "expected.npz"))


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("pooled")
    return {name: each.write(root / name) for name, each in POOLED.items()}


@pytest.fixture
def edited(folders, tmp_path):
    """Gives a function that copies a model. A dict is merged into its file, None removes it, and bytes replace it."""

    def edit(name, changes):
        folder = shutil.copytree(folders[name], tmp_path / "edited")
        for path, change in changes.items():
            file = folder / path
            if change is None:
                file.unlink()
                continue
            if isinstance(change, dict) and file.exists():
                change = json.loads(file.read_text()) | change
            file.write_bytes(change if isinstance(change, bytes) else json.dumps(change).encode())
        return folder

    return edit


def downloaded(name):
    from huggingface_hub import snapshot_download

    wanted = ["config*.json", "*Pooling/*", "modules.json", "sentence_*.json", "*token*.json", "model.safetensors"]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # the hub's client and its HTTP library share no base class
        unavailable(f"{name} could not be downloaded: {error}")


@pytest.fixture(scope="session")
def minilm():
    return downloaded(MINILM)


@pytest.fixture(scope="session")
def ms_marco():
    return downloaded(MS_MARCO)
