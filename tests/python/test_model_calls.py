"""What a model answers, against the command, `tokenizers` and NumPy."""

import dataclasses
import gc
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import lodger
from tests.cli.tiny import chat_prompt, log_probabilities
from tests.python.support import GREEDY

TEXT = "Žé 模型 🙂 </s> a\0b"


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"temperature": 0, "system": "Be brief.", "logprobs": 2}, "--temperature=0,--system=Be brief.,--logprobs=2"),
        ({"top_k": 9, "top_p": 0.8, "min_p": 0.01, "logprobs": True}, "--top-k=9,--top-p=.8,--min-p=.01,--logprobs=0"),
        ({"repeat_penalty": 3, "raw": True}, "--repeat-penalty=3,--raw"),
        ({"presence_penalty": -4, "frequency_penalty": 1}, "--presence-penalty=-4,--frequency-penalty=1"),
        ({"logit_bias": {70: 4}, "stop": ["gg", "e"]}, "--logit-bias=70=4,--stop=gg,--stop=e"),
    ],
)
def test_keywords_give_what_the_flags_give(command, model, keywords, flags):
    loading = ["--quant", "q8_0", "--kv", "q8_0", "--context", 70, "--max-tokens", 60, "--seed", 7]
    expected = command.json("run", model, "Žé 🙂", *loading, *flags.split(","))
    with lodger.Model(model, quant="q8_0", kv="q8_0", context=70) as opened:
        reply = dataclasses.asdict(opened.chat("Žé 🙂", max_tokens=60, seed=7, **keywords))
    assert reply.pop("timings").keys() == expected.pop("timings").keys()
    assert reply == expected


def test_a_completion_picks_the_tokens_that_numpy_does(tiny, tokenizer):
    ids = tokenizer.encode("Once upon a time").ids
    reply = tiny.complete(ids, **GREEDY)
    assert reply.tokens == log_probabilities(ids + reply.tokens)[len(ids) - 1 : -1].argmax(-1).tolist()
    assert (reply.finish_reason, reply.prompt_tokens, str(reply)) == ("length", len(ids), reply.text)
    for prompt in ("Once upon a time", tuple(ids), np.array(ids), iter(ids)):
        assert tiny.complete(prompt, **GREEDY).tokens == reply.tokens
    assert tiny.stream(ids, raw=True, **GREEDY).reply().tokens == reply.tokens


def test_the_pieces_add_up_to_the_reply(tiny):
    options = GREEDY | {"max_tokens": 1500, "logprobs": 1}
    whole = tiny.chat([{"role": "user", "content": TEXT}], **options)
    stream = tiny.stream(TEXT, **options)
    pieces = [next(stream), *stream]
    assert "".join(piece.text for piece in pieces) == stream.reply().text == whole.text
    assert [entry for piece in pieces for entry in piece.logprobs] == whole.logprobs
    assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["length"]
    assert list(stream) == []


def test_tokens_are_those_of_tokenizers(tiny, tokenizer):
    ids = tiny.tokenize(TEXT, special=True)
    assert ids == tokenizer.encode(TEXT).ids
    assert tiny.detokenize(ids, special=True) == TEXT
    assert tiny.detokenize(ids) == TEXT.replace("</s>", "")
    assert tiny.detokenize(tiny.tokenize(TEXT)) == TEXT
    assert tiny.tokenize("") == [] and tiny.detokenize([]) == ""
    half = tiny.tokenize("é".encode()[:1])
    assert (tiny.detokenize(half), tiny.detokenize_bytes(half)) == ("\ufffd", b"\xc3")
    assert tiny.detokenize(tiny.tokenize(TEXT * 5000)) == TEXT * 5000


def test_logits_reach_numpy_without_a_copy_and_outlive_the_model(tiny):
    ids = [5, 80, 17, 200, 9]
    view = tiny.logits(ids)
    assert (view.format, view.shape) == ("f", (5, 301))
    assert tiny.logits(np.array(ids), first=-2).tolist() == tiny.logits(ids, first=3).tolist() == view.tolist()[3:]
    rows = np.asarray(view)
    assert np.shares_memory(rows, np.asarray(view))
    del view
    tiny.logits(ids[::-1])  # would take the same memory, had it been freed
    tiny.close()
    gc.collect()
    assert rows - np.logaddexp.reduce(rows, -1, keepdims=True) == pytest.approx(log_probabilities(ids), abs=0.02)


def test_the_template_is_rendered(tiny):
    assert tiny.template(TEXT, system="Be brief.") == chat_prompt(TEXT, "Be brief.")
    template = "{{ tools[0].name }} {{ mood }} {{ messages[0].content }}"
    assert (
        tiny.template("hi", chat_template=template, tools=[{"name": "f"}], chat_template_kwargs={"mood": 1}) == "f 1 hi"
    )


def test_the_description_is_that_of_inspect(command, model):
    described = lodger.Model(model, weights=False).describe(brief=False)
    expected = command.json("inspect", model)
    assert described.keys() == expected.keys() and described["tensors"] == expected["tensors"]
    assert lodger.Model(model).describe(plan=True)["plan"]


