"""Paths, arguments, the weight cache and the library's lifetime on Windows."""

import json
import ntpath
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.cli.tiny import chat_prompt
from tests.conftest import ROOT
from tests.windows.wine import UNUSUAL_NAME, windows_path

SCORED = ["hi", "--temperature", 0, "--max-tokens", 2, "--logprobs", 1]
NATIVE_FORMS = {
    r"C:\a\b.gguf": r"\\?\C:\a\b.gguf",
    "C:/a/../模/./b": r"\\?\C:\模\b",
    r"C:\a": r"\\?\C:\a",
    "C:\\": "\\\\?\\C:\\",
    "C:\\a\\": "\\\\?\\C:\\a\\",
    r"\a/b": r"\\?\Z:\a\b",
    r"\\server\share\a": r"\\?\UNC\server\share\a",
    "//server/share/a/b": r"\\?\UNC\server\share\a\b",
    r"\\server\share": r"\\?\UNC\server\share",
    r"\\?\C:\a/b.": r"\\?\C:\a\b.",
    r"\\?\C:\a": r"\\?\C:\a",
    r"\\?\UNC\server\share\a": r"\\?\UNC\server\share\a",
    r"\\?\UNC\server\share": r"\\?\UNC\server\share",
}


@contextmanager
def holding(host, model):
    """Gives how the weight cache served a process that keeps the model mapped, and is unharmed afterwards."""
    with host.start("hold", model) as process:
        description = json.loads(process.stdout.readline())
        assert process.stdout.readline().strip() == b"ready"
        yield description["backend"]["weight_cache"]
        assert process.communicate(timeout=60)[0].strip() == b"same"


def cached(tmp_path, pattern="*"):
    return list((tmp_path / "cache" / "packed").glob(pattern))


def test_paths_are_split_and_joined_as_python_does(host, tmp_path):
    """Only the spelling is looked at, so no server is asked."""
    relative = {"a": windows_path(tmp_path / "a"), "Z:a": windows_path(tmp_path / "a")}
    forms = NATIVE_FORMS | {path: "\\\\?\\" + full for path, full in relative.items()}
    for (path, form), line in zip(forms.items(), host("paths", *forms).stdout.decode().splitlines(), strict=True):
        folder, name, child, native = line.split("|")
        assert (folder, name) == (ntpath.dirname(path) or ".", ntpath.basename(path))
        assert child.replace("/", "\\") == ntpath.join(path, "x").replace("/", "\\")
        assert native == form


@pytest.mark.parametrize("parts", [[UNUSUAL_NAME], ["long " + "é" * 60] * 6], ids=["unusual", "long"])
def test_every_kind_of_path(lodger, model, hub, tmp_path, parts):
    home = tmp_path.joinpath(*parts)
    shutil.copytree(model, home / "modèle")
    (home / "请求.json").write_text(json.dumps({"messages": [{"role": "user", "content": "hi"}]}))
    expected = lodger.json("run", model, *SCORED, "--quant", "Q8_0")["logprobs"]
    lodger.environment |= {"HF_HOME": windows_path(home / "下载"), "LODGER_CACHE": windows_path(home / "缓存")}

    assert lodger("template", home / "modèle", home / "请求.json").stdout.decode() == chat_prompt("hi")
    lodger("quantize", home / "modèle", home / "出.gguf", "--quant", "Q8_0")
    full = windows_path(home / "出.gguf")
    for spelling in (full, full.replace("\\", "/"), "\\\\?\\" + full, "\\".join([".", *parts, "出.gguf"])):
        assert lodger.json("run", spelling, *SCORED)["logprobs"] == expected
    assert lodger.json("inspect", windows_path(home / "modèle") + "\\")["name"] == "modèle"
    assert lodger.json("run", "org/folder:Q8_0", *SCORED)["logprobs"] == expected
    assert list((home / "缓存").rglob("*.pack")) and list((home / "下载").rglob("model.safetensors"))
    lodger("rm", "org/folder")
    assert not list((home / "下载").rglob("model.safetensors"))


@pytest.mark.parametrize("text", [UNUSUAL_NAME, "*", "/help", 'say "a\\" b\\', "%PATH%"])
def test_arguments_arrive_as_they_were_typed(lodger, model, tmp_path, text):
    (tmp_path / "a file that a wildcard would match").touch()
    piped = lodger.json("run", model, *SCORED[1:], stdin=text.encode())
    assert lodger.json("run", model, text, *SCORED[1:])["logprobs"] == piped["logprobs"]


def test_mistakes_in_paths_are_explained(lodger, model, tmp_path):
    (tmp_path / "tiny.gguf").touch()
    (tmp_path / "Z").touch()
    assert f"Did you mean {windows_path(tmp_path)}\\tiny.gguf?" in lodger.error("run", tmp_path / "tiyn.gguf", "hi")
    assert "write --quant Q8_0" in lodger.error("run", windows_path(model) + ":Q8_0", "hi")
    assert "absent.json: File not found (Windows error 2)." in lodger.error("template", model, "absent.json")
    assert "is a folder" in lodger.error("perplexity", model, tmp_path)
    for target in ("Q:\\out.gguf", "a?b.gguf", "absent\\out.gguf"):
        assert target in lodger.error("quantize", model, target, "--quant", "Q8_0")
    assert not list(tmp_path.parent.rglob("*.partial"))


def test_the_library_refuses_a_code_page_and_a_descriptor(host):
    path, descriptor = host("refusals").stdout.decode().splitlines()
    assert path.startswith('1 The path "caf\\xe9.gguf" is not valid UTF-8')
    assert descriptor.startswith("5 On Windows a model cannot be opened from a descriptor")


