"""What a request may hold, what is refused, and stopping one. These go through the Python package."""

import asyncio
import pickle
import random
import signal
import threading
import time

import numpy as np
import pytest
from tokenizers import Tokenizer

import lodger as package
from lodger import Model
from tests.python.support import falls_idle
from tests.support.pooled_models import TEXTS

# Minutes of work for the reference device.
LONG_JOB = [TEXTS[-2]] * 5000


@pytest.fixture
def bert(folders):
    with Model(folders["bert-mean"], context=20) as opened:
        yield opened


@pytest.fixture
def slow(folders):
    with Model(folders["bert-mean"], device="reference") as opened:
        yield opened


def test_one_text_none_and_any_iterable(bert):
    both = bert.embed(["one", "two"])
    assert np.asarray(both.vectors).shape == (2, 72) and np.asarray(both.vectors).dtype == np.float32
    assert bert.embed("two").vectors == both.vectors[1:]
    assert bert.embed(text for text in ("one", "two")).vectors == both.vectors
    assert bert.embed(np.array(["one", "two"])).vectors == both.vectors
    assert bert.embed([]).vectors == []
    assert pickle.loads(pickle.dumps(both)) == both


def test_the_edge_of_the_context(bert):
    texts = ["a " * 17, "a " * 18, "a " * 19]
    assert bert.embed(texts[:2]).token_counts == [19, 20]
    with pytest.raises(package.ContextFullError, match=r"index 2 has 21 tokens, but the context holds 20\b.*truncate"):
        bert.embed(texts)
    cut = bert.embed(texts, truncate=True)
    assert (cut.token_counts, cut.truncated) == ([19, 20, 20], [2])
    assert cut.vectors[2] == cut.vectors[1] != cut.vectors[0]


def test_a_context_that_holds_only_the_frame(folders):
    with Model(folders["bert-mean"], context=2) as tiny, pytest.raises(package.ContextFullError, match="no room"):
        tiny.embed("a", truncate=True)


def test_the_context_may_pass_the_models_own_limit_but_not_its_positions(folders):
    with Model(folders["bert-mean"], context=300) as longer:
        assert longer.embed("a " * 298).token_counts == [300]
    with pytest.raises(package.UnsupportedError, match="at most 300"):
        Model(folders["bert-mean"], context=301)


@pytest.mark.parametrize("context", [12, 13])
def test_pairs_are_cut_as_by_tokenizers(folders, context):
    tokenizer = Tokenizer.from_file(str(folders["bert-rerank"] / "tokenizer.json"))
    tokenizer.enable_truncation(context)
    letters = "abcdefghijkl"
    texts = [" ".join(letters[::-1][:count]) for count in range(12)]
    with Model(folders["bert-rerank"], context=context) as reranker:
        for query in (" ".join(letters[:count]) for count in range(12)):
            ranking = reranker.rerank(query, texts, truncate=True)
            for index, text in enumerate(texts):
                kept = " ".join(tokenizer.encode(query, text).tokens[1:]).split("[SEP]")
                assert reranker.rerank(kept[0], [kept[1]]).scores == [ranking.scores[index]], (query, text)
                assert (index in ranking.truncated) == (len(f"{query} {text}".split()) + 3 > context)
        with pytest.raises(package.ContextFullError, match="index 1 has 15 tokens with the query"):
            reranker.rerank("a", ["b", texts[11]])


@pytest.mark.parametrize("name", ["bert-mean", "qwen3-last"])
def test_token_ids_get_their_frame_exactly_once(folders, name):
    tokenizer = Tokenizer.from_file(str(folders[name] / "tokenizer.json"))
    framed, bare = (tokenizer.encode(TEXTS[0], add_special_tokens=add).ids for add in (True, False))
    with Model(folders[name]) as opened:
        result = opened.embed([TEXTS[0], framed, np.array(bare), opened.tokenize(TEXTS[0], add_bos=True)])
    assert result.vectors == result.vectors[:1] * 4 and result.token_counts == [len(framed)] * 4


@pytest.mark.parametrize(("name", "spelling"), [("bert-mean", "[SEP]"), ("qwen3-last", "<s>")])
def test_a_control_tokens_spelling_stays_text(folders, name, spelling):
    with Model(folders[name]) as opened:
        ids = opened.tokenize(f"a{spelling}b")
        assert ids != opened.tokenize(f"a{spelling}b", special=True)
        assert opened.embed(f"a{spelling}b").vectors == opened.embed([ids]).vectors


