"""The chat, through a pseudo-terminal."""

import json
import random
import re
import signal
import termios

import pexpect
import pytest

UP, DOWN, RIGHT, LEFT, HOME, END, DELETE = (f"\x1b[{code}" for code in ("A", "B", "C", "D", "H", "F", "3~"))
BACKSPACE, ALT = "\x7f", "\x1b"
STATISTICS = r"prompt ([\d,]+) tokens, ([\d,]+) reused"


def ctrl(letter):
    return chr(ord(letter) - ord("a") + 1)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Chat:
    """The model answers with nothing but "Z"."""

    def __init__(self, terminal):
        self.terminal = terminal
        terminal.expect("/help lists the keys")
        self.wait_for_prompt()

    def wait_for_prompt(self):
        self.terminal.expect(r"(?:\r|\n|\[1m)> ")

    def type(self, keys, answer):
        self.terminal.send(keys)
        self.terminal.expect(answer)
        match = self.terminal.match
        self.wait_for_prompt()
        return match

    def say(self, keys):
        """Gives the prompt's tokens, and how many of them were not read again."""
        return [int(number.replace(",", "")) for number in self.type(keys + "\r", STATISTICS).groups()]

    def conversation(self):
        return json.loads(self.type("show\r", r"<<(.*)>>(?s:.*)not added")[1])


@pytest.fixture
def start(lodger, model, tokenizer):
    terminals = []

    def start(*flags, max_tokens=3):
        only_z = f"{tokenizer.token_to_id('Z')}=100"
        terminals.append(lodger.in_terminal("run", model, "--logit-bias", only_z, "--max-tokens", max_tokens, *flags))
        return Chat(terminals[-1])

    yield start
    for terminal in terminals:
        terminal.kill(signal.SIGKILL)
        terminal.wait()  # close() allows a tenth of a second, which a busy machine can miss
        terminal.close()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"helo{LEFT}l{END}!{HOME}>{RIGHT}{DELETE}a", ">hallo!"),
        (f"one two{ctrl('w')}three{ctrl('a')}{ctrl('y')} ", "two one three"),
        (f"one two three{ALT}b{ALT}b{ctrl('k')}four", "one four"),
        (f"wrong{ctrl('u')}teh{ctrl('t')}", "the"),
        (f"模型🙂{BACKSPACE}{LEFT}é", "模é型"),
        (f"ae\u0301{BACKSPACE}🇳🇱{BACKSPACE}👩\u200d🔬{BACKSPACE}b", "ab"),
        (f"one{ALT}\rtwo\\\rthree", "one\ntwo\nthree"),
        (f"one{ALT}\rtwo{UP}!{DOWN}?", "one!\ntwo?"),
        (pasted("a\r\n\tb\rc\\\n/exit") + "!", "a\n\tb\nc\\\n/exit!"),
        (f"dropped{ctrl('c')}kept\x1b[15~", "kept"),
        ("/etc/hosts", "/etc/hosts"),
    ],
)
def test_editing(start, keys, message):
    chat = start()
    chat.say(keys)
    assert chat.conversation() == [message, "ZZZ"]


def test_random_editing_always_leaves_whole_characters(start):
    draw = random.Random(3)
    keys = [*"a 模🙂é\u0301\u200d\t", UP, DOWN, LEFT, RIGHT, HOME, END, DELETE, BACKSPACE, *map(ctrl, "ktuwy")]
    keys += [ALT + key for key in "bfd\r"]
    chat = start()
    for _ in range(20):
        chat.say("".join(draw.choices(keys, k=60)) + "!")
    messages = chat.conversation()[::2]
    assert len(messages) == 20 and set("".join(messages)) <= set("a 模🙂é\u0301\u200d\t\n!")


def test_history_keeps_the_draft(start):
    chat = start()
    for keys in ("one", "two", f"{UP}{UP}{UP}!", f"new{UP}{UP}{DOWN}{DOWN}"):
        chat.say(keys)
    assert chat.conversation()[::2] == ["one", "two", "one!", "new"]


def test_a_long_paste_arrives_whole(start):
    chat = start()
    short, _ = chat.say("X")
    chat.type("/clear\r", "new conversation")
    assert chat.say(pasted("XXXXXXXXX\r" * 300) + "X")[0] == short + 3000