def test_large_input_and_no_input(lodger, model, tokenizer, tmp_path):
    data = bytes(range(1, 128)) * 1200  # with Ctrl-Z and CR LF's halves, which text mode would act on
    (tmp_path / "input").write_bytes(data)
    tokens = lodger.json("tokenize", model, stdin=data)["tokens"]
    with open(tmp_path / "input", "rb") as file, lodger.start("tokenize", model, "--json", stdin=file) as process:
        assert json.loads(process.communicate(timeout=60)[0])["tokens"] == tokens
    assert tokens == tokenizer.encode(data.decode()).ids
    with lodger.start("run", model, *SCORED[:5], stdin=subprocess.DEVNULL) as process:
        assert process.communicate(timeout=60) == (lodger("run", model, *SCORED[:5]).stdout, b"")


def test_only_the_dll_beside_the_program_is_loaded(lodger, windows_bin, tmp_path):
    (tmp_path / "alone").mkdir()
    lodger.executable = tmp_path / "alone" / "lodger.exe"
    shutil.copy(windows_bin / "lodger.exe", lodger.executable)
    shutil.copy(windows_bin / "lodger.dll", tmp_path)
    with lodger.start("--version") as process:
        assert process.communicate(timeout=60)[0] == b"" and process.returncode != 0
    shutil.copy(windows_bin / "lodger.dll", tmp_path / "alone")
    assert lodger("--version").stdout.startswith(b"lodger ")


def test_the_library_adds_no_exception_handler_to_its_host(windows_bin):
    assert b"AddVectoredExceptionHandler" not in (windows_bin / "lodger.dll").read_bytes()


def test_the_doctor_knows_the_system_and_its_folders(lodger):
    del lodger.environment["LODGER_CACHE"], lodger.environment["HF_HOME"]
    report = lodger.json("doctor")
    assert report["system"].startswith("Windows ") and "Wine" in report["system"]
    assert report["cache"]["folder"] == r"~\AppData\Local\lodger\packed"
    assert report["hub"]["cache"] == r"~\.cache\huggingface\hub"
    lodger.environment |= {"HF_HOME": "%PLACE%\\hf", "PLACE": "D:/模"}
    assert lodger.json("doctor")["hub"]["cache"] == r"D:\模\hf\hub"


def test_a_second_start_trusts_the_pack_and_a_changed_model_gets_its_own(host, gguf_model, tmp_path):
    path = shutil.copy(gguf_model, tmp_path / "model.gguf")
    time.sleep(0.05)  # a file that has only just changed is not recognised by its identity
    with holding(host, path) as served:
        assert served == "written"
    (seen,) = cached(tmp_path, "*.seen")
    written = seen.stat().st_ino
    with holding(host, path) as served:
        assert served == "hit"
    assert seen.stat().st_ino == written  # checking the pack would have replaced this file
    data = bytearray(path.read_bytes())
    data[len(data) // 2 & ~3] ^= 1
    path.write_bytes(data)
    with holding(host, path) as served:
        assert served == "written"


def test_writers_at_once_leave_one_pack(host, gguf_model, tmp_path):
    processes = [host.start("hold", gguf_model) for _ in range(4)]
    served = {json.loads(process.stdout.readline())["backend"]["weight_cache"] for process in processes}
    assert [process.communicate(timeout=60)[0].split()[-1] for process in processes] == [b"same"] * 4
    assert served <= {"written", "hit"}
    assert sorted(path.suffix for path in cached(tmp_path)) == [".pack", ".seen"]


def test_a_pack_in_use_can_be_replaced_and_evicted(host, lodger, gguf_model, tmp_path):
    with holding(host, gguf_model):
        (pack,) = cached(tmp_path, "*.pack")
        with open(pack, "r+b") as file:
            file.seek(-1, 2)
            file.write(b"!")  # in its checksum, so the next process writes it again
        with holding(host, gguf_model) as served:
            assert served == "written"
            lodger.environment["LODGER_CACHE_SIZE"] = str(2 * pack.stat().st_size)  # both take room while in use
            assert lodger("run", gguf_model, *SCORED[:5], "--quant", "Q8_0").stderr == b""
    assert not pack.exists()
    assert sorted(path.suffix for path in cached(tmp_path)) == [".pack", ".seen"]


def test_quantize_replaces_a_model_that_is_in_use(host, lodger, model, gguf_model, tmp_path):
    path = shutil.copy(gguf_model, tmp_path / "model.gguf")
    with holding(host, path):
        lodger("quantize", model, path, "--quant", "Q8_0")
    assert path.stat().st_size < gguf_model.stat().st_size / 3
    assert list(tmp_path.glob("model*")) == [path]


def test_closing_returns_handles_threads_mappings_and_memory(host, gguf_model):
    lines = host("rounds", gguf_model, 200).stdout.splitlines()
    while_open, first, last = ([int(number) for number in line.split()] for line in lines)
    assert all(more > less for more, less in zip(while_open, first, strict=True))
    assert last[1:3] == first[1:3] and last[1] == 1
    # winpthreads gives a mutex an event when it is first contended, in whichever round that is. The handle table's
    # mutex and the runtime's own outlive the models. A leak in any kind of round would add 33 or more.
    assert 0 <= last[0] - first[0] <= 3
    assert last[3] - first[3] < 10 << 20


def test_an_exit_in_mid_reply_is_clean(host, gguf_model):
    assert host("abandon", gguf_model).stderr == b""


def test_visual_cpp_is_refused_with_the_way_out(tool):
    result = subprocess.run([tool("cmake"), "-DMSVC=1", "-P", ROOT / "cmake/Compiler.cmake"], capture_output=True)
    assert result.returncode != 0 and b"cannot be built with Visual C++" in result.stderr and b"MinGW" in result.stderr
