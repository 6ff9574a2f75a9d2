"""The command's tiny model, and a Python that uses the package from the source tree."""

from tests.python.conftest import command, lodger, model, python  # noqa: F401
