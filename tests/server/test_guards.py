"""Who may call, and what a client cannot make the server do or say."""

import http.client
import resource
import select
import time
from contextlib import ExitStack

import pytest

from tests.server.bodies import CHAT, ENDLESS, MESSAGES, body_for, refusal
from tests.support.serving import Server, wait_until

KEY = "s3cret%41+/="


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


@pytest.mark.parametrize("by_flag", [False, True])
def test_the_key_guards_everything_but_health_and_the_page(lodger, model, by_flag):
    lodger.environment["LODGER_API_KEY"] = "overridden" if by_flag else KEY
    with Server(lodger, f"tiny={model}", *["--api-key", KEY] * by_flag) as server:
        for wrong in ("", KEY[:-1], KEY + KEY, KEY.upper(), "overridden"):
            for headers in ({"Authorization": f"Bearer {wrong}"}, {"X-Api-Key": wrong}):
                assert server.ask("/v1/models", **headers).status == 401
        for path, body in (
            (CHAT, {}),
            (MESSAGES, {}),
            ("/tokenize", {}),
            ("/metrics", None),
            ("/v1/models/tiny", None),
        ):
            answer = server.ask(path, body)
            assert (answer.status, answer.json["error"]["type"]) == (401, "authentication_error")
        assert server.ask("/health").status == server.ask("/").status == 200
        assert server.openai(KEY).models.retrieve("tiny").id == server.anthropic(KEY).models.retrieve("tiny").id
        assert KEY not in server.log


def test_only_known_names_and_bare_addresses_are_accepted_as_the_host(server):
    for host in ("localhost", f"LOCALHOST:{server.port}", "127.0.0.1:1", "[::1]:8080"):
        assert server.ask("/health", Host=host).status == 200
    for host in ("site.test", "localhost.site.test", "127.0.0.1.site.test:80", "site.test:80@localhost"):
        assert "--allow-host" in refusal(server.ask("/", Host=host), 403)


def test_other_sites_are_refused_and_get_no_cors_header(server):
    assert server.ask(CHAT, body_for(CHAT), Origin=server.url).status == 200
    for origin in ("http://site.test", "null", "http://127.0.0.1:1", server.url + ".site.test"):
        for answer in (
            server.ask(CHAT, body_for(CHAT), Origin=origin),
            server.ask(CHAT, None, "OPTIONS", Origin=origin),
        ):
            assert "--allow-origin" in refusal(answer, 403)
            assert not any(name.startswith("Access-Control") for name in answer.headers)


def test_a_host_and_an_origin_can_be_allowed(lodger, model):
    origin = "https://app.test:3000"
    with Server(lodger, model, "--allow-host", "Chat.test", "--allow-origin", origin + "/", "--api-key", KEY) as server:
        assert server.ask("/health", Host="chat.test:443", Origin="https://chat.test:443").status == 200
        preflight, refused = server.ask(CHAT, None, "OPTIONS", Origin=origin), server.ask(CHAT, {}, Origin=origin)
        assert (preflight.status, refused.status) == (204, 401)
        assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
        assert {each.headers["Access-Control-Allow-Origin"] for each in (preflight, refused)} == {origin}
        assert server.ask("/health", Origin="https://app.test").status == 403


@pytest.mark.parametrize(
    ("options", "warned"), [(["0.0.0.0"], True), (["0.0.0.0", "--api-key", KEY], False), (["::1"], False)]
)
def test_listening_beyond_loopback_with_no_key_is_warned_of(lodger, options, warned):
    """The model is missing, so it ends before it opens a socket."""
    message = lodger.error("serve", "absent.gguf", "--port", 0, "--host", *options)
    assert "does not exist" in message and ("anyone who can reach" in message) == warned


def test_a_request_can_name_only_a_served_model(server, gguf_model):
    for name in (str(gguf_model), "../tiny", "org/folder", f"{server.url}/tiny.gguf", ""):
        assert '"tiny"' in refusal(server.ask(CHAT, body_for(CHAT, model=name)), 404)


def test_the_page_is_the_folders_files_under_a_strict_policy(server, pytestconfig):
    files = sorted((pytestconfig.rootpath / "apps/server/page").iterdir())
    assert [server.ask(f"/{file.name}").body for file in files] == [file.read_bytes() for file in files]
    page = server.ask("/")
    assert page.body == server.ask("/index.html").body and page.headers["Content-Type"].startswith("text/html")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert server.ask("/../page.cpp").status == server.ask("/" + "a" * 8000, {}).status == 404


def test_a_wrong_path_or_method_gets_a_hint(server):
    for path in ("/chat/completions", "/v1" + CHAT):
        assert f"Did you mean {CHAT}?" in refusal(server.ask(path, {}), 404)
    answer = server.ask(CHAT)
    assert (answer.status, answer.headers["Allow"]) == (405, "POST")


def test_users_text_reaches_no_log_header_or_metric(server):
    secret = "Zq7\r\nX-Zq7: 1"
    answers = [
        server.ask(CHAT, body_for(CHAT, secret, stream=True, user=secret)),
        server.ask(CHAT, body_for(CHAT, model=secret)),
        server.ask(CHAT, {secret: 1, "messages": secret}),
        server.ask(CHAT, secret.encode()),
        server.ask("/Zq7%0d%0aX-Zq7:%201", X_Request_Id="Zq7", Origin="Zq7"),
        server.ask("/v1/models/Zq7"),
        server.ask("/Zq7"),
    ]
    assert [answer.status for answer in answers] == [200, 404, 400, 400, 403, 404, 404]
    seen = server.log + server.ask("/metrics").body.decode() + "".join(str(answer.headers) for answer in answers)
    assert "zq7" not in seen.lower()


