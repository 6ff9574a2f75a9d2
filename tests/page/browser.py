"""Chromium, kept to one server on loopback, and the chat page as a user works it."""

import json
import os
import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

HERE = Path(__file__).parent
# The shell is Chromium without its windows, and costs less.
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium-headless-shell") or "chromium"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30_000)


def launch(playwright, program):
    return playwright.chromium.launch(executable_path=program, args=OFFLINE)


def chunk(finish_reason=None, timings=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}], **({"timings": timings} if timings else {})}


class Profile:
    """A browser profile. It notes every console message, uncaught error and request to another origin."""

    def __init__(self, browser, url, scripted=False, before="", **options):
        self.url, self.complaints = url, []
        options = {"viewport": {"width": 800, "height": 600}, "reduced_motion": "reduce"} | options
        self.context = browser.new_context(**options)
        self.context.route(re.compile(f"^(?!{re.escape(url)}/|blob:)"), self._refuse)
        self.context.on("console", lambda message: self.complaints.append(message.text))
        self.context.on("weberror", lambda error: self.complaints.append(str(error.error)))
        if scripted:
            self.context.add_init_script(path=HERE / "scripted_replies.js")
        if before:
            self.context.add_init_script(before)

    def _refuse(self, route):
        self.complaints.append(f"A request to {route.request.url}")
        route.abort()

    def forgive(self, status):
        """Chromium logs each failed request, whatever the page makes of it."""
        kept = [text for text in self.complaints if not re.match(f"Failed to load resource: .*{status}", text)]
        assert kept != self.complaints
        self.complaints = kept

    def check(self):
        complaints, self.complaints = self.complaints, []
        assert complaints == [], complaints

    def tab(self, place=""):
        page = self.context.new_page()
        page.goto(f"{self.url}/{place}")
        return Tab(self, page)


class Tab:
    def __init__(self, profile, page):
        self.profile, self.page = profile, page
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.model = page.get_by_role("combobox", name="Model")
        self.said = page.locator(".said")
        self.answers = page.locator(".answer")
        self.reply = page.locator("article.assistant").last
        self.titles = page.locator("#chats a")
        self.dialog = page.get_by_role("dialog")
        self.alert = page.get_by_role("alert")

    def start_afresh(self):
        for other in set(self.profile.context.pages) - {self.page}:
            other.close()
        self.page.unroute_all()
        # As it goes, the page saves any reply that it is writing.
        self.page.evaluate("""() => {
          window.name = "";
          const forget = () => [localStorage, sessionStorage].forEach((storage) => storage.clear());
          for (const event of ["pagehide", "visibilitychange"]) addEventListener(event, forget);
        }""")
        self.page.goto(f"{self.profile.url}/")
        assert self.stored() == {}

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def send(self, text):
        self.box.fill(text)
        self.box.press("Control+Enter")

    def wait(self):
        expect(self.button("Send")).to_be_visible()

    def ask(self, text):
        """Gives the request that a real server received."""
        with self.page.expect_request("**/chat/completions") as sent:
            self.send(text)
        self.wait()
        return sent.value.post_data_json

    def configure(self, **values):
        self.button("Settings").click()
        for name, value in values.items():
            field = self.dialog.locator(f"[name={name}]")
            (field.select_option if name in ("think", "theme") else field.fill)(str(value))
        self.button("Save").click()
        expect(self.dialog).to_be_hidden()

    def manage(self, verb, title):
        self.titles.get_by_text(title, exact=True).hover()
        self.button(f"{verb} {title}").click()

    def stored(self):
        return self.page.evaluate("({...localStorage})")

    def download(self):
        with self.page.expect_download() as download:
            self.button("Download").click()
        return json.loads(download.value.path().read_text())

    def paste(self):
        self.box.fill("")
        self.box.press("Control+V")
        return self.box.input_value()

    # The rest is for a scripted profile.

    def feed(self, *chunks, end=False):
        text = "".join(f"data: {json.dumps(item, ensure_ascii=False)}\n\n" for item in chunks)
        self.page.evaluate("([text, end]) => scripted.feed(text, end)", [text, end])

    def finish(self, content="", reason="stop", **timings):
        self.feed(chunk(content=content), chunk(reason, timings), end=True)
        self.wait()

    def exchange(self, question, answer):
        self.send(question)
        self.finish(answer)

    def history(self):
        return [message["content"] for message in self.page.evaluate("scripted.request.messages")]