def test_prompts(folders, bert):
    with Model(folders["bert-first"]) as prompted:
        assert prompted.describe()["prompts"] == {"passage": "Passage: ", "query": "Query: "}
        plain = prompted.embed(["Passage: x", "Query: x"], prompt_name="").vectors
        assert plain == prompted.embed("x").vectors + prompted.embed("x", prompt_name="query").vectors
        with pytest.raises(package.InvalidValueError, match='one of "passage", "query", not "doc"'):
            prompted.embed("x", prompt_name="doc")
        with pytest.raises(package.InvalidValueError, match="with token ids"):
            prompted.embed([[7]], prompt_name="query")
    with pytest.raises(package.InvalidValueError, match="name no prompts"):
        bert.embed("x", prompt_name="query")


def test_normalize_overrides_the_model(bert, folders):
    long, unit = (np.array(bert.embed("x", normalize=choice).vectors[0]) for choice in (False, None))
    assert np.linalg.norm(long) > 2 and long / np.linalg.norm(long) == pytest.approx(unit, abs=1e-6)
    with Model(folders["bert-bare"]) as bare:
        assert np.linalg.norm(bare.embed("x", normalize=True).vectors[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.embed(None), "InvalidTypeError", "texts must be"),
        (lambda m: m.embed(b"text"), "InvalidTypeError", "Decode it first"),
        (lambda m: m.embed({"a", "b"}), "InvalidTypeError", "not set"),
        (lambda m: m.embed(["a", None]), "InvalidTypeError", r"texts\[1\]"),
        (lambda m: m.embed([7, 8]), "InvalidTypeError", r"texts\[0\]"),
        (lambda m: m.embed(["a", "\ud800"]), "InvalidValueError", r"\[1\] has a lone surrogate"),
        (lambda m: m.embed([[7], [301]]), "InvalidValueError", "index 1 cannot have the token id 301"),
        (lambda m: m.embed("a", truncat=True), "InvalidTypeError", "Did you mean truncate"),
        (lambda m: m.rerank("a", ["b"], normalize=True), "InvalidTypeError", "normalize"),
        (lambda m: m.rerank("a", ["b", 1]), "InvalidTypeError", r"documents\[1\]"),
        (lambda m: m.rerank("a", ["b"]), "InvalidValueError", "task is to embed, so it cannot rerank"),
        (lambda m: m.chat("a"), "InvalidValueError", "task is to embed, so it cannot generate"),
        (lambda m: m.complete("a"), "InvalidValueError", "cannot generate"),
        (lambda m: m.logits([7]), "InvalidValueError", "cannot give logits"),
    ],
)
def test_bad_calls(bert, call, error, words):
    with pytest.raises(getattr(package, error), match=words):
        call(bert)
    assert bert.embed("a").token_counts == [3]


def test_many_texts_from_several_threads_keep_their_order(bert):
    words = ["a", "b c d", "e " * 18, "f"]
    alone = [bert.embed(word).vectors[0] for word in words]
    picks = [random.Random(seed).choices(range(4), k=1500) for seed in range(3)]
    found = [None] * 3

    def run(index):
        found[index] = bert.embed(words[pick] for pick in picks[index]).vectors

    threads = [threading.Thread(target=run, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [[alone[pick] for pick in row] for row in picks]


def test_ctrl_c_stops_the_work_and_leaves_the_model_usable(slow):
    before = slow.embed("a").vectors
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        slow.embed(LONG_JOB)
    assert falls_idle() and slow.embed("a").vectors == before


def test_asyncio_overtakes_and_cancels_a_long_call(slow, folders):
    async def main():
        long = asyncio.create_task(slow.aembed(LONG_JOB))
        await asyncio.sleep(0.3)
        assert (await slow.aembed("a")).vectors == slow.embed("a").vectors and not long.done()
        long.cancel()
        with Model(folders["bert-rerank"]) as reranker:
            assert (await reranker.arerank("a", ["b", "c"])).scores == reranker.rerank("a", ["b", "c"]).scores

    start = time.monotonic()
    asyncio.run(main())
    assert time.monotonic() - start < 20 and falls_idle()


def test_close_ends_a_call(slow):
    threading.Timer(0.3, slow.close).start()
    with pytest.raises(package.ClosedError):
        slow.embed(LONG_JOB)
