"""The bases and their adapters, each written once, and a way to run them."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import lodger
from tests.python.conftest import _library  # noqa: F401
from tests.support.adapters import ADAPTERS, FIXTURES, PREFIX, TOKENS

OPTIONS = {"device": "cpu", "threads": 1, "no_cache": True}


def opened(base, **options):
    return lodger.Model(base, **OPTIONS | options)


def logits(base, tokens=TOKENS, **options):
    with opened(base, **options) as model:
        return np.array(model.logits(tokens), np.float32).reshape(len(tokens), -1)


@dataclass(frozen=True)
class Written:
    base: Path
    adapter: Path
    # What PEFT saves, with all of its settings and the whole tensors that it adds.
    config: dict
    tensors: dict


@pytest.fixture(scope="session")
def expected():
    return dict(np.load(FIXTURES / "expected.npz"))


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("adapters")
    resaved = dict(map(json.loads, (FIXTURES / "resaved.jsonl").read_text().splitlines()))

    @functools.cache
    def write(name):
        case, config = ADAPTERS[name], resaved[name]["config"]
        base = case.write_base(root / name / "base")
        tensors = case.weights(base)
        for whole in resaved[name]["whole"]:
            own = case.base.weights()
            tensors[whole] = own.get(
                whole.removeprefix(PREFIX).replace(".base_layer", ""), own["model.embed_tokens.weight"]
            )
        return Written(base, case.write(base, root / name / name, config, tensors), config, tensors)

    return write


@pytest.fixture(scope="session")
def llama(written):
    return written("llama")


@pytest.fixture
def altered(llama, tmp_path):
    """Gives a function that writes the Llama's adapter with other settings and tensors. None removes a tensor."""

    def write(tensors=None, **settings):
        changed = llama.tensors | {PREFIX + name: values for name, values in (tensors or {}).items()}
        kept = {name: values for name, values in changed.items() if values is not None}
        return ADAPTERS["llama"].write(llama.base, tmp_path / "altered", llama.config | settings, kept)

    return write
