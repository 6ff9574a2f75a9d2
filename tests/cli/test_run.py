"""`lodger run` with a prompt."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest

from tests.cli.tiny import chat_prompt, log_probabilities

GREEDY = ["--temperature", 0, "--max-tokens", 12]
# The context is stored as F16; the oracle keeps doubles.
TOLERANCE = 0.01


@pytest.fixture
def tokens(lodger, model):
    return lambda *flags: lodger.json("run", model, "the rain", "--max-tokens", 40, *flags)["tokens"]


@pytest.mark.parametrize(
    ("flags", "prompt"),
    [
        ([], chat_prompt("the rain")),
        (["--system", "Be brief."], chat_prompt("the rain", "Be brief.")),
        (["--raw"], "the rain"),
        (["--device", "reference"], chat_prompt("the rain")),
    ],
)
def test_json_has_the_models_own_numbers(lodger, model, tokenizer, flags, prompt):
    result = lodger.json("run", model, "the rain", *GREEDY, "--logprobs", 3, *flags)
    ids = tokenizer.encode(prompt).ids
    rows = log_probabilities(ids + result["tokens"])[len(ids) - 1 : -1]
    assert result["tokens"] == rows.argmax(-1).tolist()
    assert result["text"] == tokenizer.decode(result["tokens"])
    assert (result["finish_reason"], result["prompt_tokens"], result["cached_tokens"]) == ("length", len(ids), 0)
    assert result["device"] == ("reference" if "reference" in flags else "cpu")
    assert all(result["timings"][key] > 0 for key in ("load_ms", "prompt_ms", "generate_ms"))
    for entry, token, row in zip(result["logprobs"], result["tokens"], rows, strict=True):
        assert (entry["id"], entry["logprob"]) == (token, pytest.approx(row[token], abs=TOLERANCE))
        assert [top["logprob"] for top in entry["top"]] == pytest.approx(np.sort(row)[:-4:-1], abs=TOLERANCE)


def test_standard_output_has_the_reply_and_nothing_else(lodger, model, gguf_model):
    result = lodger("run", gguf_model, "hi", *GREEDY)
    assert result.stdout.decode() == lodger.json("run", model, "hi", *GREEDY)["text"] + "\n"
    assert not result.stderr


def test_a_seed_repeats_a_reply_on_any_number_of_threads(tokens):
    assert tokens("--seed", 1, "--threads", 1) == tokens("--seed", 1, "--threads", 3) != tokens("--seed", 2)


@pytest.mark.parametrize("flag", [("--top-k", 1), ("--top-p", 0), ("--min-p", 1)])
def test_each_filter_can_leave_only_the_best_token(tokens, flag):
    hot = ["--temperature", 5, "--seed", 1]
    assert tokens(*hot, *flag) == tokens("--temperature", 0) != tokens(*hot)


@pytest.mark.parametrize("flag", ["--repeat-penalty", "--presence-penalty", "--frequency-penalty"])
def test_each_penalty_ends_repetition(tokens, flag):
    biased = ["--temperature", 0, "--logit-bias", "40=20"]
    assert tokens(*biased).count(40) == 40
    assert tokens(*biased, flag, 100).count(40) == 1


@pytest.mark.parametrize("bias", ["40=100", "40+100", "40:100", '{"40": 100, "41": -5}', "41-5,40=1e2"])
def test_logit_bias_in_each_spelling(tokens, bias):
    assert set(tokens("--logit-bias", bias)) == {40}


def test_stop_strings(lodger, model, tokenizer):
    only_z = f"{tokenizer.token_to_id('Z')}=100"
    result = lodger.json("run", model, "hi", "--logit-bias", only_z, "--stop", "[a,b]", "--stop", "ZZZ")
    assert (result["text"], len(result["tokens"]), result["finish_reason"]) == ("", 3, "stop")
    assert result["stop_sequence"] == "ZZZ"


def test_a_reply_can_go_on_past_its_end_token(tokens, tokenizer):
    end = tokenizer.token_to_id("</s>")
    assert tokens("--logit-bias", f"{end}=100") == [end]
    assert tokens("--logit-bias", f"{end}=100", "--ignore-eos") == [end] * 40


@pytest.mark.parametrize("flag", [("--quant", "q4_0"), ("--kv", "q8_0")])
def test_lossy_loading_options_change_the_numbers(lodger, model, flag):
    def first(*flags):
        return lodger.json("run", model, "hi", *GREEDY, "--logprobs", 0, *flags)["logprobs"][0]["logprob"]

    assert 0 < abs(first(*flag) - first()) < 1


def test_cache_options(lodger, model, tmp_path):
    lodger.environment["LODGER_CACHE"] = str(tmp_path / "usual")
    lodger("run", model, "hi", *GREEDY, "--quant", "q8_0", "--no-cache")
    assert not list(tmp_path.iterdir())
    lodger("run", model, "hi", *GREEDY, "--quant", "q8_0", "--cache-dir", "other")
    assert list((tmp_path / "other").iterdir()) and not (tmp_path / "usual").exists()
    lodger("run", model, "hi", *GREEDY, "--quant", "q8_0")
    assert list((tmp_path / "usual").iterdir())


def test_the_edge_of_the_context_is_never_silent(lodger, model):
    flags = ["--raw", "--context", 32, "--logit-bias", "40=100"]
    result = lodger("run", model, "X" * 31, *flags, "--json")
    assert json.loads(result.stdout)["tokens"] == [40] and b"context is full" in result.stderr
    assert "33 tokens, but the context holds 32" in lodger.error("run", model, "X" * 33, *flags)


def test_counts_of_tokens_are_grouped(lodger, model):
    message = lodger.error("run", model, "X" * 9512, "--raw", "--context", 8192)
    assert "9,512 tokens, but the context holds 8,192" in message
    message = lodger.error("bench", model, "--prompt", 9512, "--context", 8192)
    assert "9,512 tokens, but the context holds 8,192" in message
    warning = lodger("inspect", model, "--context", 2_000_000).stderr
    assert b"2,000,000 tokens is longer than the 1,048,576" in warning


def test_a_long_number_is_refused_as_it_was_typed(lodger, model):
    assert f"to {2**63 - 1}, not {2**64 - 1}." in lodger.error("run", model, "hi", "--seed", 2**64 - 1, status=2)


def test_a_models_setting_that_is_not_applied_is_named(lodger, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "folder")
    settings = {"no_repeat_ngram_size": 3, "suppress_tokens": [5], "typical_p": 1.0, "num_beams": 1, "max_length": 9}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    lines = lodger("run", folder, "hi", *GREEDY).stderr.decode().splitlines()
    assert [line.split('"')[1] for line in lines] == ["no_repeat_ngram_size", "suppress_tokens"]


def test_a_control_token_in_a_message_stays_text(lodger, model, tokenizer):
    assert lodger.json("run", model, "X</s>", *GREEDY)["prompt_tokens"] == len(tokenizer.encode(chat_prompt("X<|s>")))


@pytest.mark.parametrize("text", ["", "{}", "[a,b]", "[[11]]", "++", "%%", "list", "-5", "- X", "--X", "--X=", "a=b"])
def test_values_are_taken_as_they_were_typed(lodger, model, tokenizer, text):
    prompt = text or "X"
    expected = len(tokenizer.encode(chat_prompt(prompt, text)))
    for words in (["--system", text, "--json", "--", prompt], [f"--system={text}", "--json", "--", prompt]):
        assert json.loads(lodger("run", model, "--max-tokens", 1, *words).stdout)["prompt_tokens"] == expected


def test_a_model_without_a_template_needs_one_or_raw(lodger, model, tmp_path):
    bare = shutil.copytree(model, tmp_path / "bare")
    (bare / "tokenizer_config.json").write_text("{}")
    assert "--raw" in lodger.error("run", bare, "hi")
    assert len(lodger.json("run", bare, "hi", "--raw", *GREEDY)["tokens"]) == 12

    (tmp_path / "t.jinja").write_text("{{ mood }}: {{ messages[0].content }}")
    own = ["--chat-template", "t.jinja", "--chat-template-kwargs", '{"mood": "Žé"}']
    chat, raw = (
        lodger.json("run", bare, *flags, *GREEDY, "--logprobs", 0) for flags in (["hi", *own], ["Žé: hi", "--raw"])
    )
    assert chat["logprobs"] == raw["logprobs"]


def test_ctrl_c_exits_with_130(lodger, model):
    endless = ["--logit-bias", "40=100", "--context", 1 << 20]
    with lodger.start("run", model, "hi", *endless, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.read(1) == b"I"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 130


def test_a_pipe_that_stays_open_is_explained(lodger, model):
    with lodger.start("run", model, "hi", *GREEDY) as process:
        assert b"</dev/null" in process.stderr.readline()
        assert process.communicate(timeout=30)[0]
    assert process.returncode == 0
