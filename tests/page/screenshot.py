"""Makes docs/chat.png from a real reply. After `make test-page`: build/venv/bin/python -m tests.page.screenshot"""

import os
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.cli.command import Lodger
from tests.page.browser import CHROMIUM, HERE, Profile, launch
from tests.support.serving import Server

ROOT = HERE.parents[1]
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OTHER_CHATS = ["Why is the sky blue?", "Suggest a name for a bakery"]
QUESTION = "How do I reverse a string in Python? Show one short example."


def main():
    expect.set_options(timeout=300_000)
    program = ROOT / os.environ.get("LODGER_BUILD", "build/release") / "bin/lodger"
    lodger = Lodger(program, dict(os.environ), Path.cwd())
    with Server(lodger, MODEL, "--quant", "Q8_0") as server, sync_playwright() as playwright:
        browser = launch(playwright, shutil.which(CHROMIUM))
        tab = Profile(browser, server.url, viewport={"width": 1040, "height": 300}, device_scale_factor=1.5).tab()
        tab.configure(temperature=0, max_tokens=1)
        for question in OTHER_CHATS:
            tab.ask(question)
            tab.button("New chat").click()
        tab.configure(max_tokens=400)
        tab.ask(QUESTION)
        unseen = tab.page.locator("#scroller").evaluate("part => part.scrollHeight - part.clientHeight")
        tab.page.set_viewport_size({"width": 1040, "height": 300 + unseen})
        tab.box.blur()
        tab.page.mouse.move(0, 0)
        tab.page.screenshot(path=ROOT / "docs/chat.png")


if __name__ == "__main__":
    main()
