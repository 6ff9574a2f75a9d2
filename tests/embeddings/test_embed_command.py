"""lodger embed and lodger rerank, and the other commands on such models."""

import re
import signal
import time

import numpy as np
import pytest

from lodger import Model
from tests.support.pooled_models import TEXTS

WORDS = ["one two", "", "Žé 模型", "{}"]


def test_embed_gives_the_librarys_bits_in_both_forms(command, folders):
    with Model(folders["bert-mean"]) as opened:
        wanted = opened.embed(WORDS)
    result = command.json("embed", folders["bert-mean"], *WORDS)
    assert result["embeddings"] == [vector.tolist() for vector in wanted.vectors]
    assert result["token_counts"] == wanted.token_counts and result["prompt_tokens"] == sum(wanted.token_counts)
    assert result["truncated"] == [] and result["timings"]["compute_ms"] > 0
    plain = command("embed", folders["bert-mean"], *WORDS)
    assert np.array_equal(np.loadtxt(plain.stdout.splitlines(), np.float32), wanted.vectors) and not plain.stderr


@pytest.mark.parametrize(("encoding", "line_end", "tail"), [("utf-8", "\n", ""), ("utf-16", "\r\n", "\r\n \r\n")])
def test_each_line_of_standard_input_is_a_text(command, folders, encoding, line_end, tail):
    piped = command("embed", folders["qwen3-mean"], stdin=(line_end.join(WORDS * 30) + tail).encode(encoding))
    assert piped.stdout == command("embed", folders["qwen3-mean"], *WORDS).stdout * 30


def test_rerank_prints_the_best_first(command, folders):
    texts = [*WORDS, "two\nlines", WORDS[0]]
    with Model(folders["bert-rerank"]) as opened:
        wanted = opened.rerank("a query", texts)
    result = command.json("rerank", folders["bert-rerank"], "a query", *texts)
    assert (result["scores"], result["order"]) == (wanted.scores, wanted.order)
    lines = command("rerank", folders["bert-rerank"], "a query", *texts).stdout.decode().splitlines()
    shown = [text.replace("\n", "\\n") for text in texts]
    assert lines == [f"{wanted.scores[index]:.4f}\t{index}\t{shown[index]}" for index in wanted.order]
    piped = command.json("rerank", folders["bert-rerank"], "a query", stdin="\n".join(WORDS).encode())
    assert piped["scores"] == wanted.scores[:4]


def test_a_long_text_is_refused_or_cut_with_a_note(command, folders):
    arguments = ["embed", folders["bert-mean"], "a", "a " * 9, "--context", 8]
    assert re.search(r"index 1 has 11 tokens, but the context holds 8\..* --truncate", command.error(*arguments))
    assert b"1 text was cut to 8 tokens, at index 1" in command(*arguments, "--truncate").stderr
    assert command.json(*arguments, "--truncate")["truncated"] == [1]


def test_options_act(command, folders):
    with Model(folders["bert-first"]) as opened:
        wanted = opened.embed("x", prompt_name="query", normalize=True).vectors[0].tolist()
    flags = ["--prompt-name", "query", "--normalize", "on"]
    assert command.json("embed", folders["bert-first"], *flags, "x")["embeddings"] == [wanted]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("embed E", "There is no text"),
        ("rerank R", "QUERY is required"),
        ("embed E a --normalize yes", "on or off"),
        ("rerank R a b --normalize on", "--normalize"),
        ("embed E a --prompt-name query", "--prompt-name cannot be used"),
        ("embed G a", "task is to generate, so it cannot embed"),
        ("embed R a", "task is to rerank, so it cannot embed"),
        ("rerank E a b", "task is to embed, so it cannot rerank"),
        ("run E hi", "Use `lodger embed`"),
        ("run R hi --raw", "Use `lodger rerank`"),
        ("bench E", "Use `lodger embed`"),
        ("perplexity E - --context 8", "Use `lodger embed`"),
    ],
)
def test_usage_errors(command, folders, model, line, cause):
    models = {"E": folders["qwen3-mean"], "R": folders["bert-rerank"], "G": model}
    assert cause in command.error(*(models.get(word, word) for word in line.split()), status=2)


def test_inspect_tells_the_task(command, folders, model):
    shown = command("inspect", folders["bert-first"]).stdout.decode()
    assert re.search(r"Task +embed\nVectors +72 dimensions, first pooling, not normalised\n", shown)
    assert 'passage (default): "Passage: "' in shown and "Sampling" not in shown
    assert [command.json("inspect", each)["task"] for each in (folders["bert-rerank"], model)] == ["rerank", "generate"]


def test_ctrl_c_prints_no_part_of_a_result(command, folders):
    with command.start("embed", folders["bert-mean"], "--device", "reference", "--json") as process:
        process.stdin.write(f"{TEXTS[-2]}\n".encode() * 3000)
        process.stdin.close()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130 and not process.stdout.read()
