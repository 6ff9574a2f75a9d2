"""Which adapter a request gets, and that requests with different ones never see each other's state."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import lodger
from tests.accuracy.oracle import assert_same_bits
from tests.adapters.conftest import logits, opened
from tests.support.adapters import TOKENS, write_adapter_for

CHOICES = [{"lora": False}, {"lora": "a"}, {"lora": "b"}, {"lora": "a", "lora_scale": 0.5}]


def reply(model, **options):
    return model.complete(TOKENS, max_tokens=12, temperature=0, ignore_eos=True, logprobs=3, **options)


@pytest.fixture(scope="module")
def pair(llama, tmp_path_factory):
    root = tmp_path_factory.mktemp("pair")
    return [write_adapter_for(llama.base, root / name, name) for name in "ab"]


@pytest.mark.parametrize("name", ["llama", "gemma3", "qwen3.5"])
def test_requests_with_different_adapters_or_scales_share_no_state(written, tmp_path, name):
    base = written(name).base
    first, second = (write_adapter_for(base, tmp_path / each, each) for each in "ab")
    alone = []
    for lora in (None, first, second, {"path": first, "scale": 0.5}):
        with opened(base, lora=lora) as model:
            alone.append(reply(model).logprobs)
    assert len({str(each) for each in alone}) == len(CHOICES)

    with opened(base, lora=[first, second]) as model:
        for again in (False, True):
            for choice, wanted in zip(CHOICES, alone, strict=True):
                result = reply(model, **choice)
                assert result.logprobs == wanted, choice
                assert (result.cached_tokens > 0) == again, choice
    with opened(base, lora=[first, second], threads=2) as model, ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda choice: reply(model, **choice).logprobs, CHOICES * 3)) == alone * 3


def test_a_scale_of_zero_is_the_base_and_a_request_replaces_the_scale(llama, pair):
    assert_same_bits(logits(llama.base, lora={"path": pair[0], "scale": 0}), logits(llama.base))
    with opened(llama.base, lora={"path": pair[0], "scale": 0.5, "name": "half"}) as model:
        half, base = reply(model), reply(model, lora=False)
        assert reply(model, lora="half", lora_scale=0.5).logprobs == half.logprobs != base.logprobs
        zero = reply(model, lora_scale=0)
        assert zero.logprobs == base.logprobs and zero.cached_tokens > 0


def test_an_adapter_that_is_added_applies_only_to_requests_that_name_it(llama, pair):
    with opened(llama.base, lora=pair[1]) as model:
        wanted = reply(model).logprobs
    with opened(llama.base) as model, ThreadPoolExecutor(2) as pool:
        base = reply(model).logprobs
        meanwhile = pool.map(lambda _: reply(model).logprobs, range(6))
        described = model.add_lora(pair[1])
        assert list(meanwhile) == [base] * 6
        # Three layers of rank 4, on matrices whose rows and columns come to 928.
        sizes = {"rank": 4, "matrices": 21, "bytes": 3 * 4 * 928 * 4}
        assert described == {"name": "b", "path": str(pair[1]), "scale": 1, **sizes, "warnings": []}
        assert reply(model, lora="b").logprobs == wanted
        assert reply(model).logprobs == base

        with pytest.raises(lodger.InvalidValueError, match='Two adapters have the name "b"'):
            model.add_lora(pair[0], name="b")
        with pytest.raises(lodger.BadModelError, match="is a model, not a LoRA adapter"):
            model.add_lora(llama.base)
        assert model.describe()["lora"] == [described]
        model.trim()
        assert reply(model, lora="b").logprobs == wanted


@pytest.mark.parametrize(
    ("count", "choice", "message"),
    [
        (2, {}, 'several adapters.*"a", "b"'),
        (2, {"lora": "c"}, 'no adapter named "c"; it has "a", "b"'),
        (0, {"lora": "a"}, "it has none"),
        (0, {"lora_scale": 2}, "no adapter to scale"),
        (1, {"lora": False, "lora_scale": 2}, "no adapter to scale"),
        (1, {"lora": True}, "must be a string"),
        (1, {"lora_scale": 101}, "from -100.* to 100"),
    ],
)
def test_a_request_that_is_unclear_about_its_adapter_is_refused(llama, pair, count, choice, message):
    with opened(llama.base, lora=pair[:count]) as model, pytest.raises(lodger.LodgerError, match=message):
        reply(model, **choice)


def test_a_request_cannot_name_a_path(llama, pair):
    with opened(llama.base, lora=pair[0]) as model:
        for path in pair:
            with pytest.raises(lodger.InvalidValueError, match="never a path"):
                reply(model, lora=str(path))


def test_calls_that_cannot_choose_refuse_several_and_saving_refuses_any(llama, pair, tmp_path):
    with pytest.raises(lodger.InvalidValueError, match="several adapters"):
        logits(llama.base, lora=pair)
    with opened(llama.base, lora=pair[0]) as model, pytest.raises(lodger.UnsupportedError, match='"lora"'):
        model.save(tmp_path / "merged.gguf")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"), [({"name": ""}, '"name"'), ({"scale": -101}, '"scale"'), ({"alpha": 2}, '"alpha"')]
)
def test_a_bad_entry_of_the_option_is_refused(llama, pair, change, message):
    with pytest.raises(lodger.LodgerError, match=message):
        opened(llama.base, lora={"path": pair[0], **change})


def test_the_command_measures_the_adapted_model(lodger_bin, llama, pair, tmp_path):
    def run(*arguments):
        command = [lodger_bin, arguments[0], llama.base, *arguments[1:], "--json", "--no-cache", "--threads", "1"]
        return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=60))

    (text := tmp_path / "text.txt").write_text("The quick brown fox jumps over the lazy dog. " * 4)
    plain, adapted, unscaled = (
        run("perplexity", text, "--context", "32", "--against", llama.base, *options)
        for options in ([], ["--lora", pair[0]], ["--lora", pair[0], "--lora-scale", "0"])
    )
    assert adapted["kl"] > 0.1 and unscaled["perplexity"] == plain["perplexity"] != adapted["perplexity"]
    assert run("bench", "--prompt", "9", "--generate", "2", "--lora", pair[0])["generate_tokens_per_second"] > 0


def test_adapters_count_towards_the_memory_that_a_model_needs(llama, pair):
    with opened(llama.base, context=64) as model:
        alone = model.describe()["memory"]["total_bytes"]
    with opened(llama.base, context=64, lora=pair, available_memory=alone, weights=False) as model:
        description = model.describe()
        memory = description["memory"]
        assert memory["total_bytes"] - alone == memory["lora_bytes"] == sum(a["bytes"] for a in description["lora"]) > 0
        assert memory["verdict"] == "too_large"
    with pytest.raises(lodger.OutOfMemoryError, match="needs at least"):
        opened(llama.base, context=64, lora=pair, available_memory=alone)
