"""The doctor, and the exception of a failed load."""

import json
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import lodger
from lodger._abi import FUNCTIONS
from lodger._doctor import diagnosis, host, problems
from lodger._doctor.binary import read_binary
from tests.python import broken
from tests.python.support import PROGRAMS

DOCTOR = ["-m", "lodger", "doctor"]


@pytest.fixture
def shop(python, tool, lodger_lib, tmp_path):
    (folder := tmp_path / "Žé 模型 🙂").mkdir()
    workshop = broken.Workshop(tool("cc"), folder, lodger_lib)
    python.environment["LODGER_LIBRARY"] = str(workshop.path("lodger"))
    return workshop


def versioned(shop, soname, version):
    """A library that has `inner` at that version, for the linker only."""
    (script := shop.folder / "versions").write_text(f"{version} {{ global: inner; }};")
    return shop.build("inner", "", None, "-nostdlib", f"-Wl,-soname,{soname},--version-script,{script}")


def old_glibc(shop):
    library = shop.build("lodger", "", versioned(shop, "libc.so.6", "GLIBC_2.99"), "-nostdlib")
    return library, "needs glibc 2.99, but this system has 2."


def built_for_musl(shop):
    return shop.build("lodger", "", versioned(shop, "libc.musl-x86_64.so.1", "V"), "-nostdlib"), "built for musl"


def old_dependency(shop):
    shop.build("lodger", needs=versioned(shop, "libinner.so", "GLIBCXX_9"))
    return versioned(shop, "libinner.so", "GLIBCXX_3"), "is too old", "GLIBCXX_9"


def missing_symbol(shop):
    shop.chain()
    shop.build("other").replace(shop.path("inner"))
    return shop.path("middle"), "undefined symbol: inner", "libinner.so"


def a_folder(shop):
    shop.path("lodger").mkdir()
    return shop.path("lodger"), "is a folder"


def a_pipe(shop):
    os.mkfifo(shop.path("lodger"))
    return shop.path("lodger"), "is not a library", "a pipe", "Point LODGER_LIBRARY"


LINUX_CASES = [old_glibc, built_for_musl, old_dependency, missing_symbol, a_folder, a_pipe]


@pytest.mark.parametrize("case", broken.CASES + LINUX_CASES, ids=lambda case: case.__name__)
def test_the_file_at_fault_is_named(python, shop, case):
    expected = case(shop)
    broken.check_diagnosis(python(PROGRAMS / "diagnose.py", *broken.timeout_for(case)).stdout, *expected)


def test_a_truncated_library_would_kill_its_host(python, shop):
    path, *_ = broken.truncated_library(shop)
    python("-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", path, status=-signal.SIGBUS)


