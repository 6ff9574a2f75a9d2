"""A restored conversation goes on as the live one does, or says why its state is rebuilt."""

import os
import shutil
from dataclasses import replace

import pytest

import lodger
from tests.cli.tiny import TINY
from tests.conversations.support import DIGITS, FAMILY_OF, PLAIN, REWRITING, SHORT, chat_of, open_model, pack, unpack
from tests.support import safetensors_files
from tests.support.adapters import write_adapter_for


@pytest.mark.parametrize("kind", FAMILY_OF)
@pytest.mark.parametrize(("template", "kv"), [(PLAIN, "f16"), (REWRITING, "q8_0")], ids=["plain", "rewriting"])
def test_the_state_is_reused_and_the_reply_has_the_same_bits(folders, file, kind, template, kv):
    options = DIGITS | {"chat_template": template}
    with open_model(folders[kind], kv=kv) as model:
        chat = chat_of(model, 3, **options)
        saved, messages = chat.save(file), list(chat.messages)
        live = chat.chat("And then?")
        model.trim()
        reread = model.conversation(messages, **options).chat("And then?")
    with open_model(folders[kind], kv=kv, threads=2) as model:
        chat = model.conversation(**options)
        assert chat.restore(file) == lodger.Restored(saved, None, None) and chat.messages == messages
        restored = chat.chat("And then?")
    assert reread.cached_tokens == 0 and len(reread.logprobs) == 105
    assert (restored.tokens, restored.logprobs) == (live.tokens, live.logprobs) == (reread.tokens, reread.logprobs)
    assert restored.cached_tokens == live.cached_tokens > 300
    assert restored.prompt_tokens - restored.cached_tokens < (40 if template == PLAIN else 40 + 120)


@pytest.mark.parametrize(
    ("kind", "device", "kv"),
    [(kind, "cpu", kv) for kind in FAMILY_OF for kv in ("f16", "q8_0")] + [("window", "reference", "f16")],
)
def test_nothing_of_another_chat_reaches_the_file(folders, tmp_path, kind, device, kv):
    def saved_beside(secret):
        with open_model(folders[kind], kv=kv, device=device, speculate="off") as model:
            model.logits(model.tokenize(secret * 150))  # its blocks are the next to be given out
            chat = chat_of(model, 1, **SHORT)
            # This one writes the rest of the chat's last page, and takes the chat's place in the cache.
            model.conversation(chat.messages, **SHORT).chat(secret * 9)
            assert chat.save(tmp_path / secret) % 64 > 0
        return unpack((tmp_path / secret).read_bytes())

    (header, state), (other_header, other_state) = saved_beside("X"), saved_beside("Y")
    assert header["state"]["tokens"] == other_header["state"]["tokens"] and state == other_state and any(state)


