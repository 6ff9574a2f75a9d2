"""Bad input raises a LodgerError that is also the built-in error, and the model goes on working."""

import copy
import json
import pickle
import re

import numpy as np
import pytest

import lodger
from tests.python.support import GREEDY, PROGRAMS, ROOT

LOOP = []
LOOP.append(LOOP)


def user(content):
    return [{"role": "user", "content": content}]


def with_history(model, messages):
    conversation = model.conversation(max_tokens=1)
    conversation.messages = messages
    return conversation


CALLS = [
    (TypeError, "prompt must be str or list of dict, not int", lambda m: m.chat(5)),
    (TypeError, "not NoneType", lambda m: m.stream(None)),
    (TypeError, "not bytes. Decode it first", lambda m: m.astream(b"hi")),
    (TypeError, "not list of str", lambda m: m.chat(["hi"])),
    (TypeError, "not dict", lambda m: m.chat(user("hi")[0])),
    (TypeError, r"messages\[0\]\['content'\] must be .* not bytes", lambda m: m.chat(user(b"hi"))),
    (TypeError, "Each key of", lambda m: m.chat("hi", chat_template_kwargs={"a": {(1,): 2}})),
    (TypeError, "system must be str", lambda m: m.chat("hi", system=1)),
    (TypeError, "'max_token'. Did you mean max_tokens", lambda m: m.chat("hi", max_token=1)),
    (TypeError, "no keyword 'user'", lambda m: m.chat("hi", user="me")),
    (TypeError, "no keyword 'tools'", lambda m: m.complete("hi", tools=[])),
    (TypeError, "no keyword 'seed'", lambda m: m.template("hi", seed=1)),
    (TypeError, "no keyword 'tempreature'", lambda m: m.conversation(tempreature=1)),
    (TypeError, "messages must be list of dict", lambda m: m.conversation("Be brief.")),
    (TypeError, "temperature must be float, not str", lambda m: m.chat("hi", temperature="0")),
    (TypeError, "max_tokens must be int, not float", lambda m: m.chat("hi", max_tokens=1.5)),
    (TypeError, "max_tokens must be int, not bool", lambda m: m.chat("hi", max_tokens=True)),
    (TypeError, "stop must be str or list of str", lambda m: m.chat("hi", stop=["a", 1])),
    (TypeError, "not bytes", lambda m: m.complete(b"four")),
    (TypeError, "token ids", lambda m: m.complete(user("hi"))),
    (TypeError, "token ids, not bytes", lambda m: m.detokenize(b"four")),
    (TypeError, "token ids, not str", lambda m: m.logits("hi")),
    (TypeError, "token ids: 'float'", lambda m: m.logits([1.0])),
    (TypeError, "text must be str or bytes", lambda m: m.tokenize(["hi"])),
    (TypeError, "path must be str or bytes or PathLike", lambda m: m.save(3)),
    (TypeError, "pickled", pickle.dumps),
    (TypeError, "copied", copy.copy),
    (TypeError, "A stream cannot", lambda m: pickle.dumps(m.stream("hi"))),
    (TypeError, "A stream cannot", lambda m: copy.copy(m.astream("hi"))),
    (TypeError, "tokenize.* 'specal'", lambda m: m.tokenize("hi", specal=True)),
    (TypeError, "missing .* 'prompt'", lambda m: m.chat(messages=user("hi"))),
    (TypeError, "positional", lambda m: m.conversation().chat("hi", 64)),
    (TypeError, "missing .* 'model'", lambda m: lodger.Model(model_path="m.gguf")),
    (TypeError, r"not ndarray with the shape \(1, 1\)", lambda m: m.logits(np.array([[1]]))),
    (TypeError, "messages must be list of dict, not list of str", lambda m: with_history(m, ["hi"]).chat("hi")),
    (TypeError, "messages must be a list, not tuple", lambda m: with_history(m, ()).chat("hi")),
    (ValueError, '"temperature" must be from 0 to 100', lambda m: m.chat("hi", temperature=-1)),
    (ValueError, '"logprobs" must be from 0', lambda m: m.chat("hi", logprobs=-1)),
    (ValueError, "top_p must be a finite number, not nan", lambda m: m.chat("hi", top_p=float("nan"))),
    (ValueError, r"logit_bias\[3\] .* not -inf", lambda m: m.chat("hi", logit_bias={3: -float("inf")})),
    (ValueError, "seed is too large", lambda m: m.chat("hi", seed=10**5000)),
    (ValueError, r"surrogate, U\+D83D at index 2", lambda m: m.chat("hi\ud83d")),
    (ValueError, "text has a lone surrogate", lambda m: m.tokenize("\udcff")),
    (ValueError, "contains itself", lambda m: m.chat(user(LOOP))),
    (ValueError, "at least one message", lambda m: m.chat([])),
    (ValueError, "empty", lambda m: m.complete([])),
    (ValueError, "raw turns off", lambda m: m.stream("hi", raw=True, system="x")),
    (ValueError, "301", lambda m: m.complete([301])),
    (ValueError, "-1", lambda m: m.detokenize([-1])),
    (ValueError, "too large for a token id", lambda m: m.logits([2**32 + 1])),
    (ValueError, "none has the index 0", lambda m: m.logits([])),
    (ValueError, "none has the index -3", lambda m: m.logits([1, 2], first=-3)),
    (lodger.TemplateError, "<<", lambda m: m.chat("show")),
    (lodger.ContextFullError, "1,048,576", lambda m: m.complete("\1" * (1 << 20))),
    (OSError, "absent", lambda m: m.save("/absent/folder/out.gguf")),
]