def test_a_cut_anywhere_is_seen_and_damage_breaks_no_reader(shop):
    whole = shop.chain().with_name("libmiddle.so").read_bytes()
    path = shop.folder / "cut.so"
    for size in [*range(130), *range(130, len(whole), 211), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert read_binary(str(path)).truncated, size
    for place in range(0, 1400, 3):
        path.write_bytes(whole[:place] + b"\xff\xff\xff" + whole[place + 3 :])
        diagnosis.check_files(str(path))


def test_the_headers_are_read_as_readelf_reads_them(tool, lodger_bin):
    text = subprocess.check_output([tool("readelf"), "-dVW", lodger_bin], text=True)
    binary = read_binary(str(lodger_bin))
    assert binary.imports == re.findall(r"Shared library: \[(.*)\]", text)
    assert binary.glibc == max(tuple(map(int, found.split("."))) for found in re.findall(r"GLIBC_([\d.]+)", text))
    assert binary.needed_size == lodger_bin.stat().st_size


def test_a_32_bit_python_and_musl_are_named(lodger_lib, monkeypatch):
    """No such Python can be installed here, so this one pretends."""
    binary = read_binary(str(lodger_lib))
    assert problems.unfit(binary) is None
    with monkeypatch.context() as patch:
        patch.setattr(host, "sys", SimpleNamespace(platform="linux", maxsize=2**31 - 1))
        assert problems.unfit(binary)["fix"] == "Use a 64-bit Python."
    monkeypatch.delattr("os.confstr")
    assert "musl" in problems.unfit(binary)["why"]


def test_a_crash_in_the_self_test_is_survived(python, shop):
    code = "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in FUNCTIONS if name != "lodger_version")
    shop.build("lodger", f'{code} const char* lodger_version(void) {{ return "{lodger.__version__}"; }}')
    (problem,) = python.json(*DOCTOR, status=1)["problems"]
    assert "fails its self-test" in problem["what"] and "crashed with SIG" in problem["why"]


def test_a_clash_with_what_the_host_has_loaded_is_named(python, shop):
    shop.chain()
    impostor = shop.build("impostor", "", None, "-Wl,-soname,libinner.so")
    script = "import ctypes, sys, lodger; ctypes.CDLL(sys.argv[1]); lodger.Model('.')"
    assert b"It loads in a fresh Python" in python("-c", script, impostor, status=1).stderr


def test_the_text_report_hides_the_home_folder_and_secrets(python, shop, tmp_path):
    python.environment["HF_TOKEN"] = "hf_secret0123"
    shop.chain(shop.at_start('write(2, "hf_secret0123", 13); _exit(1)'))
    text = python(*DOCTOR, status=1).stdout.decode()
    assert "Problem: ~/Žé 模型 🙂/libinner.so fails to initialise." in text and "Fix: " in text
    assert str(tmp_path) not in text and "hf_secret" not in text


def test_a_healthy_doctor_adds_the_commands_report(python, command, model):
    ours, theirs = python.json(*DOCTOR, model), command.json("doctor", model)
    assert ours["ok"] and ours["library"]["loads"] and ours.keys() > theirs.keys()
    assert all(ours[key] == theirs[key] for key in ("build", "cpu", "devices", "problems", "hub"))
    assert lodger.libinfo()["build"] == theirs["build"] and theirs["build"]["version"] == lodger.__version__
    text = python(*DOCTOR).stdout
    assert text.startswith(b"Package") and b"It passed the self-test" in text
    assert not python.json(*DOCTOR, "absent.gguf", status=1)["ok"]
    python(*DOCTOR, "--jsno", status=2)


@pytest.mark.parametrize("name", ["liblodger.so", "lodger"])
@pytest.mark.parametrize("fault", ["is missing", "is truncated"])
def test_a_damaged_installation_is_told_to_reinstall(python, installed, name, fault):
    if fault == "is missing":
        (installed / name).unlink()
    else:
        broken.cut(installed / name, installed / name)
    (problem,) = python.json(*DOCTOR, status=1)["problems"]
    assert problem["what"] == f"~/site/lodger/_native/{name} {fault}." and "--force-reinstall" in problem["fix"]
    assert problem["what"] in python.error("-m", "lodger", "list")


@pytest.mark.parametrize(
    "disguise", ["sys.frozen = True", "sys.executable = '/opt/app/server'", "sys.executable = None"]
)
def test_a_frozen_or_embedding_program_is_never_started_again(python, shop, lodger_lib, disguise):
    expected = broken.missing_dependency(shop)
    guard = "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and __import__('os')._exit(9))"
    start = f"import sys, runpy, lodger; {disguise}; {guard}"
    broken.check_diagnosis(
        python("-c", f"{start}; runpy.run_path({str(PROGRAMS / 'diagnose.py')!r})").stdout, *expected
    )
    python.environment["LODGER_LIBRARY"] = str(lodger_lib)
    assert python("-c", f"{start}; print(lodger.libinfo()['ok'])").stdout == b"True\n"


def test_another_file_in_the_librarys_place_cannot_crash_the_host(python, shop, installed):
    shop.build("lodger", shop.at_start("__builtin_trap()")).replace(installed / "liblodger.so")
    broken.check_diagnosis(python(PROGRAMS / "diagnose.py").stdout, shop.path("lodger"), "crashed", "--force-reinstall")


def test_a_program_that_only_looks_like_python_is_started_once(python, shop, tmp_path):
    broken.other_version(shop)
    script = "import sys, json, lodger; sys.executable = sys.argv[1]; print(json.dumps(lodger.libinfo()))"
    (app := tmp_path / "python").write_text(f'#!/bin/sh\necho >> starts\nexec {sys.executable} -c "{script}" "$0"\n')
    app.chmod(0o755)
    assert json.loads(python("-c", script, app).stdout)["library"]["version"] == "0.0.9"
    assert (tmp_path / "starts").read_text() == "\n"
