"""WinHTTP, and a hub cache without symbolic links."""

import base64
import hashlib
import re
import shutil
import signal
import ssl
import struct
import time
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from huggingface_hub import scan_cache_dir, try_to_load_from_cache

from tests.cli import mock_hub
from tests.cli.mock_hub import MockHub, Stall
from tests.cli.test_hub_downloads import DEFAULT, assert_no_model, blobs, pulled, ranges


@pytest.fixture
def proxy(hub):
    with MockHub() as server:
        server.repositories = hub.repositories
        yield server


def test_files_lie_in_the_snapshot_where_huggingface_hub_finds_them(lodger, hub, tmp_path):
    files = hub.repositories["org/folder"]
    files["special_tokens_map.json"] = files["added_tokens.json"] = b"{}"  # one blob for two files
    snapshot = pulled(lodger, "org/folder")
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()}.items() < files.items()
    assert (snapshot / "added_tokens.json").exists() and (snapshot / "special_tokens_map.json").exists()
    assert not blobs(lodger) and not any(path.is_symlink() for path in tmp_path.rglob("*"))
    cache = tmp_path / "hf" / "hub"
    assert try_to_load_from_cache("org/folder", "config.json", cache) == str(snapshot / "config.json")
    assert not scan_cache_dir(cache).warnings
    hub.requests.clear()
    assert pulled(lodger, "org/folder") == snapshot
    assert lodger.json("quantize", "org/folder", "out.gguf", "--quant", "Q8_0")["bytes"]
    assert not hub.downloads() and not blobs(lodger)