def test_without_weights_any_architecture_tokenises(model, tokenizer, tmp_path):
    folder = shutil.copytree(model, tmp_path / "other", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "config.json").write_text(json.dumps({"model_type": "novel"}))
    with pytest.raises(lodger.UnsupportedError, match="novel"):
        lodger.Model(folder)
    with lodger.Model(folder, weights=False) as opened:
        assert opened.tokenize("the end") == tokenizer.encode("the end").ids
        with pytest.raises(lodger.InvalidValueError, match="weights=False"):
            opened.chat("hi")


def test_save_writes_the_file_that_quantize_does(command, model, tmp_path, monkeypatch):
    command("quantize", model, "theirs.gguf", "--quant", "q8_0")
    monkeypatch.chdir(model.parent)
    seen = []
    with lodger.Model(model.name, quant="q8_0") as opened:
        monkeypatch.chdir(tmp_path)
        opened.save("ours.gguf", progress=seen.append)
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "theirs.gguf").read_bytes()
    assert seen[-1] == lodger.Progress("save", 1)


def test_trim_forgets_prefixes_and_changes_no_result(tiny):
    first, second = (tiny.chat("x" * 200, **GREEDY) for _ in range(2))
    tiny.trim()
    third = tiny.chat("x" * 200, **GREEDY)
    assert first.tokens == third.tokens and second.cached_tokens > third.cached_tokens == 0


def test_paths_may_be_str_bytes_or_pathlike(gguf_model, tmp_path):
    odd = shutil.copy(gguf_model, tmp_path / os.fsdecode("Žé 模型 🙂".encode() + b"\xff.gguf"))
    replies = [
        lodger.Model(path, cache_dir=tmp_path / "模型").complete("hi", **GREEDY).tokens
        for path in (gguf_model, odd, str(odd), bytes(odd))
    ]
    assert replies == replies[:1] * 4


def test_a_tilde_is_the_home_folder_in_every_path(model, tmp_path, monkeypatch):
    shutil.copytree(model, tmp_path / "home/m")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    lodger.Model("~/m", cache_dir=Path("~/cache")).save(b"~/out.gguf")
    assert os.listdir() == ["home"] and sorted(os.listdir("home")) == ["cache", "m", "out.gguf"]


def test_paths_keep_their_bytes_in_a_locale_that_is_not_utf8(python, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "Žé 模型")
    python.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    python("-c", "import sys, lodger; lodger.Model(sys.argv[1], cache_dir=sys.argv[2])", folder, folder / "cache")
    assert any((folder / "cache").iterdir())


def test_the_working_folder_may_be_gone(gguf_model, tmp_path, monkeypatch):
    shutil.copy(gguf_model, tmp_path / "m.gguf")
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert lodger.Model("../m.gguf").tokenize("hi")


def test_a_save_whose_callback_closes_the_model_writes_nothing(tiny, tmp_path):
    with pytest.raises(lodger.ClosedError):
        tiny.save(tmp_path / "out.gguf", progress=lambda _: tiny.close())
    assert not (tmp_path / "out.gguf").exists()


def test_numpy_scalars_and_none_are_options_too(tiny):
    reply = tiny.chat("hi", temperature=np.float32(0), max_tokens=np.int64(5), logit_bias={np.int32(7): 99}, stop=None)
    assert reply.tokens == [7] * 5
    assert tiny.chat("hi", max_tokens=1, logprobs=np.True_, raw=np.False_).logprobs[0]["top"] == []
    assert tiny.tokenize("</s>", special=np.True_) == tiny.tokenize("</s>", special=True) != tiny.tokenize("</s>")


def test_progress_rises_to_one_and_can_stop_the_load(model, hollow):
    seen = []
    lodger.Model(model, progress=seen.append)
    assert (seen[0], seen[-1]) == (lodger.Progress("load", 0), lodger.Progress("load", 1))

    def give_up(progress):
        seen.append(progress.fraction)
        if len(seen) == 3:
            raise ZeroDivisionError

    seen.clear()
    with pytest.raises(ZeroDivisionError):
        lodger.Model(hollow, no_cache=True, threads=1, progress=give_up)
    assert 0 == seen[0] < seen[1] < seen[2] < 1


def test_the_librarys_warnings_are_pythons(model):
    with pytest.warns(UserWarning, match="1,048,576") as caught:
        lodger.Model(model, context=1 << 21)
    assert caught[0].filename == __file__


def test_bench_gives_the_keys_of_the_command(command, model, tiny):
    sizes = {"prompt": 3, "generate": 4, "depth": 5, "parallel": 2, "repeat": 1}
    result = tiny.bench(**sizes)
    assert sizes.items() <= result.items() and result["generate_tokens_per_second"] > 0
    assert result.keys() == command.json("bench", model, *(f"--{key}={size}" for key, size in sizes.items())).keys()


def test_a_draft_is_quantised_apart_from_its_model(command, model):
    flags = ["inspect", model, "--draft", model]
    with lodger.Model(model, draft=model, draft_quant="q4_0") as opened:
        size = opened.describe()["draft"]["weight_bytes"]
    assert size == command.json(*flags, "--draft-quant=q4_0")["draft"]["weight_bytes"]
    assert size < command.json(*flags)["draft"]["weight_bytes"]
