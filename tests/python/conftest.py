"""The command's tiny model and mock hub, and Pythons that use the package from the source tree."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import lodger as package
from tests.cli.conftest import gguf_model, hub, lodger, model, thinker, tokenizer  # noqa: F401
from tests.python.support import ENDLESS_CONTEXT, SOURCE, write_hollow_model


@pytest.fixture(autouse=True)
def _library(lodger_lib, monkeypatch):
    monkeypatch.setenv("LODGER_LIBRARY", str(lodger_lib))


@pytest.fixture
def command(lodger, lodger_lib):  # noqa: F811
    """The native command. Its surroundings, which reach no hub but the mock, are those of `python` too."""
    lodger.environment |= {"PYTHONPATH": str(SOURCE), "LODGER_LIBRARY": str(lodger_lib)}
    return lodger


@pytest.fixture
def python(command):
    return replace(command, program=Path(sys.executable))


@pytest.fixture
def tiny(model):  # noqa: F811
    with package.Model(model, context=ENDLESS_CONTEXT, threads=1) as opened:
        yield opened


@pytest.fixture
def installed(python, lodger_bin, lodger_lib, tmp_path):
    """Makes `python` use a copy of the package with native files inside, as a wheel has, and gives their folder."""
    native = shutil.copytree(SOURCE / "lodger", tmp_path / "site" / "lodger") / "_native"
    native.mkdir(exist_ok=True)
    shutil.copy(lodger_bin, native)
    shutil.copy(lodger_lib, native)
    (record := tmp_path / "site" / f"lodger-{package.__version__}.dist-info").mkdir()
    (record / "RECORD").write_text(f"lodger/_native/liblodger.so,sha256=,{lodger_lib.stat().st_size}\n")
    python.environment["PYTHONPATH"] = str(tmp_path / "site")
    del python.environment["LODGER_LIBRARY"]
    return native


@pytest.fixture(scope="session")
def hollow(tmp_path_factory):
    return write_hollow_model(tmp_path_factory.mktemp("hollow"))