def test_a_blob_that_a_link_leads_to_stays(lodger, linux, hub, tmp_path):
    linux.environment = {"HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}
    old = pulled(linux)
    hub.repositories["org/gguf"]["README.md"] = b"A new commit."
    new = pulled(lodger)
    assert old.is_symlink() and not new.is_symlink() and new.read_bytes() == old.read_bytes()
    assert hub.downloads() == [DEFAULT]


@pytest.mark.parametrize("name", ["aux.Q4_K_M.gguf", "COM1/m-Q4_K_M.gguf", "a?-Q4_K_M.gguf", "end./m-Q4_K_M.gguf"])
def test_a_name_that_windows_cannot_store_is_refused(lodger, hub, name):
    hub.repositories["org/odd"] = {name: b"x"}
    assert f"{name}, but Windows allows no file that name" in lodger.error("pull", "org/odd")
    assert not hub.downloads()


def test_backslashes_and_drives_cannot_leave_the_cache(lodger, hub, tmp_path):
    names = ["..\\..\\..\\..\\..\\out-Q4_K_M.gguf", "Z:out-Q4_K_M.gguf", ".. /out-Q4_K_M.gguf", "m:out-Q4_K_M.gguf"]
    hub.repositories["org/odd"] = dict.fromkeys(names, b"x")
    assert "no GGUF file" in lodger.error("pull", "org/odd")
    assert not hub.downloads() and not list(tmp_path.rglob("*out*"))


def test_locks_are_those_of_python(lodger, host, hub, gguf_model, tmp_path):
    lock = tmp_path / f"hf/hub/.locks/models--org--gguf/{mock_hub.etag(DEFAULT, gguf_model.read_bytes())}.lock"
    lock.parent.mkdir(parents=True)
    hub.faults = [stall := Stall()]
    with host.start("lock", lock) as holder:
        assert holder.stdout.readline().strip() == b"ready"
        with lodger.start("pull", "org/gguf") as pull:
            assert b"Waiting for another program" in pull.stderr.readline()
            holder.communicate(timeout=30)
            assert stall.reached.wait(30)
            assert host("lock", lock).stdout.strip() == b"taken"
            stall.go_on.set()
            assert pull.wait(30) == 0


def test_a_finished_download_outlasts_a_virus_scanner(lodger, host, hub, gguf_model, tmp_path):
    data = gguf_model.read_bytes()
    part = tmp_path / f"hf/hub/models--org--gguf/blobs/{mock_hub.etag(DEFAULT, data)}.incomplete"
    part.parent.mkdir(parents=True)
    part.write_bytes(data)
    with host.start("scan", part) as scanner:
        assert scanner.stdout.readline().strip() == b"ready"
        error = lodger.error("pull", "org/gguf")
        assert "Cannot rename" in error and "close that program" in error
        scanner.communicate(timeout=30)
    assert pulled(lodger).read_bytes() == data and not hub.downloads()


def test_ctrl_c_ends_a_stalled_download_which_then_resumes(lodger, hub, gguf_model):
    half = gguf_model.stat().st_size // 2
    hub.faults = [stall := Stall()]
    with lodger.start("pull", "org/gguf") as process:
        while process.poll() is None and [path.stat().st_size for path in blobs(lodger)] != [half]:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == 130
    stall.go_on.set()
    assert_no_model(lodger)
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    assert ranges(hub) == [None, f"bytes={half}-"]


def test_silence_counts_as_a_broken_connection(lodger, hub, gguf_model):
    hub.faults = [stall := Stall()]
    lodger.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    assert b"Nothing arrived for 1 s. Trying again." in lodger("pull", "org/gguf").stderr
    stall.go_on.set()
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()


@pytest.mark.parametrize(
    "location", [f"/org/gguf/resolve/x/{DEFAULT}?a=%2F+b", "//{host}/org/gguf/resolve/x/" + DEFAULT, DEFAULT, "?a#b"]
)
def test_a_relative_redirect(lodger, hub, gguf_model, location):
    seen = []
    location = location.format(host=hub.url.removeprefix("http://"))
    hub.faults = [
        mock_hub.status(307, Location=location),
        lambda handler, data: (seen.append(handler.path), handler.answer(200, data)),
    ]
    assert pulled(lodger).read_bytes() == gguf_model.read_bytes()
    expected = urlsplit(urljoin(f"{hub.url}/org/gguf/resolve/{hub.commit('org/gguf')}/{DEFAULT}", location))
    assert seen == [expected._replace(scheme="", netloc="", fragment="").geturl()]


def test_the_proxy_variables(lodger, hub, proxy, tmp_path):
    lodger.environment["ALL_PROXY"] = proxy.url.replace("http://", "me:p%40ss@")
    proxy.faults = [mock_hub.status(407, Proxy_Authenticate='Basic realm="mock"')]
    pulled(lodger)
    assert not hub.requests
    assert proxy.requests[-1].headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    shutil.rmtree(tmp_path / "hf")
    lodger.environment["NO_PROXY"] = "example.invalid, 127.0.0.1"
    proxy.requests.clear()
    pulled(lodger)
    assert hub.downloads() == [DEFAULT] and not proxy.requests
    lodger.environment |= {"NO_PROXY": "", "ALL_PROXY": proxy.url.replace("http", "socks5")}
    assert "ALL_PROXY must have the form" in lodger.error("pull", "org/gguf")


def test_https_trusts_only_windowss_certificates(lodger, wine, hub, tool, tmp_path):
    tls, certificate = mock_hub.self_signed(tool("openssl"), tmp_path)

    # The store keeps a certificate in the registry as property 32 with encoding 1, under its SHA-1.
    der = ssl.PEM_cert_to_DER_cert(certificate.read_text())
    entry = rf"HKCU\Software\Microsoft\SystemCertificates\Root\Certificates\{hashlib.sha1(der).hexdigest().upper()}"
    blob = struct.pack("<III", 32, 1, len(der)) + der
    registry = wine.command(Path("reg"), tmp_path)
    with MockHub(tls) as secure:
        secure.repositories = hub.repositories
        lodger.environment["HF_ENDPOINT"] = secure.url
        assert "certificate store" in lodger.error("pull", "org/gguf")
        registry("add", entry, "/v", "Blob", "/t", "REG_BINARY", "/d", blob.hex())
        try:
            assert pulled(lodger).name == DEFAULT
        finally:
            registry("delete", entry, "/f")


def test_winhttp_is_loaded_late_and_only_from_the_system(lodger, hub, windows_bin, tmp_path):
    lodger.executable = shutil.copytree(windows_bin, tmp_path / "bin") / "lodger.exe"
    for folder in (tmp_path, tmp_path / "bin"):
        shutil.copy(windows_bin / "lodger.dll", folder / "winhttp.dll")
    lodger.environment["WINEDEBUG"] = "-all,+loaddll,+file"
    assert b"winhttp.dll" not in lodger("list").stderr
    tried = re.findall(r'L"([^"]*winhttp\.dll)"', lodger("pull", "org/gguf").stderr.decode())
    assert any("system32" in path for path in tried) and not any("Z:" in path for path in tried)
