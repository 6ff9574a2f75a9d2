"""The file: damage, a kill at any point of a save, the memory that a save takes, and the sample of format 1."""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

import lodger
from tests.conversations.support import FRAME, PLAIN, SHORT, chat_of, open_model, pack, unpack
from tests.support.random_models import RandomModel, write_tokenizer
from tools.fixtures.conversation import MESSAGES, SAMPLE, write_model

HERE = Path(__file__).parent


def refused(chat, file, data, error=lodger.BadConversationError, words="left as it is"):
    file.write_bytes(data)
    before = list(chat.messages)
    for use in (chat.restore, chat.save):
        with pytest.raises(error, match=words) as raised:
            use(file)
        assert file.name in str(raised.value) and file.read_bytes() == data and chat.messages == before
    assert list(file.parent.iterdir()) == [file]


def test_a_damaged_file_is_an_error_and_is_never_replaced(model, file):
    with open_model(model) as opened:
        chat = chat_of(opened, 1, **SHORT)
        chat.save(file)
        data, draw = file.read_bytes(), random.Random(1)
        edges = [*range(FRAME.size + 2), *range(len(data) - 34, len(data))]
        for at in [*edges, *draw.sample(range(600), 20), *draw.sample(range(len(data)), 20)]:
            refused(chat, file, data[:at] + bytes([data[at] ^ 1 << draw.randrange(8)]) + data[at + 1 :])
            refused(chat, file, data[: max(at, 1)], words="cut short")
        refused(chat, file, data + b"\n", words="past its end")
        for other in (b"My notes\n", json.dumps(chat.messages).encode(), (model / "model.safetensors").read_bytes()):
            refused(chat, file, other, words="not a saved conversation")
        for header in (b"{", b"[]", b"[" * 9999, {"messages": "Hi"}, {"messages": [{"content": "Hi"}]}):
            refused(chat, file, pack(header), words="is damaged")
        refused(chat, file, pack(*unpack(data), version=2), lodger.UnsupportedError, "a later Lodger")
        file.write_bytes(data)
        assert chat.restore(file).restored_tokens > 0


@pytest.mark.parametrize("kind", ["window", "scan"])
def test_a_sound_file_that_describes_an_impossible_state_is_an_error(folders, file, kind):
    with open_model(folders[kind]) as opened:
        chat = chat_of(opened, 3, **SHORT)
        chat.save(file)
        header, state = unpack(file.read_bytes())
        marks = [[{"position": at, "landmark": 0} for at in row] for row in ([0], [9999], [5, 5], [1, 2, 3, 4])]
        changes = [{"tokens": tokens} for tokens in ([], [-1], "a", [1] * 900, None)]
        changes += [{"window_pages": pages} for pages in ([99], [1, 1], [-1], [2**40])]
        changes += [{"checkpoints": wrong} for wrong in (*marks, [{"position": 5, "landmark": 3}], [5])]
        files = [pack(header | {"state": header["state"] | change}, state) for change in changes]
        for data in (*files, pack(header, state[:-1]), pack(header, state + b"a")):
            file.write_bytes(data)
            with pytest.raises(lodger.BadConversationError, match="is damaged"):
                chat.restore(file)
        assert chat.chat("And then?").cached_tokens > 100


def test_a_header_of_more_values_than_the_limit_is_not_read(model, file):
    def with_zeros(count):
        return pack(b'{"messages":[{"role":"user","content":"\\",[{"}],"notes":[%b0]}' % (b"0," * (count - 1)))

    with open_model(model) as opened:
        chat = opened.conversation()
        file.write_bytes(with_zeros(2**21 - 6))
        chat.restore(file)
        assert chat.messages == [{"role": "user", "content": '",[{'}]
        refused(chat, file, with_zeros(2**21 - 5), words="2,097,152 values")


