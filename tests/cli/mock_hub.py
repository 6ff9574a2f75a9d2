"""A stand-in for the Hugging Face hub on loopback, good enough for huggingface_hub too."""

import hashlib
import json
import ssl
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

PAGE_SIZE = 4


def is_lfs(path: str) -> bool:
    return path.endswith((".gguf", ".safetensors", ".bin"))


def git_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def etag(path: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if is_lfs(path) else git_id(data)


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]


class Handler(BaseHTTPRequestHandler):
    server: "MockHub"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        hub = self.server
        hub.requests.append(Request(self.command, unquote(url.path), dict(self.headers)))
        parts = unquote(url.path).removeprefix("/api/models").split("/", 5)[1:]
        repository = "/".join(parts[:2])
        if repository not in hub.repositories or (hub.token and self.headers["Authorization"] != f"Bearer {hub.token}"):
            return self.answer(401, headers={"X-Error-Code": "RepoNotFound"})
        files, commit = hub.repositories[repository], hub.commit(repository)
        with suppress(ConnectionError):
            if parts[2:3] == ["tree"]:
                self.list_files(files, url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
            elif parts[2:3] == ["resolve"]:
                self.send_file(files, commit, parts[4])
            else:
                siblings = [{"rfilename": path} for path in files]
                self.answer(200, json.dumps({"id": repository, "sha": commit, "siblings": siblings}).encode())

    def do_HEAD(self) -> None:
        self.do_GET()

    def list_files(self, files: dict[str, bytes], url_path: str, cursor: int) -> None:
        entries = []
        for path, data in list(files.items())[cursor : cursor + PAGE_SIZE]:
            entry = {"type": "file", "path": path, "size": len(data), "oid": git_id(data)}
            if is_lfs(path):
                entry["lfs"] = {
                    "oid": self.server.false_hash or etag(path, data),
                    "size": len(data),
                    "pointerSize": 134,
                }
            entries.append(entry)
        more = {"Link": f'<{self.server.url}{url_path}?cursor={cursor + PAGE_SIZE}>; rel="next"'}
        self.answer(200, json.dumps(entries).encode(), more if cursor + PAGE_SIZE < len(files) else None)

    def send_file(self, files: dict[str, bytes], commit: str, path: str) -> None:
        if path not in files:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        data = files[path]
        if is_lfs(path) and self.command == "GET" and self.server.faults:
            return self.server.faults.pop(0)(self, data)
        headers = {"ETag": f'"{etag(path, data)}"', "X-Repo-Commit": commit}
        if wanted := self.headers["Range"]:
            start = int(wanted.removeprefix("bytes=").split("-")[0])
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            return self.answer(206, data[start:], headers)
        self.answer(200, data, headers)


Fault = Callable[[Handler, bytes], None]


class MockHub(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.repositories: dict[str, dict[str, bytes]] = {}
        self.requests: list[Request] = []
        # Each of these answers one download of weights, in place of the right answer.
        self.faults: list[Fault] = []
        self.token: str | None = None
        self.false_hash: str | None = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def commit(self, repository: str) -> str:
        return git_id(repr([(path, git_id(data)) for path, data in self.repositories[repository].items()]).encode())

    def downloads(self) -> list[str]:
        return [r.path.split("/", 5)[5] for r in self.requests if "/resolve/" in r.path and r.method == "GET"]


def self_signed(openssl: str, folder: Path) -> tuple[ssl.SSLContext, Path]:
    """A server's TLS settings for loopback, and the certificate that a client has to trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    # Wine looks for the address among the DNS names.
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1,DNS:127.0.0.1"
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


def status(code: int, **headers: str) -> Fault:
    return lambda handler, _: handler.answer(
        code, b"<html>no</html>", {k.replace("_", "-"): v for k, v in headers.items()}
    )


def cut_in_half(handler: Handler, data: bytes) -> None:
    handler.answer(200, data[: len(data) // 2], {"Content-Length": str(len(data))})


def ignore_range(handler: Handler, data: bytes) -> None:
    handler.answer(200, data)


def wrong_range(handler: Handler, data: bytes) -> None:
    handler.answer(206, data[1:], {"Content-Range": f"bytes 1-{len(data) - 1}/{len(data)}"})


def flip_a_bit(handler: Handler, data: bytes) -> None:
    handler.answer(200, data[:-1] + bytes([data[-1] ^ 1]))


def too_long(handler: Handler, data: bytes) -> None:
    handler.answer(200, data + b"more")


class Stall:
    """Sends half of the file, and the rest once `go_on` is set."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.go_on = threading.Event()

    def __call__(self, handler: Handler, data: bytes) -> None:
        cut_in_half(handler, data)
        self.reached.set()
        self.go_on.wait(20)
        handler.wfile.write(data[len(data) // 2 :])
