"""A real server with tiny models, and browser profiles that must end with nothing to complain of."""

import json
import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.cli.command import Lodger
from tests.cli.tiny import CHAT_TEMPLATE, TINY
from tests.conftest import NO_GPU
from tests.page.browser import CHROMIUM, Profile, launch
from tests.support.pooled_models import POOLED
from tests.support.random_models import write_checkpoint
from tests.support.serving import Server


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    def write(name, template, context):
        folder = TINY.write(tmp_path_factory.mktemp(name))
        weights = TINY.weights()
        weights["lm_head.weight"][-1] = 0  # the end token is never the likeliest
        write_checkpoint(folder, TINY.config() | {"max_position_embeddings": context}, weights, "F32")
        settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        return f"{name}={folder}"

    return [
        write("tiny", CHAT_TEMPLATE, 1 << 20),
        write("short", CHAT_TEMPLATE + "{% if enable_thinking %}Hm{% endif %}", 64),
        f"embedder={POOLED['bert-mean'].write(tmp_path_factory.mktemp('embedder'))}",
    ]


@pytest.fixture(scope="session")
def serve(lodger_bin, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = NO_GPU | {"HOME": str(home), "HF_HUB_OFFLINE": "1", "LODGER_CACHE": os.environ["LODGER_CACHE"]}
    return lambda *arguments: Server(Lodger(lodger_bin, environment, home), *arguments, "--threads", 1)


@pytest.fixture(scope="session")
def server(serve, models):
    with serve(*models) as running:
        yield running


@pytest.fixture(scope="session")
def browser(tool):
    with sync_playwright() as playwright:
        chromium = launch(playwright, tool(CHROMIUM))
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, server):
    """Gives a function that opens the page in a new profile."""
    with ExitStack() as stack:

        def open_page(url=server.url, **options):
            profile = Profile(browser, url, **options)
            stack.callback(profile.context.close)
            stack.callback(profile.check)
            return profile.tab()

        yield open_page


@pytest.fixture(scope="session")
def shared_tab(browser, server):
    """A new profile costs more than most tests do."""
    return Profile(browser, server.url, scripted=True).tab()


@pytest.fixture
def scripted(shared_tab):
    shared_tab.start_afresh()
    yield shared_tab
    shared_tab.profile.check()


@pytest.fixture
def tab(scripted):
    """Its replies come from the server."""
    scripted.page.evaluate("window.name = 'unscripted'")
    return scripted
