"""Downloads from a mock hub: what is fetched, and what happens when that goes wrong."""

import dataclasses
import json
import resource
import signal
import socket
from pathlib import Path

import pytest

from tests.cli import mock_hub
from tests.cli.mock_hub import MockHub, Stall
from tests.cli.tiny import TINY, UNIGRAM

DEFAULT = "tiny-Q4_K_M.gguf"


def pulled(lodger, name="org/gguf", *flags):
    return Path(lodger.json("pull", name, *flags)["path"])


def blobs(lodger):
    return list(lodger.folder.glob("hf/hub/*/blobs/*"))


def assert_no_model(lodger):
    assert not list(lodger.folder.glob("hf/hub/*/snapshots/*/*"))
    assert all(path.suffix == ".incomplete" for path in blobs(lodger))
    assert not [entry for entry in lodger.json("list")["models"] if entry["format"]]


def ranges(hub):
    return [request.headers.get("Range") for request in hub.requests if request.path.endswith(".gguf")]


def test_run_fetches_only_what_the_model_needs(lodger, hub, model):
    flags = ["hi", "--temperature", 0, "--max-tokens", 8]
    assert lodger("run", "org/folder", *flags).stdout == lodger("run", model, *flags).stdout
    assert sorted(hub.downloads()) == sorted(path.name for path in model.iterdir())


def test_text_commands_fetch_no_weights(lodger, hub):
    assert lodger.json("tokenize", "org/folder", stdin=b"I")["tokens"] == [40]
    assert b"weights are not downloaded" in lodger("inspect", "org/folder").stderr
    assert "model.safetensors" not in hub.downloads()
    assert lodger.json("run", "org/folder", "hi", "--max-tokens", 1)["tokens"]


@pytest.mark.parametrize("flag", [("--quant", "q9"), ("--threads", 0), ("--top-p", 2)])
def test_a_wrong_flag_costs_no_download(lodger, hub, flag):
    lodger.error("run", "org/folder", "hi", *flag, status=2)
    assert not hub.downloads()


@pytest.mark.parametrize("setting", [{"model_type": "odd"}, {"quantization_config": {"quant_method": "odd"}}])
def test_a_model_that_cannot_run_costs_no_download(lodger, hub, setting):
    files = hub.repositories["org/folder"]
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | setting).encode()
    for command in (["run", "org/folder", "hi"], ["quantize", "org/folder", "out.gguf", "--quant", "Q8_0"]):
        message = lodger.error(*command)
        assert message.startswith("lodger: org/folder/config.json ") and '"odd"' in message
    assert hub.downloads() == ["config.json"]
    assert lodger.json("tokenize", "org/folder", stdin=b"I")["tokens"] == [40]
    assert (pulled(lodger, "org/folder") / "model.safetensors").exists()


def test_a_tokenizer_that_cannot_be_read_costs_no_weights_and_the_check_leaves_nothing(lodger, hub, tmp_path):
    hub.repositories["org/folder"]["tokenizer.json"] = UNIGRAM
    assert "Unigram" in lodger.error("run", "org/folder", "hi")
    assert "model.safetensors" not in hub.downloads()
    assert not list(tmp_path.glob("hf/**/*.json"))


def test_a_small_files_hash_cannot_lead_out_of_the_cache(lodger, hub, tmp_path, monkeypatch):
    files, honest = hub.repositories["org/folder"].values(), mock_hub.git_id
    monkeypatch.setattr(mock_hub, "git_id", lambda data: "../../../outside/x" if data in files else honest(data))
    assert "no valid hash" in lodger.error("run", "org/folder", "hi")
    assert not list(tmp_path.rglob("outside"))


def test_no_message_shows_the_password_of_a_mirror(lodger, hub):
    lodger.environment["HF_ENDPOINT"] = hub.url.replace("//", "//me:secret@")
    message = lodger.error("pull", "org/absent")
    assert hub.url in message and "secret" not in message


