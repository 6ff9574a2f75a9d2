"""The page by keyboard alone, on a phone, in both themes, and as a screen reader meets it."""

import pytest
from playwright.sync_api import expect

from tests.page.browser import HERE, PHONE, chunk

SAMPLE = (HERE / "sample.md").read_text()
AXE = HERE.parents[1] / "build/page-tools/node_modules/axe-core/axe.min.js"
FOCUS = """() => {
  const focused = document.activeElement;
  const ringed = getComputedStyle(focused.closest("#composer:has(textarea:focus)") ?? focused).outlineStyle !== "none";
  const { width, top } = focused.getBoundingClientRect();
  const seen = ringed && width > 8 && top >= 0 && focused.checkVisibility({ opacityProperty: true });
  return [focused.ariaLabel ?? focused.name ?? "", focused.textContent, seen || focused === document.body];
}"""


def tab_to(tab, name, key="Tab"):
    """Each stop on the way must show its focus."""
    for _ in range(40):
        tab.page.keyboard.press(key)
        *names, seen = tab.page.evaluate(FOCUS)
        assert seen, names
        if name in names:
            return
    raise AssertionError(f"The keyboard does not reach {name}.")


def test_everything_can_be_done_by_keyboard(scripted):
    keys = scripted.page.keyboard
    keys.type("One")
    keys.press("Shift+Enter")
    keys.type("two\n")
    scripted.feed(chunk(content="```\ncode\n```\n"))
    assert scripted.history() == ["One\ntwo"]
    expect(scripted.button("Copy code")).to_be_visible()
    tab_to(scripted, "Copy code", "Shift+Tab")
    scripted.feed(chunk(content="More"))
    expect(scripted.answers).to_contain_text("More")
    expect(scripted.button("Copy code")).to_be_focused()
    keys.press("Escape")
    expect(scripted.reply).to_contain_text("Stopped.")

    tab_to(scripted, "Regenerate")
    keys.press("Enter")
    scripted.finish("**Again**")
    expect(scripted.page.get_by_role("status")).to_have_text("Again")
    tab_to(scripted, "Previous version", "Shift+Tab")
    keys.press("Enter")
    expect(scripted.reply).to_contain_text("1 of 2")
    tab_to(scripted, "Edit message", "Shift+Tab")
    keys.press("Enter")
    keys.press("Escape")
    expect(scripted.button("Edit message")).to_be_focused()
    keys.press("Enter")
    keys.type("!\n")
    scripted.finish("Edited")
    assert scripted.history() == ["One\ntwo!"]

    tab_to(scripted, "Settings", "Shift+Tab")
    keys.press("Enter")
    tab_to(scripted, "temperature")
    keys.type("0.3\n")
    expect(scripted.button("Settings")).to_be_focused()
    tab_to(scripted, "Delete One two", "Shift+Tab")
    keys.press("Enter")
    tab_to(scripted, "Delete")
    keys.press("Enter")
    expect(scripted.titles).to_have_count(0)
    tab_to(scripted, "Skip to the message box", "Shift+Tab")
    keys.type("\nAnew\n")
    scripted.finish("Yes")
    assert scripted.page.evaluate("scripted.request.temperature") == 0.3


def test_the_enter_that_ends_a_composition_sends_nothing(scripted):
    session = scripted.profile.context.new_cdp_session(scripted.page)
    session.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    session.send("Input.insertText", {"text": "日本"})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    expect(scripted.box).to_have_value("日本")
    scripted.box.press("Enter")
    expect(scripted.said).to_have_text(["日本"])


def test_on_a_phone_nothing_scrolls_sideways_and_the_list_is_a_drawer(visit):
    tab = visit(scripted=True, **PHONE)

    def too_wide():
        return tab.page.locator("html, body, header, #scroller, article > :not(.unseen), dialog").evaluate_all("""
          (parts) => parts
          .filter((part) => part.scrollWidth > part.clientWidth + 1 || part.getBoundingClientRect().right > 320)
          .map((part) => part.cloneNode().outerHTML)""")

    tab.box.fill("w" * 200)
    tab.box.press("Enter")
    expect(tab.said).to_have_count(0)
    tab.button("Send").tap()
    tab.finish(SAMPLE)
    assert too_wide() == []
    expect(tab.box).to_be_in_viewport()
    tab.button("Settings").tap()
    assert too_wide() == []
    tab.button("Cancel").tap()

    expect(tab.titles).to_be_hidden()
    tab.button("Saved chats").tap()
    tab.button("New chat").tap()
    expect(tab.said).to_have_count(0)
    tab.button("Saved chats").tap()
    tab.titles.tap()
    expect(tab.titles).to_be_hidden()
    expect(tab.said).to_have_count(1)


@pytest.mark.parametrize(("scheme", "other"), [("light", "dark"), ("dark", "light")])
def test_axe_finds_nothing_in_either_theme_and_the_setting_overrides_the_system(visit, scheme, other):
    tab = visit(scripted=True, color_scheme=scheme)

    def violations():
        run = "axe.run({preload: false, resultTypes: ['violations']})"
        found = tab.page.evaluate(f"async () => (await {run}).violations")
        return [(rule["id"], node["html"]) for rule in found for node in rule["nodes"]]

    def theme():
        red = tab.page.evaluate("Number(/\\d+/.exec(getComputedStyle(document.body).backgroundColor))")
        return "light" if red > 128 else "dark"

    tab.page.evaluate(AXE.read_text())
    tab.send("Tea?")
    tab.feed(chunk(reasoning_content="Hm.", content=SAMPLE), {"error": {"message": "It broke."}}, end=True)
    tab.reply.get_by_text("Reasoning").click()
    assert violations() == []
    tab.button("Settings").click()
    assert violations() == []
    tab.button("Cancel").click()
    assert theme() == scheme
    tab.configure(theme=other)
    assert theme() == other
