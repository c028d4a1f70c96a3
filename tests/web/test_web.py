import asyncio
import gzip
import json
import socket

import pytest

from elelem.errors import ToolError
from elelem.web import pages
from elelem.web.addresses import is_public
from elelem.web.markup import visible_text
from elelem.web.search import results_in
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


def test_a_silent_or_absent_server_is_an_error():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(ToolError, match="cannot fetch"):
            get(url, "*")
        listener.listen()
        with pytest.raises(ToolError, match="took longer"):
            get(url, "*", timeout=0.05)


def test_markup_is_stripped():
    html = """<!doctype html><title>T</title><STYLE>p > a {}</STYLE><script>if (a<b) "<p>"</script>
        <h1 title="a > b">Fish &amp;
        <i>chips</i></h1><!-- <p>no</p> --><svg/>1 < 2<pre>def f():\n    <b>pass</b></pre>
        <table><tr><td>a</td><td>b</td></tr></table>"""
    assert visible_text(html) == "T\nFish & chips\n1 < 2\ndef f():\n    pass\na b"


@pytest.mark.parametrize("piece", ["<a ", "<!--", "<script", '<a b="', "<", "<svg ", "<a =  "])
def test_damaged_markup_does_not_take_quadratic_time(piece):
    assert len(visible_text("start<p>" + piece * 300_000)) in (5, 300_006)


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
