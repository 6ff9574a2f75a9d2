"""The benchmark's bookkeeping: a wrong ratio or a lost row would be published."""

import argparse
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import results
from bench.__main__ import choose_rows
from bench.results import Comparison, RowResult

ROOT = Path(__file__).resolve().parents[2]


def row(table, ours, theirs, target):
    comparison = Comparison(table, "A & B", "prompt", ours, theirs, "peer", target)
    return RowResult("2026-01-02", "a machine", "lodger 1", "2", [comparison])


@pytest.mark.parametrize(
    ("table", "target", "missed"),
    [
        ("speed", 2.0, False),
        ("speed", 2.1, True),
        ("start", 2.0, False),
        ("start", 1.9, True),
        ("start", None, False),
        ("python", 2.1, True),
        ("import", 2.1, False),
    ],
)
def test_the_ratio_is_of_medians_and_its_target_has_a_direction(table, target, missed):
    (comparison,) = row(table, [20, 900, 1], [10, 9, 50], target).comparisons
    assert (comparison.ratio, comparison.missed) == (2, missed)


def test_a_new_run_replaces_only_its_own_rows(tmp_path):
    old, new, other = (row("speed", [ours], [1], 1) for ours in (1, 2, 3))
    for name, result in [("second", other), ("first", old), ("first", new)]:
        results.merge(tmp_path / "results.json", name, result, ["first", "second"])
    assert list(results.load(tmp_path / "results.json").items()) == [("first", new), ("second", other)]


def test_rows_are_chosen_by_group_or_name_and_a_misspelling_is_refused():
    assert choose_rows("kl, start Q5_K") == ["formats/q5_k", "start/360m", "start/1b", "start/8b", "kl"]
    with pytest.raises(argparse.ArgumentTypeError, match="no row strat"):
        choose_rows("strat")


def test_the_report_fills_the_page_and_draws_the_chart(tmp_path):
    data, page, chart = tmp_path / "results.json", tmp_path / "page.md", tmp_path / "chart.svg"
    results.merge(data, "first", row("speed", [300], [200], 2), ["first"])
    page.write_text("before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n")
    subprocess.run([sys.executable, "-m", "bench.report", data, "--page", page, "--chart", chart], cwd=ROOT, check=True)
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| 1.50x | 2x, **missed** |" in text
    assert {"A & B", "1.50x"} <= set(ElementTree.parse(chart).getroot().itertext())
