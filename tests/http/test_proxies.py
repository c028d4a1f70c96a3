import asyncio
import socket

import pytest

from elelem.http.errors import NotConnected, Unworkable
from elelem.http.proxies import proxy_for
from elelem.http.urls import Url
from support.network import HttpProxy, Origin, SocksProxy, client, exchange, get, response

LOGIN, BASIC = "me:p%40ss@", "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_plain_request_goes_to_the_proxy_whole(name, scheme, monkeypatch):
    with HttpProxy(authorization=BASIC) as proxy, Origin() as server:
        monkeypatch.setenv(name, f"{scheme}{LOGIN}127.0.0.1:{proxy.port}/")
        assert get(f"{server.url}/a?b") == b"proxied"
        assert proxy.requests[0].target == f"{server.url}/a?b"
        assert get(server.url, use_proxies=False) == b"ok"


@pytest.mark.parametrize("name", ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"])
@pytest.mark.parametrize("proxy_speaks_tls", [False, True])
def test_tls_is_tunnelled_and_the_tunnel_is_kept(name, proxy_speaks_tls, trusted, monkeypatch):
    async def twice(url):
        http = client()
        await exchange(http, url)
        reply = await http.send(Url.parse(url), {"x-api-key": "secret"})
        await reply.aclose()
        return reply

    with (
        HttpProxy(trusted if proxy_speaks_tls else None, BASIC) as proxy,
        Origin(response(status="201 Made"), trusted) as server,
    ):
        monkeypatch.setenv(name, proxy.url.replace("//", f"//{LOGIN}"))
        reply = asyncio.run(twice(server.url))
    assert reply.status == 201 and "x-from" not in reply.headers
    (connect,) = proxy.requests
    assert connect.method == "CONNECT" and "x-api-key" not in connect.headers
    assert not any("proxy-authorization" in request.headers for request in server.requests)


def test_a_second_tunnels_greeting_is_not_taken_for_the_reply(trusted, monkeypatch):
    async def twice(url):
        http = client()
        return [await exchange(http, url, b"x") for _ in range(2)]

    answers = iter([response(b"one"), [None], response(b"two")])
    with HttpProxy() as proxy, Origin(lambda _: next(answers), trusted) as server:
        monkeypatch.setenv("https_proxy", proxy.url)
        assert asyncio.run(twice(server.url)) == [b"one", b"two"]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
@pytest.mark.parametrize("secure", [False, True])
def test_a_socks_proxy_is_given_the_name_and_the_password(scheme, secure, trusted, monkeypatch):
    with SocksProxy((b"me", b"p@ss")) as proxy, Origin(None, secure and trusted) as server:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{LOGIN}127.0.0.1:{proxy.port}")
        assert get(server.url.replace("127.0.0.1", "model.localhost")) == b"ok"
    assert proxy.requests == ["model.localhost"]


def test_a_proxy_that_refuses_is_named_without_its_password(trusted, monkeypatch):
    with (
        HttpProxy(authorization=BASIC) as http,
        SocksProxy((b"me", b"p@ss")) as socks,
        socket.socket() as absent,
        Origin(None, trusted) as server,
    ):
        absent.bind(("127.0.0.1", 0))
        for scheme, port, why in [
            ("http", http.port, "407"),
            ("socks5", socks.port, "rejected"),
            ("http", absent.getsockname()[1], "connection refused"),
        ]:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{port}")
            with pytest.raises(NotConnected, match=why) as caught:
                get(server.url)
            assert caught.value.proxy == f"127.0.0.1:{port}" and "hunter2" not in str(caught.value)
        assert not server.requests


@pytest.mark.parametrize(
    "address", ["ftp://me:hunter2@p.test", "http://me:hunter2", "http://me:1/hunter2@p.test", "://"]
)
def test_a_bad_proxy_address_is_refused_without_being_shown(address, monkeypatch):
    monkeypatch.setenv("https_proxy", address)
    with pytest.raises(Unworkable, match="HTTPS_PROXY is not an address") as caught:
        proxy_for(Url.parse("https://a.test"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"HTTP_PROXY": "upper", "http_proxy": "lower"}, "lower:80"),
        ({"HTTP_PROXY": "upper", "http_proxy": ""}, None),
        ({"HTTP_PROXY": "own:1", "all_proxy": "all"}, "own:1"),
        ({"HTTPS_PROXY": "other", "ALL_PROXY": "socks5://[::1]"}, "[::1]:1080"),
        ({"HTTP_PROXY": "visitors", "REQUEST_METHOD": "GET"}, None),
        ({"HTTP_PROXY": "p", "NO_PROXY": "a.test", "no_proxy": "b.test"}, "p:80"),
    ],
)
def test_which_variable_wins(variables, chosen, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(Url.parse("http://a.test"))
    assert (proxy and proxy.netloc) == chosen


@pytest.mark.parametrize(
    ("exceptions", "direct", "proxied"),
    [
        ("*", ["a.test", "10.0.0.1"], []),
        ("x.test, A.test", ["a.test", "b.a.test:81", "a.test."], ["ba.test", "a.test.b"]),
        (".a.test *.b.test", ["a.test", "x.a.test", "x.b.test"], ["xb.test"]),
        ("a.test:81,b.test:80", ["a.test:81", "b.test"], ["a.test", "b.test:81"]),
        ("10.0.0.0/8,fd00::/8", ["10.2.3.4", "[fd00::1]"], ["11.0.0.1", "a.test"]),
        ("::1,[::2],[::3]:81", ["[::1]:81", "[::2]", "[::3]:81"], ["[::3]"]),
        (",,.", [], ["a.test", "a.test."]),
    ],
)
def test_no_proxy(exceptions, direct, proxied, monkeypatch):
    """Judged as text alone: nothing is contacted."""
    monkeypatch.setenv("http_proxy", "p")
    monkeypatch.setenv("NO_PROXY", exceptions)
    assert [host for host in direct + proxied if proxy_for(Url.parse(f"http://{host}"))] == proxied


def test_libcurl_does_not_read_no_proxy_for_itself(monkeypatch):
    with HttpProxy() as proxy, Origin() as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert get(server.url) == b"ok"
        monkeypatch.setenv("no_proxy", "")
        assert get(server.url) == b"proxied"
