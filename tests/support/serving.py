"""Starts `lodger serve` on a loopback port that the system chooses, and talks to that port alone."""

import http.client
import json
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.cli.command import TIMEOUT_SECONDS, Lodger


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)


def events_of(response: http.client.HTTPResponse) -> Iterator[Any]:
    """The JSON of each server-sent event, as it arrives."""
    for line in response:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:])


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def events(self) -> list[Any]:
        return [json.loads(line[6:]) for line in self.body.split(b"\n") if line.startswith(b"data: {")]


class Server:
    def __init__(self, lodger: Lodger, *arguments: object, **options: Any) -> None:
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = lodger.start("serve", *arguments, "--port", 0, stderr=self._log, **options)
        assert self.process.stdout
        self.url = self.process.stdout.readline().decode().strip()
        if not self.url.startswith("http://127.0.0.1:"):
            self.process.kill()
            raise AssertionError(self.url + self.log)
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, self._log:
            self.process.kill()
            assert "Sanitizer" not in self.log, self.log

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def socket(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT_SECONDS)

    def send(self, path: str, body: object = None, method: str = "", **headers: str) -> http.client.HTTPConnection:
        """A GET, or a POST if there is a body. The response is left to the caller."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, data, named)
        return connection

    def ask(self, path: str, body: object = None, method: str = "", **headers: str) -> Answer:
        connection = self.send(path, body, method, **headers)
        try:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def json(self, path: str, body: object = None, **headers: str) -> Any:
        answer = self.ask(path, body, **headers)
        assert answer.status == 200, answer.body
        return answer.json

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels, as Prometheus' own parser reads them."""
        from prometheus_client.parser import text_string_to_metric_families

        families = list(text_string_to_metric_families(self.ask("/metrics").body.decode()))
        assert any(f"lodger_{name}".startswith(family.name) for family in families), name
        samples = [sample for family in families for sample in family.samples if sample.name == f"lodger_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    # Both SDKs check each response against their types, and heed no proxy variable.
    def openai(self, key: str = "none") -> Any:
        import openai

        client = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, http_client=client, max_retries=0, _strict_response_validation=True
        )

    def anthropic(self, key: str = "none") -> Any:
        import anthropic

        client = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(
            base_url=self.url, api_key=key, http_client=client, max_retries=0, _strict_response_validation=True
        )
