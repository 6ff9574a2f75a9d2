"""Every relative link of the manual leads somewhere, as does every mention of a page in the code."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from tests.docs.pages import ROOT, files, pages, prose_of

LINK = re.compile(r"\]\(([^)\s]+)|^\[[^\]]+\]: (\S+)|\b(?:href|src)=\"([^\"]+)\"", re.MULTILINE)
MENTION = re.compile(rb"(?<![\w/.-])docs/[\w-]+\.md(?:#[\w-]+)?")


def anchors_of(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose_of(page.read_text(encoding="utf-8")), re.MULTILINE):
        anchor = re.sub(r"\]\([^)]*\)|[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def leads_somewhere(link, source):
    name, _, anchor = unquote(link).partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or (target.suffix == ".md" and anchor in anchors_of(target)))


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page.read_text(encoding="utf-8")))
    links = ["".join(forms) for forms in LINK.findall(prose)]
    return [link for link in links if not re.match("[a-z]+:", link) and not leads_somewhere(link, page)]


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_would_be_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# The `--top-k` flag, again\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    sound = ["other.md", "other.md#the---top-k-flag-again", "other.md#twice-1", "#own", "https://example.com/absent"]
    broken = ["absent.md", "other.md#twice-2", "other.md#comment", "#twice"]
    (tmp_path / "page.md").write_text("# Own\n`a[0](b)`" + " ".join(f"[`a`]({link})" for link in sound + broken))
    assert broken_links(tmp_path / "page.md") == broken


def test_the_pages_that_messages_and_comments_name_exist():
    kept_as_released = ROOT / "tests/abi"
    sources = [path for path in files() if not path.is_relative_to(kept_as_released)]
    mentions = {(path, found.decode()) for path in sources for found in MENTION.findall(path.read_bytes())}
    assert mentions
    assert [f"{path}: {link}" for path, link in mentions if not leads_somewhere(link, ROOT / "README.md")] == []
