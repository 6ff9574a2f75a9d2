"""Replies as they arrive, and what can be done with them. The test writes each reply."""

import pytest
from playwright.sync_api import expect

from tests.page.browser import chunk


def test_reasoning_is_kept_apart_and_folds_when_the_answer_begins(scripted):
    reasoning = scripted.reply.locator(".reasoning")
    scripted.send("Why?")
    scripted.feed(chunk(reasoning_content="Let me think 🙂"))
    expect(reasoning).to_have_text("Let me think 🙂")
    expect(reasoning).to_be_visible()
    scripted.feed(chunk(content="Because"))
    expect(scripted.answers).to_have_text("Because")
    expect(reasoning).to_be_hidden()
    scripted.reply.get_by_text("Reasoning").click()
    scripted.finish(".", generated_tokens=1200, tokens_per_second=42.06)
    expect(reasoning).to_be_visible()
    expect(scripted.reply).to_contain_text("tiny · 1,200 tokens · 42.1 tokens/s")
    scripted.exchange("And?", "")
    assert scripted.history() == ["Why?", "Because.", "And?"]
    expect(scripted.reply).to_contain_text("gave no answer")
    scripted.exchange("Well?", "Yes.")
    assert scripted.history() == ["Why?", "Because.", "And?\n\nWell?"]


def test_editing_and_regenerating_keep_the_earlier_versions(scripted):
    scripted.exchange("One", "A")
    scripted.exchange("Two", "B")
    scripted.button("Regenerate").click()
    scripted.finish("C")
    assert scripted.history() == ["One", "A", "Two"]
    expect(scripted.answers).to_have_text(["A", "C"])

    scripted.page.get_by_label("Edit message").first.click()
    scripted.page.get_by_label("Edited message").fill("Uno")
    scripted.button("Resend").click()
    scripted.finish("D")
    assert scripted.history() == ["Uno"]
    expect(scripted.answers).to_have_text(["D"])

    scripted.page.reload()
    scripted.button("Previous version").click()
    expect(scripted.answers).to_have_text(["A", "C"])
    scripted.button("Previous version").click()
    scripted.exchange("Three", "E")
    assert scripted.history() == ["One", "A", "Two", "B", "Three"]


@pytest.mark.parametrize("before", ["", "delete Navigator.prototype.clipboard"], ids=["secure", "plain-http"])
def test_copying_gives_the_exact_text(visit, before):
    tab = visit(scripted=True, before=before)
    code = "all:\n\techo '<b>' && true"
    tab.exchange("Make?", f"**Yes**\n\n```make\n{code}\n```")
    for name, text in [
        ("Copy code", code),
        ("Copy reply", f"**Yes**\n\n```make\n{code}\n```"),
        ("Copy message", "Make?"),
    ]:
        tab.button(name).click()
        expect(tab.button(name)).to_have_attribute("data-outcome", "Copied")
        assert tab.paste() == text


def test_a_broken_reply_keeps_what_came_and_says_why(scripted):
    for last, cause in [([{"error": {"message": "Out of <i>memory</i>."}}], "Out of <i>memory</i>."), ([], "broke")]:
        scripted.send("Hello")
        scripted.feed(chunk(content="Half a"), *last, end=True)
        expect(scripted.reply.locator(".error")).to_contain_text(cause)
        expect(scripted.answers.last).to_have_text("Half a")


def test_a_reply_goes_on_behind_another_chat_and_drafts_stay_with_their_chats(scripted):
    scripted.send("First")
    scripted.feed(chunk(content="Begun"))
    scripted.send("Too early")
    scripted.button("New chat").click()
    expect(scripted.box).to_be_empty()
    scripted.box.fill("Another draft")
    scripted.finish(" and ended")
    expect(scripted.page.get_by_role("status")).to_contain_text("The reply in First has ended")
    expect(scripted.answers).to_have_count(0)
    scripted.page.reload()
    expect(scripted.box).to_have_value("Another draft")
    scripted.titles.click()
    expect(scripted.answers).to_have_text(["Begun and ended"])
    expect(scripted.box).to_have_value("Too early")


def test_the_view_follows_a_reply_until_the_reader_scrolls_back(scripted):
    def add(name):
        scripted.feed(chunk(content="line\n\n" * 40 + f"{name}\n\n"))
        expect(scripted.answers).to_contain_text(name)
        return scripted.answers.get_by_text(name)

    scripted.send("Go")
    expect(add("first")).to_be_in_viewport()
    scripted.page.locator("#scroller").evaluate("scroller => scroller.scrollTop = 0")
    second = add("second")
    expect(scripted.said).to_be_in_viewport()
    scripted.button("Go to the end").click()
    expect(second).to_be_in_viewport()
    expect(add("third")).to_be_in_viewport()
