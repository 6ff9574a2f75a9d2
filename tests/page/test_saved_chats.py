"""Nothing is lost from the browser's storage, whatever state it is in."""

import json

from playwright.sync_api import expect

from tests.page.browser import HERE, chunk

# What the first version of the page stored. It must stay readable, so never regenerate it.
VERSION_1 = {key: json.dumps(record) for key, record in json.loads((HERE / "saved_v1.json").read_text()).items()}
FILL_STORAGE = """() => {
  for (let size = 1 << 22, count = 0; size >= 1; ) {
    try { localStorage.setItem(`filler${count++}`, "x".repeat(size)); } catch { size >>= 1; }
  }
}"""


def preload(tab, items):
    tab.page.evaluate("items => Object.entries(items).forEach((item) => localStorage.setItem(...item))", items)
    tab.page.reload()


def test_chats_are_listed_renamed_and_deleted(scripted):
    scripted.exchange("  Tea\n or <b>coffee</b>?", "Tea.")
    scripted.button("New chat").click()
    scripted.exchange("🙂" * 70, "Quite.")
    expect(scripted.titles).to_have_text(["🙂" * 60, "Tea or <b>coffee</b>?"])
    scripted.manage("Rename", "🙂" * 60)
    scripted.page.keyboard.type("Smiles\n")
    expect(scripted.page).to_have_title("Smiles · Lodger")
    scripted.page.reload()
    scripted.manage("Delete", "Smiles")
    scripted.button("Cancel").click()
    expect(scripted.answers).to_have_text(["Quite."])

    scripted.send("Still writing")
    scripted.feed(chunk(content="Yes"))
    scripted.manage("Delete", "Smiles")
    scripted.button("Delete").click()
    expect(scripted.answers).to_have_count(0)
    scripted.page.reload()
    expect(scripted.titles).to_have_text(["Tea or <b>coffee</b>?"])


def test_what_the_first_version_saved_is_read(scripted):
    preload(scripted, VERSION_1)
    expect(scripted.page.locator("html")).to_have_css("color-scheme", "dark")
    scripted.titles.get_by_text("Colours").click()
    expect(scripted.answers).to_have_text(["Green, like"])
    expect(scripted.reply).to_contain_text("Cut off at the token limit")
    scripted.button("Previous version").click()
    expect(scripted.reply.locator(".reasoning")).to_have_text("Any will do.")
    scripted.exchange("Another", "Red.")
    assert scripted.history() == ["Be brief.", "Name a colour.", "**Blue**.", "Another"]


def test_a_reply_cut_by_a_reload_is_kept_and_marked(scripted):
    scripted.send("Hello")
    for piece in ("One", " two"):
        scripted.feed(chunk(content=piece))
        expect(scripted.answers).to_contain_text(piece)
    scripted.page.reload()
    expect(scripted.answers).to_have_text("One two")
    expect(scripted.reply).to_contain_text("unfinished")


def test_what_is_damaged_or_newer_is_left_alone_and_can_be_downloaded(scripted):
    good = next(text for key, text in VERSION_1.items() if ".chat." in key)
    changes = [('"version": 1', '"version": 2'), ('"parent": -1', '"parent": 0'), ('"last": 2', '"last": 3')]
    changes += [('"tokens": 3', '"tokens": "3"'), ('"messages": [', '"messages": [null, '), (good, "null"), ("}}", "")]
    bad = {f"lodger.chat.bad{index}": good.replace(*change) for index, change in enumerate(changes)}
    preload(scripted, VERSION_1 | bad | {"lodger.settings": '{"version": 2}'})
    expect(scripted.titles).to_have_text(["Colours"])
    expect(scripted.page.get_by_role("navigation")).to_contain_text("7 saved chats are damaged, or from a newer")
    scripted.exchange("Hello", "Hi.")
    scripted.configure(seed=1)
    assert scripted.stored().items() >= bad.items() and '{"version": 2}' in scripted.stored().values()
    assert scripted.download() == bad
    scripted.button("Delete").click()
    scripted.dialog.get_by_role("button", name="Delete").click()
    expect(scripted.button("Download")).to_be_hidden()
    assert len([key for key in scripted.stored() if ".chat." in key]) == 2


def test_with_full_storage_the_chat_goes_on_and_is_saved_once_there_is_room(scripted):
    scripted.exchange("Old", "long " * 400)
    scripted.button("New chat").click()
    scripted.exchange("New", "Saved")
    scripted.page.evaluate(FILL_STORAGE)
    before = scripted.stored()
    scripted.exchange("More", "Unsaved")
    expect(scripted.alert).to_contain_text("not saved")
    assert scripted.stored() == before
    assert scripted.download()[0]["messages"][-1]["content"] == "Unsaved"
    assert not scripted.page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    scripted.manage("Delete", "Old")
    scripted.button("Delete").click()
    expect(scripted.alert).to_be_empty()
    scripted.page.reload()
    expect(scripted.answers).to_have_text(["Saved", "Unsaved"])


def test_with_storage_forbidden_the_page_works_and_says_so(visit):
    forbid = """for (const name of ["localStorage", "sessionStorage"]) {
      Object.defineProperty(window, name, {get() { throw new DOMException("denied", "SecurityError"); }});
    }"""
    tab = visit(scripted=True, before=forbid)
    tab.configure(system="Be brief.")
    tab.exchange("Hello", "Hi.")
    assert tab.history() == ["Be brief.", "Hello"]
    expect(tab.alert.locator("p")).to_contain_text(["settings last only", "messages are not saved"])


def test_two_tabs_follow_each_other_and_both_sides_of_a_clash_are_kept(scripted):
    scripted.exchange("Shared", "A")
    other = scripted.profile.tab("#" + scripted.page.url.partition("#")[2])
    other.exchange("From the other", "B")
    expect(scripted.answers).to_have_text(["A", "B"])

    scripted.send("Slow")
    expect(other.said.last).to_have_text("Slow")
    other.exchange("Quick", "D")
    scripted.finish("C")
    for tab, last in [(scripted, "C"), (other, "D")]:
        expect(tab.titles).to_have_text(["Shared", "Shared (copy)"])
        tab.page.reload()
        expect(tab.answers.last).to_have_text(last)

    other.box.fill("Typed meanwhile")
    scripted.manage("Delete", "Shared")
    scripted.button("Delete").click()
    expect(other.answers).to_have_count(0)
    expect(other.box).to_have_value("Typed meanwhile")
