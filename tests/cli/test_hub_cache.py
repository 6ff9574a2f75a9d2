"""The cache on disk: list, rm, offline use, and sharing it with huggingface_hub."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import scan_cache_dir

ONE_TOKEN = ["hi", "--max-tokens", 1]


@pytest.fixture
def theirs(lodger, hub):
    """Makes calls of huggingface_hub, in a process of its own because it reads its endpoint when it is imported."""

    def call(*calls):
        script = "import huggingface_hub as hf\n" + "".join(f"print(hf.{call})\n" for call in calls)
        environment = lodger.environment | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).splitlines()

    return call


def listed(lodger):
    return {entry["name"]: entry for entry in lodger.json("list")["models"]}


def test_huggingface_hub_uses_what_we_downloaded(lodger, hub, theirs, tmp_path):
    snapshot = Path(lodger("pull", "org/folder").stdout.decode().removesuffix("\n"))
    hub.requests.clear()
    paths = theirs(
        "hf_hub_download('org/folder', 'model.safetensors', local_files_only=True)", "snapshot_download('org/folder')"
    )
    assert paths == [str(snapshot / "model.safetensors"), str(snapshot)]
    assert sorted(hub.downloads()) == ["README.md", "pytorch_model.bin"]
    report = scan_cache_dir(tmp_path / "hf" / "hub")
    assert not report.warnings and [list(repository.refs) for repository in report.repos] == [["main"]]


def test_we_use_what_huggingface_hub_downloaded(lodger, hub, theirs):
    theirs("snapshot_download('org/folder')", "hf_hub_download('org/gguf', 'tiny-Q8_0.gguf')")
    hub.requests.clear()
    assert set(listed(lodger)) == {"org/folder", "org/gguf:Q8_0"}
    for name in ("org/folder", "org/gguf:q8_0"):
        assert lodger.json("run", name, *ONE_TOKEN)["tokens"]
    assert not hub.requests
    lodger("pull", "org/folder")
    assert not hub.downloads()


def test_a_part_of_a_folder_is_completed(lodger, hub, theirs):
    names = ("config.json", "model.safetensors", "tokenizer.json")
    theirs(*(f"hf_hub_download('org/folder', '{name}')" for name in names))
    hub.requests.clear()
    assert lodger.json("run", "org/folder", *ONE_TOKEN)["tokens"]
    assert hub.downloads() == ["tokenizer_config.json"]


def test_a_cache_without_links(lodger, hub, tmp_path):
    lodger("pull", "org/gguf")
    shutil.copytree(tmp_path / "hf", tmp_path / "copy", ignore=shutil.ignore_patterns("blobs", "trees"))
    lodger.environment["HF_HOME"] = str(tmp_path / "copy")
    hub.requests.clear()
    assert lodger.json("run", "org/gguf", *ONE_TOKEN)["tokens"]
    lodger("pull", "org/gguf")
    assert not hub.downloads()


def test_a_cached_model_runs_without_the_hub(lodger, hub):
    lodger("pull", "org/folder")
    hub.requests.clear()
    for offline in ("0", "1"):
        lodger.environment["HF_HUB_OFFLINE"] = offline
        assert lodger("run", "org/folder:q8_0", *ONE_TOKEN).stderr == b""
    assert "HF_HUB_OFFLINE" in lodger.error("run", "org/gguf", "hi")
    assert "HF_HUB_OFFLINE" in lodger.error("pull", "org/folder")
    assert not hub.requests


def test_only_pull_moves_to_a_new_commit(lodger, hub):
    old = lodger.json("pull", "org/folder")["path"]
    hub.repositories["org/folder"]["generation_config.json"] = b'{"top_k": 7}'
    hub.requests.clear()
    assert lodger.json("inspect", "org/folder")["defaults"]["top_k"] == 0
    assert lodger.json("pull", "org/folder")["path"] != old
    assert lodger.json("inspect", "org/folder")["defaults"]["top_k"] == 7
    assert hub.downloads() == ["generation_config.json"]


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "$HOME/home"}, "home/hub"),
        ({"HF_HOME": "~/home", "HF_HUB_CACHE": "~/own"}, "own"),
    ],
)
def test_where_the_cache_is(lodger, hub, tmp_path, variables, folder):
    del lodger.environment["HF_HOME"]
    lodger.environment |= variables
    assert lodger.json("pull", "org/gguf")["path"].startswith(f"{tmp_path}/{folder}/models--org--gguf/snapshots/")


def test_list_and_rm(lodger, hub, gguf_model, tmp_path):
    assert listed(lodger) == {} and lodger("list").stdout == b""
    for name in ("org/folder", "org/gguf", "org/gguf:Q8_0"):
        lodger("pull", name)
    size = gguf_model.stat().st_size
    assert listed(lodger)["org/gguf:Q4_K_M"]["bytes"] == size
    rows = [line.split() for line in lodger("list").stdout.decode().splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [
        ("org/folder", "safetensors"),
        ("org/gguf:Q4_K_M", "gguf"),
        ("org/gguf:Q8_0", "gguf"),
    ]

    assert lodger.json("rm", "org/gguf:q4_k_m") == {"freed_bytes": size}
    assert set(listed(lodger)) == {"org/folder", "org/gguf:Q8_0"}
    assert not scan_cache_dir(tmp_path / "hf" / "hub").warnings
    lodger("rm", "org/gguf:Q8_0", "org/folder")
    assert not list(tmp_path.glob("hf/hub/models--*"))


def test_rm_frees_packed_weights_when_asked(lodger, hub, tmp_path):
    lodger.environment["LODGER_CACHE"] = str(tmp_path / "ours")
    lodger("run", "org/folder:q8_0", *ONE_TOKEN)
    size = sum(path.stat().st_size for path in tmp_path.glob("ours/packed/*"))
    (stranger := tmp_path / "ours/packed/notes.txt").touch()
    assert b"lodger rm --packed" in lodger("rm", "org/folder").stderr
    assert lodger.json("rm", "--packed") == {"freed_bytes": size} and size > 0
    assert list(stranger.parent.iterdir()) == [stranger]


@pytest.mark.parametrize("absent", ["org/other", "org/folder:Q8_0"])
def test_rm_removes_nothing_if_a_name_is_wrong(lodger, hub, absent):
    lodger("pull", "org/folder")
    assert f"{absent} is not in the cache" in lodger.error("rm", "org/folder", absent)
    assert set(listed(lodger)) == {"org/folder"}


@pytest.mark.parametrize("quants", [("", ""), (":Q8_0", ":q8_0"), (":Q8_0", ""), ("", ":Q8_0")])
def test_rm_takes_names_that_overlap(lodger, hub, quants):
    lodger("pull", "org/gguf:Q8_0")
    lodger("rm", *(f"org/gguf{quant}" for quant in quants))
    assert listed(lodger) == {}
