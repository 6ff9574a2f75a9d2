import re

from tests.conftest import ROOT

TEST = re.compile(r"^TEST(?:_F|_P)?\((\w+),\s*(\w+)\)|^(?:async )?def (test_\w+)|fun `([^`]+)`", re.M)


def rows_of(page):
    return [line.split("|")[1:-1] for line in page.read_text().splitlines() if line.startswith("| ")][1:]


def test_each_fault_names_tests_that_exist():
    sources = [*(ROOT / "tests").glob("**/*_test.cpp"), *(ROOT / "tests").glob("**/test_*.py")]
    sources += (ROOT / "bindings" / "kotlin").glob("*/src/test/**/*.kt")
    known = {".".join(filter(None, parts)) for path in sources for parts in TEST.findall(path.read_text())}
    named = [re.findall("`([^`]+)`", row[-1]) for row in rows_of(ROOT / "tests" / "faults.md")]
    assert named and all(named)
    assert [name for names in named for name in names if name not in known] == []


def test_no_known_fault_is_left_out(shared_data):
    assert len(rows_of(ROOT / "tests" / "faults.md")) == len(rows_of(shared_data.parent / "faults.md"))
