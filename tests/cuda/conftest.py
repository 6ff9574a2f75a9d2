from tests.cli.conftest import lodger, model  # noqa: F401