def test_bad_calls(tiny):
    expected = tiny.chat("hi", **GREEDY).tokens
    for kind, message, call in CALLS:
        with pytest.raises(kind, match=message) as caught:
            call(tiny)
        assert isinstance(caught.value, lodger.LodgerError), message
    assert tiny.chat("hi", **GREEDY).tokens == expected


def test_bad_models_and_options(model, gguf_model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(gguf_model.read_bytes()[:-100])
    (tmp_path / "link.gguf").symlink_to("blob")
    for kind, message, name, options in [
        (TypeError, "model must be str or bytes or PathLike, not int", 3, {}),
        (TypeError, "Did you mean threads", model, {"thread": 2}),
        (TypeError, "context must be int", model, {"context": "8k"}),
        (TypeError, "progress must be Callable", model, {"progress": True}),
        (ValueError, "threads", model, {"threads": 0}),
        (ValueError, "q9", model, {"quant": "q9"}),
        (ValueError, "cache_dir must have a name in UTF-8", model, {"cache_dir": b"\xff"}),
        (ValueError, "model is empty", "", {}),
        (ValueError, "zero byte", "a\0b", {}),
        (ValueError, "not a path", "\ud800", {}),
        (ValueError, "disagree", "org/gguf:Q8_0", {"quant": "q4_0"}),
        (FileNotFoundError, "Did you mean .*cut.gguf", tmp_path / "cat.gguf", {}),
        (FileNotFoundError, "write quant='q8_0'", f"{model}:q8_0", {}),
        (FileNotFoundError, "does not exist", "folder/absent.gguf", {}),
        (FileNotFoundError, "link to blob, which is gone", tmp_path / "link.gguf", {}),
        (lodger.BadModelError, "cut short", tmp_path / "cut.gguf", {}),
        (lodger.UnsupportedError, "cuda", model, {"device": "cuda:99"}),
        (MemoryError, "", model, {"available_memory": 1000}),
    ]:
        with pytest.raises(kind, match=message or None) as caught:
            lodger.Model(name, **options)
        assert isinstance(caught.value, lodger.LodgerError), message


def test_what_a_user_may_not_reach_is_not_called_missing(python, tmp_path):
    (tmp_path / "private").mkdir(0)
    script = """
import os, lodger
open_model = lodger.Model
if os.getuid() == 0: os.seteuid(65534)
try: open_model("private/model.gguf")
except lodger.FileError as error: print(error)
"""
    assert b"Permission denied" in python("-c", script).stdout


def test_a_callbacks_own_type_error_is_left_alone(model):
    with pytest.raises(TypeError) as caught:
        lodger.Model(model, progress=lambda: None)
    assert not isinstance(caught.value, lodger.LodgerError)


def test_use_after_close(tiny, tmp_path):
    conversation = tiny.conversation()
    tiny.close()
    tiny.close()
    assert tiny.closed
    calls = [tiny.chat, tiny.stream, tiny.astream, tiny.complete, tiny.tokenize, tiny.template, conversation.chat]
    calls += [lambda _: tiny.logits([1]), lambda _: tiny.detokenize([1]), lambda _: tiny.save(tmp_path / "out.gguf")]
    for call in [*calls, lambda _: tiny.describe(), lambda _: tiny.trim(), lambda _: tiny.conversation()]:
        with pytest.raises(lodger.ClosedError, match="has been closed"):
            call("hi")


def test_running_out_of_memory(python, model, hollow):
    outcomes = json.loads(python(PROGRAMS / "out_of_memory.py", model, hollow).stdout)
    assert outcomes.pop("afterwards") == outcomes.pop("before")
    assert outcomes == dict.fromkeys(["open", "load", "logits", "tokenize", "generate"], "OutOfMemoryError")


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(lodger.LibraryError("broken", [{"what": "it"}])))
    assert (type(error), str(error), error.problems) == (lodger.LibraryError, "broken", [{"what": "it"}])


def test_results_are_pickled_by_their_public_names(tiny):
    stream = tiny.stream("hi", **GREEDY)
    results = [next(stream), stream.reply(), lodger.Progress("load", 1)]
    assert pickle.loads(pickle.dumps(results)) == results and b"lodger._" not in pickle.dumps(results)


def test_every_code_of_the_header_has_its_error():
    from lodger._errors import BY_CODE

    header = (ROOT / "include/lodger/lodger.h").read_text()
    renamed = {"INVALID_ARGUMENT": "INVALID_VALUE", "IO": "FILE", "CANCELLED": "CLOSED", "INVALID_HANDLE": "CLOSED"}
    codes = re.findall(r"LODGER_ERROR_(\w+) = (\d+)", header)
    for name, code in codes:
        expected = "Lodger" if name == "INTERNAL" else renamed.get(name, name).title().replace("_", "")
        assert BY_CODE.get(int(code), lodger.LodgerError).__name__ == f"{expected}Error"
    assert len(codes) == len(BY_CODE) + 1
