"""What clients of `lodger serve` see, over HTTP on loopback."""

import http.client
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.engines import PLAIN, Lodger, Sample
from bench.workspace import BenchError, failure


@dataclass(frozen=True)
class Reply:
    sent: float
    first_token: float
    last_token: float
    timings: dict[str, Any]


def fresh_prompt(tokens: int, draw: random.Random) -> list[int]:
    """Ids that any of the benchmark's vocabularies has, and that no earlier request began with."""
    return [draw.randrange(100, 30_000) for _ in range(tokens)]


class Server:
    def __init__(self, port: int) -> None:
        self._port = port
        self._draw = random.Random(0)

    def throughput(self, clients: int, prompt: int, generate: int) -> Sample:
        """From the moment that any client has its first token, so the later clients' prompts count against it."""
        prompts = [fresh_prompt(prompt, self._draw) for _ in range(clients)]
        with ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(lambda ids: self._stream(ids, generate + 1), prompts))
        seconds = max(reply.last_token for reply in replies) - min(reply.first_token for reply in replies)
        return {"generation": clients * generate / seconds}

    def repeated_prompt(self, tokens: int, generate: int) -> Sample:
        """The wait for the first token of a prompt that has been sent before, and one decode step after it."""
        prompt = fresh_prompt(tokens, self._draw)
        self._stream(prompt, generate + 1)
        reply = self._stream(prompt, generate + 1)
        return {"first_ms": 1000 * (reply.first_token - reply.sent), "step_ms": reply.timings["generate_ms"] / generate}

    def _stream(self, prompt: list[int], tokens: int) -> Reply:
        body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            sent = time.perf_counter()
            connection.request("POST", "/v1/completions", json.dumps(body))
            # The server sends no chunk before it has a token.
            chunks = [(time.perf_counter(), line) for line in connection.getresponse() if b"{" in line]
        last = json.loads(chunks[-1][1].removeprefix(b"data: "))
        if last.get("timings", {}).get("generated_tokens") != tokens:
            raise BenchError(f"The server did not generate {tokens} tokens: {last}")
        return Reply(sent, chunks[0][0], chunks[-1][0], last["timings"])


@contextmanager
def serve(lodger: Lodger, file: Path) -> Iterator[Server]:
    options = *PLAIN, "--port", "0"
    command = [str(word) for word in ("env", "-u", "LODGER_API_KEY", *lodger.command("serve", file), *options)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
        try:
            assert process.stdout
            if not (url := process.stdout.readline()):
                status = process.wait()
                log.seek(0)
                raise failure(command, status, log.read().decode(errors="replace"))
            yield Server(int(url.rpartition(b":")[2]))
        finally:
            process.kill()
