from tests.cli.conftest import gguf_model, hub, lodger, model  # noqa: F401
