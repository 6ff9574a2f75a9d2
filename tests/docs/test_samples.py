"""Every block of the manual runs, or says why not. tests/kotlin runs those that need a JVM."""

import re

import pytest

from tests.docs.belongings import GREETING
from tests.docs.pages import ROOT, Block, all_blocks, blocks_in, blocks_of, pages, prose_of, to_run


def samples_of(page):
    return [block for block in to_run(blocks_of(page)) if not block.needs_jvm]


def declared(kind):
    blocks = [block for block in all_blocks() if block.kind == kind]
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(samples_of, pages())), ids=name_of)
def test_the_samples_run(page, reader):
    for block in samples_of(page):
        print(block.place, reader.read(block))


@pytest.mark.parametrize("page", pages(), ids=name_of)
def test_no_code_hides_from_these_tests(page):
    prose = prose_of(page.read_text(encoding="utf-8"))
    assert re.findall(r"\n\n(?: {4}|\t).*|```.*|<pre.*|<!-- (?:tested|excerpt).*", prose) == []


@declared("excerpt of")
def test_an_excerpt_is_what_its_file_says(block):
    """It may leave lines out."""
    rest = map(str.strip, (ROOT / block.target).read_text(encoding="utf-8").splitlines())
    assert [line for line in block.text.splitlines() if line and line.strip() not in rest] == []


@declared("tested by")
def test_another_suite_s_sample_names_a_test_and_only_what_make_knows(block):
    path, _, test = block.target.partition("::")
    assert path == ".ci/run" or re.fullmatch(r"tests/.*(/test_\w+\.py|_test\.cpp)", path)
    assert (f"def {test}(" if test else "") in (ROOT / path).read_text(encoding="utf-8")

    makefile = (ROOT / "Makefile").read_text()
    for words in re.findall(r"^make ([^#&\n]*)", block.text, re.MULTILINE):
        for name, value in re.findall(r"([\w-]+)(=(?:\"[^\"]*\"|'[^']*'|\S*))?", words):
            assert re.search(rf"\$\((value )?{name}\)" if value else rf"^{name}:", makefile, re.MULTILINE), name


def test_the_files_of_a_release_are_named_with_today_s_version():
    version = re.search(r"project\(Lodger VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages())
    assert set(re.findall(r"lodger-(?:android-)?(\d+\.\d+\.\d+)", manual)) == {version}


def test_blocks_are_found_with_their_comments():
    page = "A\n\n<!-- tested by: x -->\n```sh\na\n```\n- B\n\n  ````text\n  ```\n  ````\n~~~\nb\n~~~\n"
    blocks = [Block(":4", "sh", "a\n", "tested by", "x"), Block(":9", "text", "```\n"), Block(":12", "", "b\n")]
    assert blocks_in(page) == blocks
    assert to_run(blocks) == blocks[2:]


CURL = """curl 127.0.0.1:8080/v1/completions \\\n --json '{"model": "smol",\n"prompt": "\\n"}'"""


@pytest.mark.parametrize(
    ("language", "sound", "old", "new"),
    [
        ("sh", "lodger run model.gguf --seed 1 | cat", "--seed", "--sead"),
        ("sh", CURL, "prompt", "prompts"),
        ("sh", "lodger run model.gguf", "lodger run", "make run"),
        ("python", "print(model.chat('Hi', seed=1).text)", "seed", "sead"),
        ("json", '{"prompt": "\\n", "seed": 1}', "seed", "sead"),
        ("gbnf", f'root ::= "{GREETING}"', "::=", "="),
        ("jinja", f"{{{{ '{GREETING}' | trim }}}}", "trim", "prune"),
        ("c", f'if (lodger_buffer_size(NULL) == 0) puts("{GREETING}"); else return 1;', "== 0", "== 1"),
    ],
    ids=range(8),
)
def test_a_wrong_sample_would_be_noticed(reader, language, sound, old, new):
    assert re.search(rf"\b{GREETING}\b", reader.read(Block("", language, sound)))
    with pytest.raises(AssertionError):
        reader.read(Block("", language, sound.replace(old, new)))


@pytest.mark.parametrize("language", ["", "bash", "powershell"])
def test_a_block_in_another_language_fails(reader, language):
    with pytest.raises(AssertionError, match="nothing runs"):
        reader.read(Block("", language, "true"))
