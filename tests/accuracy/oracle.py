"""What Transformers made of each family's random models, and Lodger's side of the comparison."""

import json
from pathlib import Path

import numpy as np

from tests.support.native import open_model

FIXTURES = Path(__file__).parent.parent / "fixtures" / "accuracy"
TOLERANCE = 0.02


def expected(case):
    with np.load(FIXTURES / "families.npz") as fixture:
        return fixture[case.name]


def resaved(fixture):
    """Configs by name, as today's Transformers saves them."""
    return dict(map(json.loads, (FIXTURES / f"{fixture}_resaved.jsonl").read_text().splitlines()))


def logits(library, path, case, tokens=None, **options):
    """A row for each token of the case's prompt, or of so many of its first."""
    with open_model(library, path, **{"device": "cpu", "threads": 1, "no_cache": True} | options) as model:
        rows = model.logits(case.prompt()[:tokens])
    assert np.isfinite(rows).all() and rows.std() > 0.5
    return rows


def normalised(rows):
    rows = rows.astype(np.float64)
    return rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)


def assert_matches_transformers(library, path, case, **options):
    actual = normalised(logits(library, path, case, **options)[case.positions()])
    np.testing.assert_allclose(actual, expected(case), rtol=0, atol=TOLERANCE)


def assert_same_bits(first, second):
    np.testing.assert_array_equal(first.view(np.uint32), second.view(np.uint32))