def test_quant_picks_a_file(lodger, hub):
    names = ["m.Q4_K.gguf", "m.Q4_K_M.gguf", "m.BF16.gguf", "m.F16.gguf", "mmproj-F16.gguf", "é 模/m #1.Q2_K.gguf"]
    parts = [f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
    hub.repositories["org/many"] = {name: name.encode() for name in names + parts}
    for quant, name in {"": names[1], ":q4_k": names[0], ":F16": names[3], ":Q2_K": names[5]}.items():
        assert pulled(lodger, "org/many" + quant).read_text(encoding="utf-8") == name
    assert pulled(lodger, "org/many", "--quant", "q8_0").read_text() == parts[0]
    assert sorted(hub.downloads()[-2:]) == parts
    message = lodger.error("pull", "org/many:Q5_0")
    assert "has no Q5_0 file" in message and "BF16, F16, Q4_K, Q4_K_M" in message


def test_quantize_fetches_the_unquantised_file(lodger, hub, gguf_model):
    hub.repositories["org/gguf"]["tiny-F32.gguf"] = gguf_model.read_bytes()
    assert lodger.json("quantize", "org/gguf", "out.gguf", "--quant", "Q8_0")["bytes"] < gguf_model.stat().st_size / 3
    assert hub.downloads() == ["tiny-F32.gguf"]


def test_shards(lodger, hub, tmp_path):
    folder = dataclasses.replace(TINY, shards=3).write(tmp_path / "sharded")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.repositories["org/sharded"] = files | {"consolidated.safetensors": b"unwanted"}
    assert {path.name: path.read_bytes() for path in pulled(lodger, "org/sharded").iterdir()} == files


def test_hashes_at_every_length_of_the_last_block(lodger, hub, model):
    files = {f"additional_chat_templates/{size}.jinja": b"x" * size for size in range(44, 60)}
    hub.repositories["org/folder"] |= files | {"added_tokens.json": b""}
    assert len(list(pulled(lodger, "org/folder").glob("*/*.jinja"))) == len(files)
    for size in (0, 55, 56, 63, 64, 65):
        hub.repositories["org/gguf"][DEFAULT] = b"x" * size
        assert pulled(lodger).stat().st_size == size


def test_a_broken_connection_is_resumed(lodger, hub, gguf_model):
    hub.faults = [mock_hub.cut_in_half]
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    assert ranges(hub) == [None, f"bytes={gguf_model.stat().st_size // 2}-"]


@pytest.mark.parametrize(
    "faults",
    [
        [mock_hub.cut_in_half, mock_hub.ignore_range],
        [mock_hub.cut_in_half, mock_hub.wrong_range],
        [mock_hub.flip_a_bit],
        [mock_hub.status(503)],
        [mock_hub.status(429, Retry_After="0")],
    ],
)
def test_a_fault_that_passes_does_no_harm(lodger, hub, gguf_model, faults):
    hub.faults = list(faults)
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    assert not hub.faults and len(blobs(lodger)) == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (mock_hub.flip_a_bit, "SHA-256 hash is not the one"),
        (mock_hub.too_long, "sent more than"),
        (mock_hub.status(403, X_Error_Code="GatedRepo"), "is gated"),
        (mock_hub.status(302, Location=f"/org/gguf/resolve/main/{DEFAULT}"), "redirected more than 10 times"),
    ],
)
def test_a_fault_that_lasts_leaves_no_model(lodger, hub, gguf_model, fault, cause):
    hub.faults = [fault] * 20
    assert cause in lodger.error("pull", "org/gguf")
    assert_no_model(lodger)
    hub.faults = []
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()


def test_a_full_disk_leaves_nothing(lodger, hub):
    small_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))}
    assert "Make room" in lodger.error("pull", "org/gguf", **small_disk)
    assert not blobs(lodger)
    assert_no_model(lodger)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, None)])
