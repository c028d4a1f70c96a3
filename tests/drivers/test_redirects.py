import asyncio
import json

import httpx2
import pytest
import trustme

from elelem.drivers import Anthropic, OpenAIChat
from elelem.errors import TransportError
from support.network import Origin, forget_network_settings, response
from support.wire import ask, assemble, chunk, collect, each_driver, sse

ANSWER = response(sse(chunk("stop", content="hi"), "[DONE]").encode())
SECRETS = {"api_key": "secret-key", "headers": {"x-gateway": "secret-pass", "Cookie": "secret"}}


@pytest.fixture(autouse=True)
def no_settings_of_the_machines(monkeypatch):
    forget_network_settings(monkeypatch)


def to(location, status=307):
    return response(b"moved", f"{status} Moved", location=location)


def leaked(server):
    return [request for request in server.requests if "secret" in str(request.headers)]


@pytest.mark.parametrize("status", [307, 308])
@pytest.mark.parametrize("own_client", [False, True])
def test_on_the_same_server_the_body_the_key_and_the_connection_are_kept(status, own_client):
    async def main(url):
        async with httpx2.AsyncClient(verify=False) as client:
            driver = OpenAIChat(base_url=url, http_client=client if own_client else None, **SECRETS)
            return assemble(await collect(driver))[0].text

    with Origin(lambda sent: ANSWER if sent.target == "/new" else to("/new", status)) as server:
        assert asyncio.run(main(server.url)) == "hi"
    first, second = server.requests
    assert vars(second) == vars(first) | {"target": "/new"} and leaked(server) and first.body


@each_driver
@pytest.mark.parametrize("elsewhere", ["host", "port"])
def test_no_key_follows_to_another_server(kind, elsewhere):
    def answer(sent):
        return response(b"{}", "401 No") if sent.target == "/new" else to(f"{there}/new")

    with Origin(answer) as server, Origin(answer) as other:
        there = other.url if elsewhere == "port" else f"http://localhost:{server.port}"
        with pytest.raises(
            TransportError, match=f"redirects to {there}, which is not sent the key"
        ):
            ask(kind(base_url=server.url, **SECRETS))
    first, second = server.requests + other.requests
    assert "secret" in str(first.headers) and "secret" not in str(second.headers)
    assert second.body == first.body and second.headers["content-type"] == "application/json"


def test_another_server_cannot_send_the_key_back_to_a_path_of_its_choice():
    with Origin() as server, Origin(to(f"{server.url}/chosen")) as other:
        server.answer = lambda sent: ANSWER if sent.target == "/chosen" else to(other.url)
        assert ask(OpenAIChat(base_url=server.url, **SECRETS))[0].text == "hi"
    assert leaked(server) == server.requests[:1] and not leaked(other)


def test_a_callers_own_client_never_leaves_the_server():
    async def main(url):
        own = {"follow_redirects": True, "headers": {"x-mine": "secret"}}
        async with httpx2.AsyncClient(verify=False, **own) as client:
            await collect(Anthropic(base_url=url, http_client=client, **SECRETS))

    with Origin() as other, Origin(to(other.url)) as server:
        with pytest.raises(TransportError, match="http_client"):
            asyncio.run(main(server.url))
        assert not other.requests


def test_nothing_goes_from_https_to_http(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Origin() as plain, Origin(to(plain.url), authority.issue_cert("127.0.0.1")) as server:
        with pytest.raises(TransportError, match="not encrypted"):
            ask(OpenAIChat(base_url=server.url, **SECRETS))
        assert not plain.requests


@pytest.mark.parametrize(
    ("answer", "why", "requests"),
    [
        (to("/again"), "more than 5 times", 6),
        (to("file:///notes.txt"), "not an http or https URL", 1),
        (to("http://["), "not an http or https URL", 1),
        (to("/new?token=x", 301), "/new with a 301", 1),
        (to("/new", 303), "/new with a 303", 1),
    ],
)
def test_a_redirect_that_cannot_work_is_named_and_not_tried_again(answer, why, requests):
    with Origin(answer) as server, pytest.raises(TransportError, match=why) as caught:
        ask(OpenAIChat(base_url=server.url))
    assert caught.value.transient is None and len(server.requests) == requests


def test_the_list_of_models_follows_any_kind_of_redirect():
    listing = response(json.dumps({"data": [{"id": "m"}]}).encode())
    with Origin(lambda sent: listing if sent.target == "/new" else to("new", 302)) as server:
        assert asyncio.run(OpenAIChat(base_url=server.url).list_models()) == ["m"]