def test_a_turn_rereads_at_most_the_last_exchange(start):
    chat = start("--system", "Be brief.")
    earlier, _ = chat.say("first")
    for _ in range(8):
        total, reused = chat.say("and then?")
        assert earlier <= reused < total
        earlier = total


def test_commands(start):
    chat = start("--system", "Be brief.")
    chat.say("hi")
    chat.type("/help\r", "Ctrl-C +Stop the reply")
    chat.type("/claer\r", "/claer is not a command")
    assert chat.conversation() == ["Be brief.", "hi", "ZZZ"]
    chat.type("/clear\r", "new conversation")
    assert chat.conversation() == ["Be brief."]


def test_ctrl_c_stops_the_reply_and_not_the_program(start):
    chat = start("--context", 1 << 20, max_tokens=1 << 20)
    earlier = 0
    for _ in range(4):
        chat.terminal.send("go\r")
        chat.terminal.expect("Z")
        total, reused = (int(n.replace(",", "")) for n in chat.type(ctrl("c"), STATISTICS + "; stopped").groups())
        assert reused >= earlier
        earlier = total
    chat.type(ctrl("c"), "Ctrl-D or /exit leaves")
    chat.terminal.send(ctrl("d"))
    chat.terminal.expect(pexpect.EOF)
    assert chat.terminal.wait() == 0


def test_a_full_context_drops_nothing_and_the_chat_goes_on(start):
    chat = start("--context", 64)
    chat.say("hi")
    chat.type("X" * 60 + "\r", r"the context holds 64(?s:.*)/clear starts")
    assert chat.conversation() == ["hi", "ZZZ"]


def test_a_message_without_a_reply_is_not_dropped_silently(start):
    chat = start("--stop", "Z")
    chat.type("hi\r", "that message was not added")
    assert chat.conversation() == []


@pytest.mark.parametrize("ending", ["/exit\r", ctrl("d"), signal.SIGTERM])
def test_the_terminal_is_left_as_it_was(start, ending):
    terminal = start().terminal
    cooked = termios.ECHO | termios.ICANON | termios.ISIG
    assert termios.tcgetattr(terminal.child_fd)[3] & cooked == 0
    if isinstance(ending, str):
        terminal.send(ending)
    else:
        terminal.kill(ending)
    assert "\x1b[?2004l" in terminal.read()
    assert termios.tcgetattr(terminal.child_fd)[3] & cooked == cooked


def test_a_dumb_terminal_gets_no_escape_sequences(lodger, start):
    lodger.environment["TERM"] = "dumb"
    chat = start()
    chat.terminal.send("one\\\rtwo\rshow\r/exit\r")
    screen = chat.terminal.read()
    assert r'<<["one\ntwo", "ZZZ"]>>' in screen and "\x1b" not in screen


def test_no_color(lodger, start):
    lodger.environment["NO_COLOR"] = "1"
    chat = start()
    chat.terminal.send("hi\r/exit\r")
    screen = chat.terminal.read()
    assert "ZZZ" in screen and not re.search(r"\x1b\[\d*m", screen)


def test_a_reply_cannot_steer_the_terminal(lodger, model, tokenizer):
    (escape,) = tokenizer.encode("\x1b").ids
    with lodger.in_terminal("run", model, "hi", "--logit-bias", f"{escape}=100", "--max-tokens", 2) as terminal:
        assert terminal.read().endswith("\\x1b\\x1b\r\n")


@pytest.mark.parametrize("flag", ["--json", "--raw"])
def test_flags_for_one_answer_are_refused(lodger, model, flag):
    with lodger.in_terminal("run", model, flag) as terminal:
        assert f"{flag} is for a single answer" in terminal.read()
        assert terminal.wait() == 2


def test_the_user_types_the_result_of_a_call(start, tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "ping"}]')
    chat = start("--tools", "tools.json", "--tool-choice", "ping", max_tokens=200)
    chat.type("Go.\r", r'{"name":"ping","arguments":{\s*}}(?s:.*)Type the result of ping')
    chat.type("pong\r", "Type the result of ping")
    chat.type("/clear\r", "new conversation")
    assert "Go." not in str(chat.conversation())


def test_each_reply_of_a_chat_follows_the_constraint(start):
    chat = start("--regex", "[ab]{2}")
    for message in ("one\r", "two\r"):
        chat.type(message, STATISTICS)
    assert re.fullmatch("one [ab]{2} two [ab]{2}", " ".join(chat.conversation()))