def test_paths_that_are_no_conversation(model, file, tmp_path):
    with open_model(model) as opened:
        chat = chat_of(opened, 1, **SHORT)
        os.mkfifo(tmp_path / "pipe")
        for use in (chat.save, chat.restore):
            for path in (tmp_path, tmp_path / "pipe"):
                with pytest.raises(lodger.FileError, match="not a regular file"):
                    use(path)
            with pytest.raises(lodger.NotFoundError, match="absent"):
                use(tmp_path / "absent" / "chat")
        file.touch()  # as a temporary file begins
        with pytest.raises(lodger.BadConversationError, match="is empty"):
            chat.restore(file)
        assert chat.save(file) > 0


def test_a_save_keeps_links_and_permissions_and_clears_away_what_killed_saves_left(model, file, tmp_path):
    (link := tmp_path / "link").symlink_to(file.name)
    endings = (".123.partial", ".456.partial", ".notes.partial", ".123.partial.txt", "2.123.partial")
    leftovers = [tmp_path / (file.name + ending) for ending in endings]
    for path in leftovers:
        path.touch()
        os.utime(path, None if "456" in path.name else (1, 1))
    with open_model(model) as opened:
        chat = chat_of(opened, 1, **SHORT)
        chat.save(link)
        assert file.stat().st_mode & 0o777 == 0o600
        file.chmod(0o640)
        chat.chat("More")
        chat.save(link)
        assert file.stat().st_mode & 0o777 == 0o640
        file.chmod(0o440)
        with pytest.raises(lodger.FileError, match="read-only"):
            opened.conversation().save(link)
    assert link.is_symlink()
    assert unpack(file.read_bytes())[0]["messages"] == chat.messages
    assert set(tmp_path.iterdir()) == {link, file, *leftovers[1:]}


def test_a_process_killed_at_any_point_of_a_save_leaves_the_old_file_or_the_new(command, model, file, tool, tmp_path):
    subprocess.run([tool("cc"), "-shared", "-fPIC", HERE / "kill.c", "-o", tmp_path / "kill.so", "-ldl"], check=True)
    turn = ("run", model, "Hi", "--conversation", file, "--regex", "[0-9]{9}", "--seed=1", "--no-cache", "--threads=1")
    command(*turn)
    old = file.read_bytes()
    command(*turn)
    new = file.read_bytes()
    outcomes = []
    while True:
        file.write_bytes(old)
        command.environment |= {"LD_PRELOAD": str(tmp_path / "kill.so"), "KILL_AT": str(len(outcomes))}
        with command.start(*turn) as process:
            process.communicate(b"")
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL
        outcomes.append({old: "old", new: "new"}[file.read_bytes()])
    assert outcomes == ["old"] * (len(outcomes) - 1) + ["new"] and len(outcomes) >= 12 and file.read_bytes() == new


def test_neither_a_save_nor_a_restore_holds_a_second_copy_of_the_state(python, file, tmp_path):
    wide = RandomModel("wide", hidden=16, heads=64, kv_heads=64, head_size=128, feed_forward=16, layers=4)
    write_tokenizer(wide.write(tmp_path / "wide"), wide.vocabulary, chat_template=PLAIN)
    save, restore = json.loads(python(HERE / "peak_memory.py", tmp_path / "wide", file).stdout)
    size = file.stat().st_size
    file.unlink()
    assert size > 55e6 and save < 0.3 * size and 0.9 * size < restore < 1.3 * size


def test_the_sample_of_format_1_opens(tmp_path):
    assert unpack(SAMPLE.read_bytes())[0]["messages"] == MESSAGES
    with open_model(write_model(tmp_path)) as opened:
        expected = opened.conversation(MESSAGES, **SHORT).chat("And then?")
        opened.trim()
        chat = opened.conversation(**SHORT)
        restored = chat.restore(SAMPLE)
        assert chat.messages == MESSAGES
        reply = chat.chat("And then?")
    # If a change of the state's bits fails this, it needs a new StateLayout. The sample is never made again.
    assert reply.logprobs == expected.logprobs and reply.cached_tokens == restored.restored_tokens
    assert restored.rebuild_reason in ("release", "device") or restored.restored_tokens > 40
