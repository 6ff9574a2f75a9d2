"""The page against `lodger serve`, with nothing scripted."""

import re

from playwright.sync_api import expect

from tests.support.serving import wait_until

ROUTE = "/v1/chat/completions"


def test_a_real_model_answers_and_remembers_the_chat(visit, serve, smollm):
    with serve(f"smol={smollm}") as server:
        tab = visit(server.url)
        tab.configure(temperature=0, max_tokens=24)
        tab.ask("What is the capital of France?")
        expect(tab.answers).to_contain_text("Paris")
        expect(tab.reply).to_contain_text(re.compile(r"smol · \d+\stokens · \d+\.\d\stokens/s"))
        tab.ask("And of Italy?")
        expect(tab.answers.last).to_contain_text("Rome")


def test_settings_are_sent_only_when_filled_and_the_reply_is_the_servers(tab, server):
    tab.configure(system="Be brief.", temperature=0.7, top_k=0, seed=5, max_tokens=9)
    tab.page.reload()
    request = tab.ask("Žé 模型 🙂")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Žé 模型 🙂"}]
    settings = {"temperature": 0.7, "top_k": 0, "seed": 5, "max_tokens": 9}
    assert request == {"model": "tiny", "messages": messages, "stream": True, **settings}
    expect(tab.reply).to_contain_text("Cut off at the token limit")

    tab.configure(system="", temperature="", top_k="", top_p=0.5, min_p=0.1, repeat_penalty=1.2)
    second = tab.ask("More")
    assert second.keys() == {"model", "messages", "stream", "seed", "max_tokens", "top_p", "min_p", "repeat_penalty"}
    assert second["messages"][1] == server.json(ROUTE, request | {"stream": False})["choices"][0]["message"]

    tab.button("Settings").click()
    expect(tab.page.get_by_label("Temperature")).to_have_attribute("placeholder", "Default: 0.5")
    tab.page.get_by_label("Top-p").fill("3")
    tab.button("Save").click()
    expect(tab.dialog.locator("input:invalid")).to_be_focused()


def test_each_chat_keeps_its_model_and_only_a_model_with_a_switch_is_told_to_think(tab):
    expect(tab.model.locator("option")).to_have_text(["tiny", "short"])
    tab.configure(think="on", temperature=0, max_tokens=2)
    assert "think" not in tab.ask("One")
    tab.button("New chat").click()
    tab.model.select_option("short")
    assert tab.ask("Two").items() >= {"model": "short", "think": True}.items()
    expect(tab.reply).to_contain_text("short · 2 tokens")
    tab.titles.get_by_text("One").click()
    expect(tab.model).to_have_value("tiny")
    tab.page.go_back()
    expect(tab.model).to_have_value("short")


def test_a_full_context_is_named_and_an_overlong_message_can_be_edited(tab):
    tab.model.select_option("short")
    tab.configure(temperature=0, max_tokens=500)
    tab.ask("x" * 200)
    expect(tab.reply.locator(".error")).to_contain_text(re.compile(r"2\d\d .* 64"))
    tab.profile.forgive(400)
    tab.button("Edit message").click()
    editor = tab.page.get_by_label("Edited message")
    expect(editor).to_have_value("x" * 200)
    editor.fill("x" * 30)
    editor.press("Enter")
    expect(tab.reply).to_contain_text("context is full")


def test_stop_keeps_what_came_and_ends_the_servers_work(tab, server):
    tab.configure(temperature=0)
    tab.send("Go on for ever")
    expect(tab.answers).not_to_be_empty()
    assert server.metric("requests_active") == 1
    tab.button("Stop").click()
    expect(tab.reply).to_contain_text("Stopped.")
    wait_until(lambda: server.metric("requests_active") == 0)
    shown = tab.answers.inner_html()
    tab.page.reload()
    assert tab.answers.inner_html() == shown


def test_the_key_is_asked_for_until_it_is_right_and_never_stored_for_good(visit, serve, models):
    with serve(models[0], "--api-key", "sesame") as server:
        tab = visit(server.url)
        tab.button("Cancel").click()
        expect(tab.alert).to_contain_text("needs its API key")
        tab.configure(temperature=0, max_tokens=3)
        tab.send("Hello")
        for title, key in [("needs a key", "wrong"), ("not accepted", " sesame ")]:
            expect(tab.dialog).to_contain_text(title)
            tab.page.keyboard.type(key + "\n")
        expect(tab.reply).to_contain_text("3 tokens")
        expect(tab.alert).to_be_empty()
        tab.page.reload()
        expect(tab.model).to_have_value("tiny")
        assert "sesame" not in str(tab.stored())
        tab.profile.forgive(401)


def test_a_message_outlasts_an_unreachable_server_and_a_proxys_error(tab):
    tab.configure(temperature=0, max_tokens=3)
    tab.page.route(f"**{ROUTE}", lambda route: route.abort("connectionrefused"), times=1)
    tab.ask("Are you there?")
    expect(tab.reply).to_contain_text("cannot be reached")
    tab.page.reload()
    tab.page.route(f"**{ROUTE}", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), times=1)
    tab.button("Try again").click()
    expect(tab.reply).to_contain_text("status 502")
    tab.button("Try again").click()
    expect(tab.reply).to_contain_text("3 tokens")
    expect(tab.said).to_have_text(["Are you there?"])
    expect(tab.button("Previous version")).to_be_hidden()
    tab.profile.forgive("(REFUSED|502)")


def test_the_page_works_under_a_proxys_prefix(tab, server):
    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/llm/", "/").partition("#")[0]))

    expect(tab.model).to_be_visible()
    tab.page.route(f"{server.url}/llm/**", proxy)
    addresses = []
    tab.page.on("request", lambda request: addresses.append(request.url))
    tab.page.goto(f"{server.url}/llm/")
    tab.configure(temperature=0, max_tokens=3)
    tab.ask("Hello")
    expect(tab.reply).to_contain_text("3 tokens")
    assert {address.split("/")[3] for address in addresses if address.startswith("http")} == {"llm"}
