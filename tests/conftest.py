"""Fixtures for every Python test. LODGER_BUILD names the build folder under test."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parent.parent
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM_FILES = ["*config.json", "model.safetensors", "special_tokens_map.json", "tokenizer.json"]

# Tests give the same results with and without a GPU: none is used unless it is named, and then it is not tested first.
NO_GPU = {"LODGER_GPU": "off", "LODGER_SELF_TEST": "off"}
os.environ |= NO_GPU


def unavailable(reason: str) -> NoReturn:
    """Skips on a developer's machine, but fails in CI, where a skip would go unseen."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def built(path: Path) -> Path:
    if not path.exists():
        pytest.fail(f"{path} does not exist. Run `make build`, or set LODGER_BUILD.")
    return path


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    folder = tmp_path_factory.mktemp("lodger-cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LODGER_CACHE", str(folder))
        yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _interruptible() -> None:
    """A shell starts background jobs with Ctrl-C ignored, which every program under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def lodger_build() -> Path:
    return (ROOT / os.environ.get("LODGER_BUILD", "build/release")).resolve()


@pytest.fixture(scope="session")
def lodger_bin(lodger_build: Path) -> Path:
    return built(lodger_build / "bin" / "lodger")


@pytest.fixture(scope="session")
def lodger_lib(lodger_build: Path) -> Path:
    return built(lodger_build / "lib" / "liblodger.so")


@pytest.fixture(scope="session")
def tool() -> Callable[[str], str]:
    """Gives a function that finds a program on the PATH."""
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")


@pytest.fixture(scope="session")
def smollm() -> Path:
    """The folder of SmolLM2-135M-Instruct in the Hugging Face cache, downloaded if need be."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    needed = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    cached = [try_to_load_from_cache(SMOLLM, name) for name in needed]
    if all(isinstance(path, str) for path in cached):
        return Path(cached[0]).parent
    try:
        return Path(snapshot_download(SMOLLM, allow_patterns=SMOLLM_FILES))
    except Exception as error:  # the hub's client and its HTTP library share no base class
        unavailable(f"{SMOLLM} could not be downloaded: {error}")


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Other people's templates and vocabularies, which are kept beside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
