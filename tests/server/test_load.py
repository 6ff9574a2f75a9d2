"""2,000 mixed requests from 32 clients, of which a fifth disconnect."""

import os
import random
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.server.bodies import CHAT, GENERATING, body_for, text_of
from tests.support.serving import Server, wait_until

MIB = 1 << 20
# A sanitizer keeps freed memory for a while, and records of its own.
SANITIZED = "san" in os.environ.get("LODGER_BUILD", "")


def mixture():
    """Many prompts share a beginning, so that the cache is hit, missed and evicted."""
    draw = random.Random(9)
    texts = ["".join(draw.choices("abc de", k=length)) for length in (40, 150, 300)]
    requests = []
    for index in range(100):
        route, text = GENERATING[index % 4], draw.choice(texts)[: draw.randrange(1, 300)] + str(index)
        more = {"stream": draw.random() < 0.5, "temperature": draw.choice([0, 1]), "seed": index}
        more |= {"regex": "[a-f]{30}"} if index % 9 == 0 else {}
        requests.append((route, body_for(route, text, draw.randrange(1, 30), **more)))
    for index in range(8):
        requests.append(("/v1/embeddings", {"input": [texts[0][:index], texts[1]]}))
        requests.append(("/v1/rerank", {"query": texts[0][index:], "documents": texts[:2], "truncate": True}))
        requests.append(("/tokenize", {"content": texts[2][index:]}))
    return [*requests, (CHAT, b'{"messages": ['), (CHAT, body_for(CHAT, "x" * 2000))]


def test_no_wrong_answer_no_server_error_and_flat_memory(command, tiny_models):
    requests = mixture()

    def outcome(server, index):
        route, body = requests[index]
        answer = server.ask(route, body)
        return answer.status, text_of(route, answer) if route in GENERATING and answer.status == 200 else answer.body

    def leave(server, index):
        route = GENERATING[index % 4]
        connection = server.send(route, body_for(route, f"Gone {index} " * (index % 20 + 1), 400, stream=index % 3 > 0))
        time.sleep(index % 7 * 0.004)
        if index % 2:
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # a reset
        connection.close()

    arguments = [*tiny_models, "--threads", 1, "--context", 1024]
    with Server(command, *arguments) as quiet:
        alone = [outcome(quiet, index) for index in range(len(requests))]
    assert [status for status, _ in alone] == [200] * (len(requests) - 2) + [400] * 2

    with Server(command, *arguments) as server, ThreadPoolExecutor(32) as clients:
        process = Path(f"/proc/{server.process.pid}")

        def is_right(number):
            index = random.Random(number).randrange(len(requests))
            if number % 5 == 0:
                return leave(server, number // 5) is None
            return outcome(server, index) == alone[index]

        def run(numbers):
            assert [
                number for number, right in zip(numbers, clients.map(is_right, numbers), strict=True) if not right
            ] == []
            wait_until(lambda: server.metric("requests_active") == server.metric("replies_running") == 0)
            wait_until(lambda: len(list((process / "fd").iterdir())) < 16)
            return 1024 * int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1])

        warm, end = run(range(600)), run(range(600, 2000))
        print(f"{warm / MIB:.1f} MiB after 600 requests, and {end / MIB:.1f} MiB after 2,000")
        assert SANITIZED or end < warm + 4 * MIB
        assert server.metric("requests_total", status="500") == 0
        assert server.metric("requests_total", status="499") > 200
        server.process.terminate()
        assert server.process.wait(60) == 0
