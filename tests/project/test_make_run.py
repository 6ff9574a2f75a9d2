"""What `make run` hands to the command. Scripts stand in for CMake and for lodger."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

MAKEFILE = Path(__file__).resolve().parents[2] / "Makefile"
CHAT = ["run", "HuggingFaceTB/SmolLM2-360M-Instruct", "--quant", "Q8_0"]


@pytest.fixture
def make_run(tmp_path, tool):
    scripts = {"bin/cmake": "echo building", "build/release/bin/lodger": r"printf '%s\0' " + '"$@"'}
    for name, script in scripts.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(*variables, stdin=subprocess.DEVNULL):
        command = [tool("make"), "-f", MAKEFILE, "run", *variables]
        environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, stdin=stdin).decode().split("\0")[:-1]

    return run


@pytest.mark.parametrize(
    "prompt",
    [
        "Is $5 more than $$4, $HOME or ${PATH}?",
        'It\'s "quoted", `date` and \\n; # 100% a=b',
        "Explain $(error this) and $(unclosed",
        "--help",
        "two\nlines, Žé 模型 🙂\\",
    ],
)
def test_the_prompt_arrives_as_it_was_typed(make_run, prompt):
    assert make_run(f"PROMPT={prompt}") == [*CHAT, "--", prompt]


def test_with_no_terminal_and_no_prompt_it_asks_a_sample_question(make_run):
    *command, question = make_run()
    assert command == [*CHAT, "--"]
    assert "?" in question


def test_in_a_terminal_it_chats(make_run):
    ours, terminal = pty.openpty()
    try:
        assert make_run(stdin=terminal) == CHAT
    finally:
        os.close(ours)
        os.close(terminal)