def test_a_large_or_compressed_body_is_refused(server):
    large = b" " * (17 << 20)
    assert "16,777,216" in refusal(server.ask(CHAT, large), 413)
    chunked = http.client.HTTPConnection("127.0.0.1", server.port)
    chunked.request("POST", CHAT, iter([large]))
    assert chunked.getresponse().status == 413
    chunked.close()
    assert "compressed" in refusal(server.ask(CHAT, b"x", Content_Encoding="gzip"), 415)


def test_unfinished_bodies_cannot_fill_the_memory(server):
    with ExitStack() as stack:
        senders = [stack.enter_context(server.socket()) for _ in range(10)]
        for sender in senders:
            sender.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 16000000\r\n\r\n" + b" " * 15_000_000)
        assert select.select(senders, [], [], 60)[0][0].recv(12) == b"HTTP/1.1 503"
    wait_until(lambda: server.ask("/tokenize", b'{"content": "a"}' + b" " * 15_000_000).status == 200)


def test_a_body_of_tiny_values_counts_for_the_memory_that_it_takes_when_parsed(lodger, model):
    def with_zeros(count, tokens=1):
        return body_for(CHAT, tokens=tokens, metadata=[0] * count)

    with Server(lodger, model, "--threads", 1, "--context", 1 << 20) as server, ExitStack() as stack:
        assert "2,000,000 values" in refusal(server.ask(CHAT, with_zeros(2_000_000)), 413)
        for _ in range(2):  # which leaves 4.7 MB
            stack.callback(server.send(CHAT, with_zeros(1_850_000, ENDLESS)).close)
        wait_until(lambda: server.metric("replies_running") == 2)
        assert "large requests" in refusal(server.ask(CHAT, with_zeros(200_000)), 503)
        assert server.ask(CHAT, body_for(CHAT, user="0, " * 200_000)).status == 200


def test_broken_old_and_pipelined_http(server):
    def exchange(request):
        with server.socket() as connection:
            connection.sendall(request)
            return read_all(connection)

    assert b"not well-formed HTTP" in exchange(b"\x16\x03\x01 hello\r\n\r\n")
    assert (
        exchange(b"GET /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nConnection: close\r\n\r\n").count(b" 200 OK")
        == 2
    )
    body = b'{"prompt": "a", "stream": true}'
    head, stream = exchange(b"POST /v1/completions HTTP/1.0\r\nContent-Length: 31\r\n\r\n" + body).split(b"\r\n\r\n")
    assert b"chunked" not in head and stream.startswith(b"data: {") and stream.endswith(b"[DONE]\n\n")


def test_idle_and_slow_connections_cannot_keep_others_out(lodger, model):
    """There are more of them than the server keeps, and none is dropped for a running request's sake."""
    beginnings = [b"", b"POST /v1/chat/comp", b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
    with (
        Server(lodger, model, "--max-requests", 2, "--threads", 1, "--context", 1 << 20) as server,
        ExitStack() as stack,
    ):
        stack.callback(server.send(CHAT, body_for(CHAT, tokens=ENDLESS)).close)
        wait_until(lambda: server.metric("requests_active") == 1)
        for index in range(500):
            stack.enter_context(server.socket()).sendall(beginnings[index % 3])
        started = time.monotonic()
        assert server.ask("/health").status == server.ask(CHAT, body_for(CHAT)).status == 200
        assert time.monotonic() - started < 30  # well before any of them times out
        assert server.metric("requests_active") == 1


def test_idle_connections_also_give_way_when_descriptors_run_out(lodger, model):
    with Server(lodger, model) as server, ExitStack() as stack:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (32, 32))
        for _ in range(50):
            stack.enter_context(server.socket())
        started = time.monotonic()
        assert server.ask("/health").status == 200
        assert time.monotonic() - started < 30  # well before any of them times out


def test_a_request_that_trickles_in_or_runs_too_long_is_ended(lodger, model):
    with Server(lodger, model, "--timeout", 1, "--threads", 1, "--context", 1 << 20) as server, server.socket() as slow:
        whole = server.send(CHAT, body_for(CHAT, tokens=ENDLESS))
        slow.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 999\r\n\r\n")
        while not select.select([slow], [], [], 0.1)[0]:
            slow.sendall(b" ")
        assert slow.recv(12) == b"HTTP/1.1 408"
        assert whole.getresponse().status == 504
        whole.close()

        import anthropic
        import openai

        endless = {"model": str(model), "extra_body": {"ignore_eos": True}, "stream": True}
        chat = endless | {"messages": body_for(CHAT)["messages"], "max_tokens": ENDLESS}
        streams = [
            server.openai().chat.completions.create(**chat),
            server.openai().responses.create(input="Hi", **endless),
            server.anthropic().messages.create(**chat),
        ]
        for stream in streams:
            with pytest.raises((openai.APIError, anthropic.APIError), match="--timeout"):
                list(stream)
