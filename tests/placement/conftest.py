"""The command and its tiny model."""

from tests.cli.conftest import lodger, model  # noqa: F401
