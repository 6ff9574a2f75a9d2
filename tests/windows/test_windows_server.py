"""The server under Wine."""

from contextlib import closing

from tests.server.bodies import CHAT, ENDLESS, GENERATING, body_for, text_of
from tests.support.serving import Server, wait_until


def test_it_answers_as_on_linux_and_notices_a_client_that_leaves(lodger, linux, model):
    options = ["--threads", 1, "--context", 1 << 20]
    with Server(lodger, model, *options) as windows, Server(linux, model, *options) as oracle:
        assert windows.json("/v1/models")["data"][0]["id"] == model.name
        assert windows.ask("/").body == oracle.ask("/").body
        for route in GENERATING:
            body = body_for(route, "Žé 模型 🙂", 20, stream=True)
            assert text_of(route, windows.ask(route, body)) == text_of(route, oracle.ask(route, body))
        with closing(windows.send(CHAT, body_for(CHAT, tokens=ENDLESS))):
            wait_until(lambda: windows.metric("requests_active") == 1)
        wait_until(lambda: windows.metric("requests_total", status="499") == 1)
        assert "Choose another --port" in lodger.error("serve", model, "--port", windows.port)
