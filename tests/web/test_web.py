import asyncio
import gzip
import json
import socket

import pytest
import trustme

from elelem.errors import ToolError
from elelem.web import pages
from elelem.web.search import results_in
from elelem.workspace.network.addresses import is_public
from support.network import HttpProxy, Origin, forget_network_settings
from support.site import website


def get(url, *allowed, **options):
    return asyncio.run(pages.get(url, private_hosts=allowed, **{"timeout": 30} | options))


def redirect(to):
    return 302, {"location": to}, b""


def test_special_addresses_are_not_public():
    """Judged as text alone: nothing is contacted."""
    special = (
        "127.0.0.1 0.0.0.0 10.1.2.3 192.168.0.9 169.254.7.7 100.64.0.1 224.0.0.1 :: ::1 fd00::1"
    )
    wrapped = "::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::127.0.0.1 fe80::1%lo"
    assert not any(map(is_public, f"{special} {wrapped}".split()))
    assert all(
        map(is_public, ["11.22.33.44", "::ffff:11.22.33.44", "2a00::1", "64:ff9b::b16:212c"])
    )


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "2130706433", "127.1"])
def test_a_private_address_is_refused_however_it_is_spelt(name):
    with website({"/": "secret"}) as site, pytest.raises(ToolError, match="private address"):
        try:
            get(f"http://{name}:{site.server_port}/")
        finally:
            assert not site.visits


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "localhost/a", "http://", "http://[", "http://localhost:99999"]
)
def test_only_http_urls_are_fetched(url):
    with pytest.raises(ToolError, match="not an http"):
        pages.parse_url(url)


def test_each_redirect_is_judged():
    with website({"/": "secret"}) as inner:
        moves = {"/out": redirect(inner.url), "/file": redirect("file:///notes.txt")}
        moves |= {"/loop": redirect("/loop"), "/old": redirect("new"), "/new": "<p>moved</p>"}
        with website(moves) as site:
            assert get(f"{site.url}/old", site.host).text == "moved"
            for path, why in [("out", "private"), ("file", "not an http"), ("loop", "more than 5")]:
                with pytest.raises(ToolError, match=why):
                    get(f"{site.url}/{path}", site.host)
            with pytest.raises(ToolError, match="another host"):
                get(f"http://localhost:{site.server_port}/out", "*", same_host=True)
        assert not inner.visits


def test_a_name_is_resolved_once_and_still_sent_as_the_host(monkeypatch):
    asked, resolve = [], socket.getaddrinfo

    def only_loopback(name, *args, **options):
        asked.append(name)
        return resolve("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with website({"/": "hello"}) as site:
        netloc = f"docs.test:{site.server_port}"
        assert get(f"http://{netloc}/", "DOCS.test").text == "hello"
    assert asked == ["docs.test"] and site.visits == [("/", netloc)]


def test_bodies_are_decoded_capped_or_refused():
    served = {
        "/latin": (200, {"content-type": "text/plain; charset=latin-1"}, b"caf\xe9 <b>"),
        "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(b"a" * 30_000_000, 1)),
        "/image": (200, {"content-type": "image/png"}, b"\x89PNG\0"),
    }
    with website(served) as site:
        assert get(f"{site.url}/latin", "*").text == "café <b>"
        bomb = get(f"{site.url}/bomb", "*")
        assert bomb.cut and len(bomb.body) == pages.PAGE_BYTES
        for path, why in [("image", "not text, but image/png"), ("gone", "answered 404")]:
            with pytest.raises(ToolError, match=why):
                get(f"{site.url}/{path}", "*")


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/html", '<meta charset="koi8-r"><p>Мох и пни'.encode("koi8-r")),
        (
            "text/html",
            '<meta http-equiv=content-type content="text/html; charset=sjis">Мох и пни'.encode(
                "sjis"
            ),
        ),
        ("text/html; charset=cp1251", '<meta charset="utf-8">Мох и пни'.encode("cp1251")),
        ("text/html; charset=latin-1", "Мох и пни".encode("utf-16")),
        ("text/html; charset=nonsense", "Мох и пни".encode()),
    ],
)
def test_the_charset_is_found_as_a_browser_finds_it(content_type, body):
    with website({"/": (200, {"content-type": content_type}, body)}) as site:
        assert get(site.url, "*").text == "Мох и пни"


def test_a_page_that_is_cut_inside_a_character_is_still_utf8(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 101)
    with website({"/": "é" * 100}) as site:
        assert get(site.url, "*").text == "é" * 50


def test_links_are_resolved_against_the_page_that_was_reached():
    with website({"/": redirect("/docs/é"), "/docs/%E9": "<a href=next>on</a>"}) as site:
        assert get(site.url, "*").text == f"[on]({site.url}/docs/next)"


def test_no_proxy_is_used_since_it_would_resolve_the_name_again(monkeypatch):
    forget_network_settings(monkeypatch)
    with website({"/": "direct"}) as site, HttpProxy() as proxy:
        for name in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        assert get(site.url, "*").text == "direct" and not proxy.requests


def test_an_untrusted_certificate_is_named():
    certificate = trustme.CA().issue_cert("127.0.0.1")
    with Origin(None, certificate) as site, pytest.raises(ToolError, match="not trusted"):
        get(site.url, "*")


def test_a_host_is_spelt_as_a_browser_spells_it():
    assert str(pages.parse_url(" HTTP://Faß.test:80/é#top")) == "http://xn--fa-hia.test/%C3%A9"
    with pytest.raises(ToolError, match="user name"):
        pages.parse_url("http://docs.test@other.test/")


def test_a_silent_or_absent_server_is_an_error():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(ToolError, match="cannot fetch"):
            get(url, "*")
        listener.listen()
        with pytest.raises(ToolError, match="took longer"):
            get(url, "*", timeout=0.05)


def test_search_results_are_read_without_adverts():
    html = """<a class="result__a" href="https://duckduckgo.com/y.js?x=1">Buy</a>
        <a class="result__snippet">now</a>
        <a rel="nofollow" class="result__a"
          href="//duckduckgo.com/l/?uddg=http%3A%2F%2Fm.test%2F&amp;rut=1">
          All <b>moss</b></a> <a class="result__snippet" href="#">Soft &amp; green</a> footer"""
    assert results_in(html) == [
        {"title": "All moss", "url": "http://m.test/", "snippet": "Soft & green"}
    ]


def test_the_fetch_tool_needs_consent_for_its_host(user, model):
    with website({"/": "<p>" + "moss " * 5000}) as site:
        fetch = {"tool_calls": [{"name": "fetch", "arguments": {"url": site.url}}]}
        server = model(*[fetch, {"text": "done"}] * 3)

        def told():
            return json.dumps(server.requests[-1].body["messages"][-1])

        assert user.run("ask", "--yes", "--network", "read it").returncode == 0
        assert "private address" in told()
        user.env["ELELEM_PRIVATE_HOSTS"] = site.host
        assert user.run("ask", "--yes", "read it").returncode == 0
        assert "fetch(127.0.0.1)" in told()
        assert user.run("ask", "read it").returncode == 3 and not site.visits
        assert user.run("approve").returncode == 0
        assert "moss moss" in told() and "offset=20000" in told() and "<p>" not in told()
