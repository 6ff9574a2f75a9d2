"""Small random models, of awkward shapes and with every option, against Transformers."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.gguf_export import export_gguf
from tests.support.native import open_model
from tests.support.random_models import MODELS, POSITIONS

EXPECTED = Path(__file__).parent.parent / "fixtures" / "accuracy" / "random_models.npz"
# Room for a KV cache of 16-bit floats. The fixtures' generator shows that ignoring a feature costs ten times this.
TOLERANCE = 0.01
# GGUF's llama architecture has no standard way to say these.
FOLDER_ONLY = {"mistral-window", "rope-yarn-tuned"}


def by_name(case):
    return case.name


def assert_matches_transformers(library, path, case, device):
    with open_model(library, path, device=device) as model:
        logits = model.logits(case.prompt())[POSITIONS].astype(np.float64)
    with np.load(EXPECTED) as expected:
        actual = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        np.testing.assert_allclose(actual, expected[case.name], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("case", MODELS, ids=by_name)
def test_folder_gives_the_log_probabilities_of_transformers(lodger_lib, tmp_path, case, device):
    assert_matches_transformers(lodger_lib, case.write(tmp_path), case, device)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("case", [case for case in MODELS if case.name not in FOLDER_ONLY], ids=by_name)
def test_gguf_gives_the_log_probabilities_of_transformers(lodger_lib, tmp_path, case, device):
    path = export_gguf(case.write(tmp_path / "folder"), tmp_path / "model.gguf", case.dtype, "gpt-2")
    assert_matches_transformers(lodger_lib, path, case, device)


@pytest.mark.parametrize("case", MODELS, ids=by_name)
def test_logits_do_not_depend_on_the_tokens_that_follow(lodger_lib, tmp_path, case):
    prompt = case.prompt()
    with open_model(lodger_lib, case.write(tmp_path), device="cpu") as model:
        together = model.logits(prompt)
        for position in POSITIONS:
            assert model.logits(prompt[: position + 1], position).tobytes() == together[position].tobytes(), position
