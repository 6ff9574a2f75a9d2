"""Vectors and scores against sentence-transformers, and against themselves in other company."""

import json
import random
import subprocess

import numpy as np
import pytest

from bench import workspace
from lodger import BadModelError, Model
from tests.support.pooled_models import POOLED, QUERIES, TEXTS

LEAST_COSINE = 0.9999
SCORE_TOLERANCE = 0.01
# Of the largest number in the vector. A cosine would not show a wrong length.
VALUE_TOLERANCE = 0.002


def check_vectors(model, name, expected, prompt_name=None):
    result = model.embed(TEXTS, truncate=True, prompt_name=prompt_name)
    assert result.token_counts == expected[f"{name}.tokens"].tolist()
    ours, theirs = np.asarray(result.vectors, np.float64), expected[name].astype(np.float64)
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() >= LEAST_COSINE
    assert (np.abs(ours - theirs).max(1) / np.abs(theirs).max(1)).max() <= VALUE_TOLERANCE


def check_scores(model, name, expected, tolerance):
    for query, scores, tokens in zip(QUERIES, expected[name], expected[f"{name}.tokens"], strict=True):
        result = model.rerank(query, TEXTS, truncate=True)
        assert result.token_counts == tokens.tolist()
        assert result.scores == pytest.approx(scores, abs=tolerance)
        assert result.order == np.argsort(-np.array(result.scores), kind="stable").tolist()


def results(model, texts):
    if model.describe()["task"] == "rerank":
        return model.rerank(QUERIES[0], texts, truncate=True).scores
    return model.embed(texts, truncate=True).vectors


def test_minilm(minilm, expected):
    with Model(minilm) as model:
        check_vectors(model, "minilm", expected)


def test_ms_marco(ms_marco, expected):
    with Model(ms_marco) as model:
        check_scores(model, "ms-marco", expected, SCORE_TOLERANCE)


@pytest.mark.slow
def test_the_files_of_llama_cpps_converter(minilm, ms_marco, expected, tmp_path, pytestconfig):
    work = workspace.Workspace(workspace.default_folder())
    jobs = [
        [str(source), "--outfile", str(tmp_path / name)] for name, source in (("a.gguf", minilm), ("b.gguf", ms_marco))
    ]
    script = pytestconfig.rootpath / "tools" / "fixtures" / "convert.py"
    subprocess.run([work.python(), script, work.peer_source(), json.dumps(jobs)], check=True)
    with Model(tmp_path / "a.gguf", context=256) as model:
        check_vectors(model, "minilm", expected)
    # The converter drops the layer between the encoder and the classifier, so no program can get the model's scores.
    with pytest.raises(BadModelError, match=r"cls\.weight"):
        Model(tmp_path / "b.gguf")


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", POOLED)
def test_random_models(folders, expected, name, device):
    with Model(folders[name], device=device) as model:
        if POOLED[name].reranks:
            check_scores(model, name, expected, 0.002)
        else:
            check_vectors(model, name, expected, POOLED[name].prompt_name)


@pytest.mark.parametrize("name", POOLED)
def test_a_saved_gguf_loses_nothing(folders, tmp_path, name):
    keys = ("task", "context", "dimensions", "pooling", "normalize", "prompts", "default_prompt_name")
    with Model(folders[name]) as source:
        source.save(tmp_path / "saved.gguf")
        with Model(tmp_path / "saved.gguf") as saved:
            assert [saved.describe().get(key) for key in keys] == [source.describe().get(key) for key in keys]
            assert results(saved, TEXTS) == results(source, TEXTS)


@pytest.mark.parametrize("quant", [None, "q8_0"])
@pytest.mark.parametrize("name", ["bert-mean", "bert-first", "bert-rerank", "qwen3-last", "qwen3-mean"])
def test_the_same_bits_alone_in_any_batch_and_with_any_threads(folders, name, quant):
    generator = random.Random(7)
    texts = [TEXTS[-1][generator.randrange(50) :][: int(2 ** generator.uniform(0, 10))] for _ in range(40)]
    with Model(folders[name], threads=1, quant=quant) as model:
        alone = {text: results(model, [text])[0] for text in texts}
    for threads in (1, 3):
        generator.shuffle(texts)
        with Model(folders[name], threads=threads, quant=quant) as model:
            assert results(model, texts) == [alone[text] for text in texts]