def with_one_weight_changed(model, folder):
    """Neither the file's size nor its time tells."""
    shutil.copytree(model, folder)
    weights = TINY.weights()
    weights["model.layers.0.mlp.up_proj.weight"][47, 33] += 1
    safetensors_files.write(folder / "model.safetensors", weights, "F32")
    before = (model / "model.safetensors").stat()
    os.utime(folder / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (folder / "model.safetensors").stat().st_size == before.st_size
    return folder


def test_what_would_change_the_state_has_it_rebuilt_and_nothing_else_does(model, file, tmp_path):
    first, second = (write_adapter_for(model, tmp_path / seed, seed) for seed in "ab")
    other_rope = shutil.copytree(model, tmp_path / "rope")
    replace(TINY, settings=TINY.settings | {"rope_theta": 500.0}).write(tmp_path / "scratch")
    shutil.copy(tmp_path / "scratch" / "config.json", other_rope)
    with open_model(model, lora=first) as opened:
        saved = chat_of(opened, 2, **DIGITS).save(file)
    cases = [
        (None, shutil.copytree(model, tmp_path / "copy"), {"lora": shutil.copytree(first, tmp_path / "renamed")}),
        (None, model, {"context": 500, "speculate": "off"}),
        ("model", with_one_weight_changed(model, tmp_path / "changed"), {}),
        ("model", other_rope, {}),
        ("quant", model, {"quant": "q8_0"}),
        ("kv", model, {"kv": "q8_0"}),
        ("lora", model, {"lora": second}),
        ("lora", model, {"lora": None}),
        ("lora", model, {"lora_scale": 0.5}),
        ("device", model, {"device": "reference"}),
        ("context", model, {"context": 200}),
    ]
    for reason, path, options in cases:
        with open_model(path, **{"lora": first} | options) as opened:
            chat = opened.conversation(on_full="drop-oldest", **SHORT)
            restored = chat.restore(file)
            assert (restored.rebuild_reason, restored.restored_tokens) == (reason, 0 if reason else saved), options
            assert len(chat.messages) == 5 and ("rereads" in restored.notice if reason else restored.notice is None)
            assert chat.chat("And then?").cached_tokens == restored.restored_tokens


def test_the_state_of_another_release_is_not_even_looked_at(model, file):
    messages = [{"role": "user", "content": "Hi"}]
    file.write_bytes(pack({"messages": messages, "state": {"release": "9.0.0", "tokens": 5}, "news": []}, b"abc"))
    with open_model(model) as opened:
        chat = opened.conversation()
        assert (chat.restore(file).rebuild_reason, chat.messages) == ("release", messages)


def test_a_model_that_is_rewritten_while_it_is_open_saves_only_messages(model, file, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    with open_model(folder) as opened:
        chat = chat_of(opened, 1, **SHORT)
        os.truncate(folder / "model.safetensors", 100)
        assert chat.save(file) == 0 and unpack(file.read_bytes()) == ({"messages": chat.messages, "state": None}, b"")


def test_state_is_found_by_the_last_turns_options_and_outlives_a_trim(model, file, tmp_path):
    with open_model(model) as opened:
        opened.add_lora(write_adapter_for(model, tmp_path / "poet"))
        chat = opened.conversation(**SHORT)
        chat.chat("Hi", lora="poet", chat_template="Once more. " + PLAIN)
        saved, data = chat.save(file), file.read_bytes()
        opened.trim()
        assert saved > 30 and chat.save(file) == saved and file.read_bytes() == data
        assert chat.restore(file).rebuild_reason == "lora" and chat.restore(file, lora="poet").restored_tokens == saved
        assert chat.save(file) == saved and file.read_bytes() == data
        opened.trim()
        chat.messages.append({"role": "user", "content": "More"})
        assert chat.save(file) == 0 and chat.restore(file).rebuild_reason == "no_state" and len(chat.messages) == 3


def test_any_messages_come_back_as_they_were(model, file):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"b": [1.5, None], "a": 2**63 - 1}}}
    odd = [
        {"role": "user", "content": [{"type": "text", "text": "a\0b 🙂 </s>\r\n"}], "name": "Žé"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "user", "content": "show"},  # the template refuses it
    ]
    with open_model(model) as opened:
        for messages in (odd, []):
            opened.conversation(messages).save(file)
            chat = opened.conversation(system="Other.")
            assert chat.restore(file).rebuild_reason == ("no_state" if messages else None)
            assert repr(chat.messages) == repr(messages)


def test_a_restore_is_refused_during_a_turn_and_a_save_has_the_turns_before_it(model, file):
    with open_model(model, context=1 << 20) as opened:
        chat = chat_of(opened, 1, **SHORT)
        with chat.stream("Go on.", regex=None, ignore_eos=True) as stream:
            next(stream)
            assert chat.save(file) > 40 and len(unpack(file.read_bytes())[0]["messages"]) == 3
            with pytest.raises(lodger.InvalidValueError, match="still answering"):
                chat.restore(file)
            assert opened.conversation().restore(file).restored_tokens > 40 and next(stream).finish_reason is None
