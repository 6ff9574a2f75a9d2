"""The command in Wine's console, on a pseudo-terminal.

That console turns the terminal's keys into Windows's key events, and stores escape sequences as text instead of obeying
them. So these tests look at words, not at the picture.
"""

import json
import signal
import subprocess
import time

import pexpect
import pytest

from tests.cli.test_terminal import BACKSPACE, DELETE, END, HOME, LEFT, RIGHT, STATISTICS, UP, ctrl
from tests.cli.tiny import chat_prompt
from tests.windows.wine import UNUSUAL_NAME, as_words

ENDLESS = ["--logit-bias", "40=100", "--context", 1 << 20]
PROMPT = r"\n(?:\x1b\[[0-9?]*[a-zA-Z]|[\r ])*>"


class Console:
    """The command, run by the shell of host.cpp."""

    def __init__(self, host, lodger, arguments):
        line = subprocess.list2cmdline(map(str, as_words((lodger.executable, *arguments))))
        self.terminal = host.in_terminal("shell", line)
        self.report = host.folder / "report.txt"

    def send(self, keys):
        assert not keys or self.terminal.waitnoecho()  # Wine takes the terminal over only when it is first read
        self.terminal.send(keys)

    def type(self, keys, answer):
        """In a chat: waits for the answer, and then for the prompt."""
        self.send(keys)
        self.terminal.expect(answer)
        match = self.terminal.match
        self.terminal.expect(PROMPT)
        return match

    def finish(self, keys=""):
        """Gives the status, and requires the console to be as it was."""
        self.terminal.send(keys)
        self.terminal.expect(pexpect.EOF)
        status, before, during, after, self.screen = self.report.read_text("utf-8").split("\n", 4)
        assert after == before
        self.changed_modes = during != before
        return int(status)


@pytest.fixture
def console(host, lodger):
    consoles = []

    def start(*arguments):
        consoles.append(Console(host, lodger, arguments))
        return consoles[-1]

    yield start
    for each in consoles:
        each.terminal.close(force=True)


@pytest.fixture
def chat(console, model, tokenizer):
    """The model answers with nothing but "Z"."""

    def start(*flags):
        started = console("run", model, "--logit-bias", f"{tokenizer.token_to_id('Z')}=100", *flags)
        started.type("", "/help lists the keys")
        return started

    return start


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_any_character_can_be_typed_and_shown(chat, lodger, tokenizer, term):
    lodger.environment["TERM"] = term
    session = chat("--max-tokens", 3)
    tokens = session.type(UNUSUAL_NAME + "\r", STATISTICS)[1]
    assert int(tokens) == len(tokenizer.encode(chat_prompt(UNUSUAL_NAME)).ids)
    session.type("one\\\rtwo\r", STATISTICS)
    session.type("show\r", "not added")
    assert session.finish(ctrl("d")) == 0
    assert json.dumps([UNUSUAL_NAME, "ZZZ", "one\ntwo", "ZZZ"], ensure_ascii=False) in session.screen
    assert session.changed_modes == ("\x1b" in session.screen) == (term == "xterm")


def test_editing_and_history(chat):
    session = chat("--max-tokens", 1)
    session.type(f"helo{LEFT}l{END}!{HOME}>{RIGHT}{DELETE}a\r", STATISTICS)
    session.type(f"模型🙂{BACKSPACE}{LEFT}e\u0301{BACKSPACE}é\r", STATISTICS)
    session.type(f"{UP}{UP} one two{ctrl('w')}3\r", STATISTICS)
    session.type(ctrl("c"), "Ctrl-D or /exit leaves")
    session.type("show\r", "not added")
    assert session.finish("/exit\r") == 0
    assert '<<[">hallo!", "Z", "模é型", "Z", ">hallo! one 3", "Z"]>>' in session.screen


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_ctrl_c_stops_the_reply_and_not_the_chat(chat, lodger, term):
    lodger.environment["TERM"] = term
    session = chat("--context", 1 << 20)
    for _ in range(4):
        session.send("go\r")
        session.terminal.expect("Z")
        session.type(ctrl("c"), "stopped")
    assert session.finish(ctrl("d")) == 0


def test_ctrl_c_in_a_single_answer_gives_130_and_restores_the_console(console, model):
    session = console("run", model, "hi", *ENDLESS)
    session.terminal.expect("II")
    assert session.finish(ctrl("c")) == 130


def test_ctrl_c_while_typing_input_gives_130_and_restores_the_console(console, model):
    session = console("tokenize", model)
    session.terminal.expect("Type the text")
    time.sleep(0.2)  # for the shell to see the modes
    assert session.finish(ctrl("c")) == 130 and session.changed_modes


def test_typed_input_has_unix_line_ends(console, model, tokenizer):
    session = console("tokenize", model, "--json")
    session.terminal.expect("Type the text")
    session.send("é\r" + ctrl("d"))
    assert session.finish() == 0
    assert json.dumps(tokenizer.encode("é\n").ids).replace(" ", "") in session.screen


def test_ctrl_c_with_pipes_gives_130(lodger, model):
    with lodger.start("run", model, "hi", *ENDLESS, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.read(1) == b"I"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 130
    with lodger.start("run", model, "hi") as process:
        assert b"add <NUL" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
