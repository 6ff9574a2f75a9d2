"""The wheel on Windows' CPython: it gives Linux's tokens, or says exactly why it cannot."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from tests.cli.command import Lodger
from tests.python import broken
from tests.python.support import PROGRAMS, write_hollow_model
from tests.windows.cpython import cpython, venv, wheel  # noqa: F401
from tests.windows.wine import UNUSUAL_NAME, windows_path

CHAT = """
import json, sys, lodger
with lodger.Model(sys.argv[1], no_cache=True) as model:
    assert "subprocess" not in sys.modules, "the installed library needs no trial"
    import asyncio
    options = dict(max_tokens=24, seed=5, temperature=0.8, logprobs=2)
    replies = [model.chat(sys.argv[2], **options), asyncio.run(model.astream(sys.argv[2], **options).reply())]
    print(json.dumps([[reply.text, reply.tokens, reply.logprobs] for reply in replies]))
"""


@pytest.fixture
def python(lodger, venv):  # noqa: F811
    return replace(lodger, executable=venv / "Scripts" / "python.exe")


@pytest.fixture
def script(lodger, venv):  # noqa: F811
    return replace(lodger, executable=venv / "Scripts" / "lodger.exe")


@pytest.fixture
def native(venv):  # noqa: F811
    return venv / "Lib" / "site-packages" / "lodger" / "_native"


@pytest.fixture
def shop(tool, native, tmp_path):
    (tmp_path / UNUSUAL_NAME).mkdir()
    return broken.Workshop(tool("x86_64-w64-mingw32-gcc-posix"), tmp_path / UNUSUAL_NAME, native / "lodger.dll")


def test_the_real_model_gives_the_tokens_that_it_does_on_linux(python, lodger_bin, smollm, tmp_path):
    folder = shutil.copytree(smollm, tmp_path / UNUSUAL_NAME, copy_function=os.symlink)
    prompt = "Name three rivers. Žé 模型 🙂"
    options = ["--max-tokens", 24, "--seed", 5, "--temperature", 0.8, "--logprobs", 2, "--no-cache"]
    expected = Lodger(lodger_bin, {}, tmp_path).json("run", folder, prompt, *options)
    assert len(expected["tokens"]) > 5
    replies = json.loads(python("-c", CHAT, folder, prompt).stdout)
    assert replies == [[expected["text"], expected["tokens"], expected["logprobs"]]] * 2


def test_the_script_runs_the_command(script, lodger, model):
    arguments = ["run", model, 'Žé "模型" 🙂\\', "--seed", 1, "--max-tokens", 9]
    assert script.json(*arguments, stdin=b"more")["tokens"] == lodger.json(*arguments, stdin=b"more")["tokens"]
    script.error("--nonsense", status=2)
    report = script.json("doctor", model)
    assert report["ok"] and report["python"]["system"] == "Windows" and report["model"]["runnable"]


def test_ctrl_c_in_a_console_is_left_to_the_command(script, model):
    terminal = script.in_terminal("run", model, "hi", "--context", 1 << 20, "--logit-bias", "70=99")
    terminal.expect("ggg")
    terminal.sendintr()
    assert "Traceback" not in terminal.read()
    assert terminal.wait() == 130


def test_ctrl_c_is_prompt_everywhere(python, model, tmp_path):
    hollow = write_hollow_model(tmp_path / "hollow")
    delays = json.loads(python(PROGRAMS / "interrupts.py", model, hollow, tmp_path).stdout)
    assert len(delays) == 7 and max(delays.values()) < 2, delays


def test_an_exit_with_models_at_work_is_clean(python, model):
    result = python(PROGRAMS / "exits.py", model, status=3)
    assert (result.stdout, result.stderr) == (b"2\r\n", b"")


def test_the_command_uses_what_python_downloaded(python, lodger, hub):
    # Windows refuses links to most users, but Wine pretends to make them.
    python.environment["HF_HUB_DISABLE_SYMLINKS"] = "1"
    result = json.loads(python(PROGRAMS / "from_hub.py", repr(("org/folder", {}))).stdout)
    assert "files" in result, result
    hub.requests.clear()
    assert lodger.json("run", "org/folder", "hi", "--max-tokens", 1)["tokens"] and not hub.requests


@pytest.mark.parametrize("case", broken.CASES, ids=lambda case: case.__name__)
def test_the_file_at_fault_is_named(python, shop, case):
    python.environment["LODGER_LIBRARY"] = windows_path(shop.path("lodger"))
    expected = case(shop)
    broken.check_diagnosis(python(PROGRAMS / "diagnose.py", *broken.timeout_for(case)).stdout, *expected)


def test_an_installation_that_gives_winerror_1114_imports_and_says_why(python, script, shop, native, tmp_path):
    broken.failing_initialiser(shop)
    shutil.copytree(native, tmp_path / "good")
    try:
        shutil.copytree(shop.folder, native, dirs_exist_ok=True)
        plain = python("-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", native / "lodger.dll", status=1)
        assert b"WinError 1114" in plain.stderr
        broken.check_diagnosis(python(PROGRAMS / "diagnose.py").stdout, native / "inner.dll", "WinError 1114")
        text = script("doctor", status=1).stdout.decode()
        assert f"{UNUSUAL_NAME}\\Lib\\site-packages\\lodger\\_native\\inner.dll fails to initialise" in text
        assert b"`lodger doctor`" in script("list", status=1).stderr
    finally:
        shutil.rmtree(native)
        shutil.copytree(tmp_path / "good", native)
