"""The folders of the families' random models, each written once."""

import functools

import pytest

from tests.support.families import FAMILIES


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return functools.cache(lambda name: FAMILIES[name].write(root / name))
