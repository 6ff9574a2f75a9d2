"""The benchmark's bookkeeping: a wrong ratio or a lost row would be published."""

import argparse
import math
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import report, results
from bench.__main__ import choose_rows
from bench.engines import Embeddings, read_embedding_log
from bench.results import Comparison, RowResult
from bench.rows import least_cosine
from bench.shapes import SHAPES, tensor_kind
from bench.texts import sentences_and_passages
from bench.workspace import BenchError

ROOT = Path(__file__).resolve().parents[2]


def row(table, ours, theirs, target, measure="prompt"):
    comparison = Comparison(table, "A & B", measure, ours, theirs, "peer", target)
    return RowResult("2026-01-02", "a machine", "lodger 1", "2", [comparison])


@pytest.mark.parametrize(
    ("table", "target", "missed"),
    [
        ("speed", 2.0, False),
        ("speed", 2.1, True),
        ("gpu", 2.1, True),
        ("start", 2.0, False),
        ("start", 1.9, True),
        ("start", None, False),
        ("python", 2.1, True),
        ("speculation", 2.1, True),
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


def test_the_report_says_where_each_row_was_measured():
    here = row("speed", [2], [1], 1)
    there = replace(here, machine="another")
    lines = report.conditions({"a/1": here, "a/2": here, "b/1": here, "b/2": there, "c": there}).splitlines()
    cells = [[cell.strip() for cell in line.split("|")] for line in lines[2:]]
    assert [(line[1], line[3]) for line in cells] == [("a, b/1", "a machine"), ("b/2, c", "another")]


def test_rows_are_chosen_by_group_or_name_and_a_misspelling_is_refused():
    assert choose_rows("kl, start Q5_K") == ["formats/q5_k", "start/360m", "start/1b", "start/8b", "kl"]
    assert choose_rows("experts,embeddings") == ["families/experts", "embeddings/minilm-f16", "embeddings/minilm-q8_0"]
    assert choose_rows("families/Qwen3.5-0.8B f16") == ["families/qwen3.5-0.8b", "formats/f16"]
    with pytest.raises(argparse.ArgumentTypeError, match="no row strat"):
        choose_rows("strat")


@pytest.mark.parametrize("measure", ["prompt", "generation", "embedding"])
def test_the_report_fills_the_page_and_draws_the_chart(tmp_path, measure):
    data, page, chart = tmp_path / "results.json", tmp_path / "page.md", tmp_path / "chart.svg"
    results.merge(data, "first", row("speed", [300], [200], 2, measure), ["first"])
    page.write_text("before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n")
    subprocess.run([sys.executable, "-m", "bench.report", data, "--page", page, "--chart", chart], cwd=ROOT, check=True)
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| 1.50x | 2x, **missed** |" in text
    assert {"A & B", "1.50x", measure} <= set(ElementTree.parse(chart).getroot().itertext())


@pytest.mark.parametrize("option", ["--page", "--chart"])
def test_the_report_refuses_to_publish_a_software_drivers_figure(tmp_path, option):
    data, page = tmp_path / "results.json", tmp_path / "page.md"
    results.merge(data, "gpu/first", row(results.SOFTWARE, [300], [200], None), ["gpu/first"])
    page.write_text(before := "<!-- results -->\n<!-- /results -->\n")
    command = [sys.executable, "-m", "bench.report", data]
    done = subprocess.run([*command, option, page], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "gpu/first is from a software driver" in done.stderr
    assert page.read_text() == before
    assert "NOT A GPU" in subprocess.check_output(command, cwd=ROOT, text=True)


def tensors_of(shape):
    yield from ((name, 0, sizes) for name, sizes in shape.ends().items())
    yield from ((name, layer, sizes) for layer in range(shape.layers) for name, sizes in shape.layer(layer).items())


@pytest.mark.parametrize(
    ("model", "published"), [("Qwen3-0.6B", 596_049_920), ("Qwen3.5-0.8B", 752_393_024), ("Gemma-3-270M", 268_098_176)]
)
def test_a_random_model_has_as_many_parameters_as_the_real_one(model, published):
    assert sum(math.prod(sizes) for _, _, sizes in tensors_of(SHAPES[model])) == published


# The matrices' types according to `llama-quantize --dry-run --allow-requantize FILE Q4_K_M`.
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("Qwen3-0.6B", {"Q4_K": 168, "Q6_K": 29}),
        ("Qwen3.5-0.8B", {"Q4_K": 162, "Q6_K": 25, "F32": 18}),
        ("Gemma-3-270M", {"Q5_0": 81, "Q8_0": 10, "Q4_K": 27, "Q6_K": 9}),
        ("experts", {"Q4_K": 25, "Q6_K": 5, "F32": 4}),
    ],
)
def test_a_random_model_mixes_types_as_llama_quantize_does(model, expected):
    shape = SHAPES[model]
    matrices = [(name, layer, sizes[-1]) for name, layer, sizes in tensors_of(shape) if len(sizes) > 1]
    assert Counter(tensor_kind(shape, "Q4_K_M", *matrix) for matrix in matrices) == expected


def test_the_texts_to_embed_are_fixed_distinct_and_of_mixed_lengths():
    texts = sentences_and_passages(64, 24)
    assert texts == sentences_and_passages(64, 24) and len(set(texts)) == 88
    assert sum(len(text) > 260 for text in texts) == 24 and max(map(len, texts)) <= 800
    assert not any("\n" in text for text in texts)


def test_the_peer_is_timed_from_its_first_batch_to_its_summary():
    log = """0.00.180.193 I cmn  common_init_: warming up the model with an empty run
0.59.195.477 I batch_decode: n_tokens = 376, n_seq = 4
1.00.830.357 I batch_decode: n_tokens = 444, n_seq = 4
1.02.333.728 I llama_perf_context_print:        load time =     165.49 ms
1.02.333.731 I llama_perf_context_print: prompt eval time =     814.66 ms /   820 tokens"""
    assert read_embedding_log(log) == (820, pytest.approx(3.138251, abs=1e-7))
    with pytest.raises(BenchError, match="nothing like"):
        read_embedding_log(log.replace("batch_decode", "renamed"))


@pytest.mark.parametrize(
    ("theirs", "complaint"),
    [
        (Embeddings([[1, 0], [0.1, 1]], 9), "text 1 have a cosine of only 0.99504"),
        (Embeddings([[1, 0], [math.nan, 1]], 9), "text 1"),
        (Embeddings([[1, 0], [0, 1]], 8), "llama.cpp 2 vectors from 8 tokens"),
        (Embeddings([[1, 0]], 9), "llama.cpp 1 vectors"),
    ],
)
def test_embedding_speeds_are_compared_only_if_the_engines_agree(theirs, complaint):
    ours = Embeddings([[1, 0], [0, 1]], 9)
    assert least_cosine(ours, Embeddings([[3, 0], [0.02, 2]], 9)) == pytest.approx(0.99995, abs=1e-6)
    with pytest.raises(BenchError, match=complaint):
        least_cosine(ours, theirs)
