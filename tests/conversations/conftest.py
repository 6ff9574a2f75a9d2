"""The Python package's fixtures, and a model for each kind of state."""

import pytest

from tests.cli.conftest import gguf_model, hub, lodger, model  # noqa: F401
from tests.conversations.support import FAMILY_OF, write_chat_model
from tests.python.conftest import _library, command, python  # noqa: F401


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {kind: write_chat_model(kind, tmp_path_factory.mktemp(kind)) for kind in FAMILY_OF}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "Žé 模型.chat"