def test_progress_shows_and_a_stopped_download_resumes(lodger, hub, gguf_model, number, status):
    hub.faults = [stall := Stall()]
    with lodger.in_terminal("pull", "org/gguf") as terminal:
        terminal.expect(rf"Downloading {DEFAULT} \[=+ +\] (49|50)%  of [0-9.]+ kB, ")
        terminal.kill(number)
        terminal.read()
        assert terminal.wait() == status
    stall.go_on.set()
    assert_no_model(lodger)
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    assert ranges(hub) == [None, f"bytes={gguf_model.stat().st_size // 2}-"]


def test_two_pulls_at_once_download_once(lodger, hub):
    hub.faults = [stall := Stall()]
    with lodger.start("pull", "org/gguf") as first:
        assert stall.reached.wait(30)
        with lodger.start("pull", "org/gguf") as second:
            assert b"Waiting for another program" in second.stderr.readline()
            stall.go_on.set()
            assert first.communicate(timeout=30)[0] == second.communicate(timeout=30)[0]
    assert (first.returncode, second.returncode, hub.downloads()) == (0, 0, [DEFAULT])


def test_pull_repairs_a_damaged_file(lodger, hub, gguf_model):
    path = pulled(lodger)
    path.write_bytes(bytes(path.stat().st_size))
    assert b"is damaged" in lodger("pull", "org/gguf").stderr
    assert path.read_bytes() == gguf_model.read_bytes()


def test_the_token_goes_to_the_hub_and_not_where_it_redirects(lodger, hub, gguf_model):
    hub.token = "hf_test"
    assert "set HF_TOKEN" in lodger.error("pull", "org/gguf")
    lodger.environment["HF_TOKEN"] = hub.token
    with MockHub() as store:
        store.repositories = hub.repositories
        hub.faults = [mock_hub.status(302, Location=f"{store.url}/org/gguf/resolve/main/{DEFAULT}?signed")]
        assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    assert [request.headers.get("Authorization") for request in store.requests] == [None]


def test_the_token_file_as_notepad_saves_it(lodger, hub, tmp_path):
    hub.token = "hf_test"
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf" / "token").write_bytes("hf_test\r\n".encode("utf-8-sig"))
    assert pulled(lodger).name == DEFAULT


def test_https_checks_the_certificate_and_stays_encrypted(lodger, hub, tool, tmp_path):
    tls, certificate = mock_hub.self_signed(tool("openssl"), tmp_path)
    with MockHub(tls) as secure:
        secure.repositories = hub.repositories
        lodger.environment["HF_ENDPOINT"] = secure.url
        assert "SSL_CERT_FILE" in lodger.error("pull", "org/gguf")
        lodger.environment["SSL_CERT_FILE"] = str(certificate)
        secure.faults = [mock_hub.status(302, Location=f"{hub.url}/org/gguf/resolve/main/{DEFAULT}")]
        assert "not encrypted" in lodger.error("pull", "org/gguf")
        assert pulled(lodger).name == DEFAULT
    assert not hub.requests


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxy(lodger, hub, variable):
    with MockHub() as proxy:
        proxy.repositories = hub.repositories
        lodger.environment[variable] = proxy.url
        assert pulled(lodger).name == DEFAULT
    assert proxy.downloads() == [DEFAULT] and not hub.requests


def test_a_hub_out_of_reach(lodger, hub):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        lodger.environment["HF_ENDPOINT"] = url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"Cannot download from {url}" in lodger.error("run", "org/gguf", "hi")


def test_names_from_the_hub_cannot_leave_the_cache(lodger, hub, tmp_path):
    hub.repositories["org/odd"] = {"../../../../../out-Q4_K_M.gguf": b"x"}
    assert "no GGUF file" in lodger.error("pull", "org/odd")
    hub.false_hash = "../../../../out"
    assert "no valid hash" in lodger.error("pull", "org/gguf")
    assert not hub.downloads() and not list(tmp_path.rglob("out*"))
