"""The package as a guest in a process: its import, what it leaves behind, exits, forks, and the command."""

import json
import re
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import lodger
from tests.python.support import GREEDY, PROGRAMS
from tests.support.random_models import RandomModel
from tests.support.tools import python_of


def test_the_import_loads_no_native_code_and_no_other_module(python):
    script = """
import sys
def state(): return set(sys.modules), {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}
before = state()
import lodger
print([sorted(new - old) for old, new in zip(before, state())])
"""
    assert python("-S", "-c", script).stdout == b"[['lodger', 'lodger._version'], []]\n"


def test_every_public_name_exists():
    assert all(hasattr(lodger, name) for name in dir(lodger)) and not hasattr(lodger, "Modle")


def test_the_packages_own_library_needs_no_child_and_no_other_package(python, installed, model):
    script = "import sys, lodger; lodger.Model(sys.argv[1]).chat('hi', max_tokens=1); print(*sys.modules)"
    loaded = set(python("-c", script, model).stdout.decode().split())
    assert not loaded & {"subprocess", "asyncio", "huggingface_hub", "numpy", "typing_extensions"}


def test_200_rounds_leave_nothing_behind(python, tmp_path):
    folder = RandomModel("rounds", 384, 6, 2, 64, 1536, settings={"max_position_embeddings": 8192}).write(
        tmp_path / "m"
    )
    first, last, leaked = json.loads(python(PROGRAMS / "rounds.py", folder, 200).stdout)
    print(first, last, leaked)
    assert last["MiB"] - first["MiB"] < 10
    assert (last["threads"], last["descriptors"], last["model mappings"]) == (1, first["descriptors"], 0)
    # The C library keeps a few stacks and heaps for later threads.
    assert last["mappings"] - first["mappings"] <= 16
    # A single model that is kept open shows.
    assert leaked["MiB"] - last["MiB"] > 10 and leaked["threads"] > 1 and leaked["model mappings"] > 0


@pytest.fixture(params=["this", "3.10", "3.13"])
def any_python(request, python):
    return python if request.param == "this" else replace(python, program=python_of(request.param))


def test_an_exit_with_models_at_work_is_clean(any_python, model):
    result = any_python("-X", "dev", PROGRAMS / "exits.py", model, status=3)
    assert (result.stdout, result.stderr) == (b"2\n", b"")


def test_types_and_tools_need_no_pydantic(any_python, model):
    assert any_python(PROGRAMS / "typed.py", model).stdout == b"done\n"


def test_a_forked_child_works_or_raises(any_python, model):
    result = any_python(PROGRAMS / "forks.py", model)
    assert (result.stdout, result.stderr) == (b"parent\n", b"")


def test_annotations_can_be_evaluated(any_python):
    script = """
import inspect, typing, lodger
for kind in (lodger.Model, lodger.Conversation, lodger.Stream, lodger.AsyncStream):
    for _, method in inspect.getmembers(kind, inspect.isfunction): typing.get_type_hints(method)
print(*typing.get_type_hints(lodger.Model.logits), *inspect.signature(lodger.Model.logits).parameters)
"""
    assert any_python("-c", script).stdout == b"tokens first return self tokens first\n"


def test_help_names_every_option():
    for documented, options in [(lodger.Model, lodger.LoadOptions), (lodger.Model.chat, lodger.ChatOptions)]:
        assert options.__annotations__.keys() <= set(re.findall(r"\w+", documented.__doc__))


def test_the_doctor_runs(any_python):
    assert any_python.json("-m", "lodger", "doctor")["ok"]


@pytest.mark.parametrize("lodger_first", [True, False])
def test_import_order_beside_other_cpp_extensions(python, tiny, model, lodger_first):
    """Each side throws and catches C++ exceptions, even with every symbol made global."""
    ours = f"""
model = lodger.Model(sys.argv[1])
with contextlib.suppress(lodger.TemplateError): model.chat("show")
print(model.chat("hi", **{GREEDY}).tokens)
"""
    theirs = """
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
import numpy, sentencepiece
with contextlib.suppress(Exception): sentencepiece.SentencePieceProcessor("absent")
assert numpy.fft.fft([1, 1])[0] == 2
"""
    start = "import contextlib, ctypes, os, sys, lodger\nsys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)\n"
    parts = [ours, theirs, ours] if lodger_first else [theirs, ours, theirs, ours]
    output = python("-c", start + "".join(parts), model).stdout.decode()
    assert output == f"{tiny.chat('hi', **GREEDY).tokens}\n" * 2


def test_python_m_lodger_is_the_command(python, command, model):
    arguments = ["run", model, "Žé 🙂", "--seed", 1, "--max-tokens", 9]
    assert (
        python.json("-m", "lodger", *arguments, stdin=b"more")["tokens"]
        == command.json(*arguments, stdin=b"more")["tokens"]
    )
    python.error("-m", "lodger", "run", "absent.gguf", "hi")
    python.error("-m", "lodger", "--nonsense", status=2)
    endless = ["run", model, "hi", "--context", 1 << 20, "--logit-bias", "70=99"]
    with python.start("-m", "lodger", *endless, stdin=subprocess.DEVNULL) as process:
        process.stdout.read(1)
        assert Path(f"/proc/{process.pid}/exe").resolve() == command.program.resolve()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    assert process.returncode == 130


def test_the_script_beside_a_named_library_is_not_taken_for_the_command(python, lodger_lib, tmp_path):
    (tmp_path / "liblodger.so").symlink_to(lodger_lib)
    (tmp_path / "lodger").write_text("#!/bin/sh\necho script\n")
    (tmp_path / "lodger").chmod(0o755)
    python.environment["LODGER_LIBRARY"] = str(tmp_path / "liblodger.so")
    assert "_native/lodger is missing" in python.error("-m", "lodger", "list")
    assert b"It passed the self-test" in python("-m", "lodger", "doctor").stdout
