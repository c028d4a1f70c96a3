import asyncio
import contextlib
import gzip
import os
import random
import resource
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pycurl
import pytest

from elelem.http import transfer
from elelem.http.errors import ConnectTimeout, HttpFailure, Silence, Unworkable
from elelem.http.pool import ConnectionPool
from elelem.http.urls import Url
from support.network import Origin, client, exchange, get, read_request, response

OPEN_ENDED = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.fixture(params=["plain", "tls"])
def certificate(request, trusted):
    return trusted if request.param == "tls" else None


def echo(request):
    return response(request.body)


def python(code, *args, **env):
    preamble = "import asyncio, os, sys\nfrom support.network import *\n"
    # Not `-X dev`, under which asyncio also reports any step that a busy machine has slowed.
    command = [sys.executable, "-W", "always", "-c", preamble + code, *args]
    env |= {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=60)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def test_the_request_holds_what_was_given_and_no_expect():
    async def main(url):
        headers = {"x-empty": "", "content-type": "a/b"}
        await (await client().send(Url.parse(url), headers, b"\0" * 2**21)).aclose()

    with Origin() as server:
        asyncio.run(main(f"{server.url}/é x?q=%20#part"))
    (sent,) = server.requests
    assert (sent.method, sent.target, sent.body) == ("POST", "/%C3%A9%20x?q=%20", b"\0" * 2**21)
    assert sent.headers["x-empty"] == "" and "expect" not in sent.headers


def test_netrc_and_curlrc_are_not_read(tmp_path):
    (tmp_path / ".netrc").write_text("default login me password hunter2\n")
    (tmp_path / ".curlrc").write_text('header = "x-from: curlrc"\n')
    with Origin() as server:
        home = dict.fromkeys(["HOME", "CURL_HOME"], str(tmp_path))
        python("get(sys.argv[1])", server.url, NETRC=str(tmp_path / ".netrc"), **home)
    assert server.requests[0].headers.keys() == {"host", "accept", "accept-encoding", "user-agent"}


def test_a_cancel_closes_the_socket_while_the_loop_goes_on(certificate):
    async def main(server):
        http = client()
        task = asyncio.create_task(exchange(http, server.url))
        while not server.requests:
            await asyncio.sleep(0.005)
        task.cancel()
        assert await asyncio.to_thread(server.hung_up.acquire, timeout=30)

    with Origin([OPEN_ENDED], certificate) as server:
        asyncio.run(main(server))


def test_a_slow_reader_holds_the_server_back_and_is_not_timed_out(certificate):
    block, blocks, sent = random.Random(0).randbytes(2**20), 64, []

    def flood(request):
        yield b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % (blocks * len(block))
        for _ in range(blocks):
            yield block
            sent.append(1)

    async def main(url):
        async with contextlib.aclosing(await client(timeout=0.5).send(Url.parse(url), {})) as reply:
            pieces = [await reply.read()]
            await asyncio.sleep(0.7)
            assert len(sent) < blocks / 2  # the kernel's buffers hold some
            while piece := await reply.read():
                pieces.append(piece)
        assert max(map(len, pieces)) < 2 * transfer.MAX_UNREAD_BYTES
        assert b"".join(pieces) == block * blocks

    with Origin(flood, certificate) as server:
        asyncio.run(main(server.url))


@pytest.mark.parametrize("framing", ["length", "chunks", "closing", "gzip"])
def test_pausing_loses_nothing_wherever_the_body_ends(framing, certificate, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_UNREAD_BYTES", 1000)
    rng = random.Random(0)

    def answer(request):
        body = request.body
        parts = [body[start : start + 700] for start in range(0, len(body), 700)]
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
        return {
            "length": response(body),
            "chunks": b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + chunks,
            "closing": [OPEN_ENDED + body, None],
            "gzip": response(gzip.compress(body), content_encoding="gzip"),
        }[framing]

    async def main(url):
        http = client(timeout=5)
        for _ in range(15):
            body, got = rng.randbytes(rng.randrange(40_000)).hex().encode(), b""
            async with contextlib.aclosing(await http.send(Url.parse(url), {}, body)) as reply:
                while piece := await reply.read():
                    got += piece
                    await asyncio.sleep(rng.choice([0, 0.001]))
            assert got == body

    with Origin(answer, certificate) as server:
        asyncio.run(main(server.url))


@pytest.mark.slow
def test_a_compressed_flood_is_unpacked_only_as_it_is_read():
    code = """
import resource
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
async def main():
    reply = await client().send(Url.parse(sys.argv[1]), {})
    before, size = peak(), 0
    await asyncio.sleep(0.2)
    while piece := await reply.read():
        size += len(piece)
    await reply.aclose()
    print(size, peak() - before < 40)
asyncio.run(main())
"""
    bomb = gzip.compress(bytes(2**27), 4)
    with Origin(response(bomb, content_encoding="gzip")) as server:
        assert python(code, server.url).split() == [str(2**27), "True"]
        server.answer = response(gzip.compress(bomb), content_encoding="gzip, gzip")
        with pytest.raises(Unworkable, match="over 64 MiB"):
            get(server.url)


def test_silence_is_timed_from_the_connection_and_connecting_apart():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(Silence):
            get(f"http://{address}", timeout=0.05, connect_timeout=float("inf"))
        with pytest.raises(ConnectTimeout):
            get(f"https://{address}", timeout=0.01, connect_timeout=0.2)


@pytest.mark.slow
def test_500_streams_are_open_at_once(certificate):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    everyone = threading.Barrier(500, timeout=60)

    def answer(request):
        yield OPEN_ENDED + request.body
        everyone.wait()
        yield from [request.body, None]

    async def main(url):
        http = client()
        return await asyncio.gather(*(exchange(http, url, b"%d;" % n) for n in range(500)))

    with Origin(answer, certificate) as server:
        assert asyncio.run(main(server.url)) == [b"%d;" % n * 2 for n in range(500)]


def test_threads_share_a_client_and_each_keeps_its_connection(certificate):
    async def talk(url, name):
        return [await exchange(http, url, name) for _ in range(20)]

    http, names = client(), [b"%d" % n for n in range(6)]
    with Origin(echo, certificate) as server, ThreadPoolExecutor(6) as threads:
        heard = list(threads.map(lambda name: asyncio.run(talk(server.url, name)), names))
        assert all(server.hung_up.acquire(timeout=30) for _ in names)
    assert heard == [[name] * 20 for name in names]
    assert len({(sent.body, sent.client_port) for sent in server.requests}) == 6


def test_closing_the_client_lets_a_reply_under_way_finish():
    async def main(server):
        http = client()
        reply = await http.send(Url.parse(server.url), {}, bytes(2**23))
        await http.aclose()
        assert await reply.read_up_to(2**30) == bytes(2**23)
        await reply.aclose()
        assert await asyncio.to_thread(server.hung_up.acquire, timeout=30)
        assert await exchange(http, server.url, b"again") == b"again"

    with Origin(echo) as server:
        asyncio.run(main(server))


def test_kept_connections_that_the_server_closed_are_passed_over(certificate):
    everyone = threading.Barrier(8, timeout=30)

    def answer_and_hang_up(request):
        if request.body == b"first":
            everyone.wait()
        return [echo(request), None]

    async def main(server):
        http = client()
        await asyncio.gather(*(exchange(http, server.url, b"first") for _ in range(8)))
        assert all(server.hung_up.acquire(timeout=30) for _ in range(8))
        reply = await http.send(Url.parse(server.url), {}, b"second")
        await reply.aclose()
        assert reply.status == 200 and not reply.sent_twice

    with Origin(answer_and_hang_up, certificate) as server:
        asyncio.run(main(server))


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_server_that_hangs_up_after_each_reply_gets_each_request_once(size, certificate):
    async def main(url):
        http = client()
        return [await exchange(http, url, body) for body in bodies]

    bodies = [b"%d" % n * size for n in range(50)]
    with Origin(lambda request: [echo(request), None], certificate) as server:
        assert asyncio.run(main(server.url)) == bodies
    assert [request.body for request in server.requests] == bodies


@pytest.mark.parametrize("size", [1, 2**17, 2**23])
def test_a_request_that_crosses_the_servers_hanging_up_is_sent_again(size, certificate):
    class Hasty(Origin):
        def talk(self, connection, stream, port):
            self.requests.append(read_request(stream))
            connection.sendall(response())
            select.select([connection], [], [], 30)  # and closes with the next request unread

    async def main(url):
        http = client()
        return [await exchange(http, url, bytes(size)) for _ in range(6)]

    with Hasty(None, certificate) as server:
        assert asyncio.run(main(server.url)) == [b"ok"] * 6
    assert [len(request.body) for request in server.requests] == [size] * 6


@pytest.mark.parametrize(("held", "most"), [(0, 2), (0.1, 1)])
def test_a_request_is_sent_at_most_twice_and_once_if_the_server_held_it(held, most, monkeypatch):
    if held:
        monkeypatch.setattr(transfer, "RESEND_SECONDS", held / 2)
    everyone = threading.Barrier(4, timeout=30)

    def answer(request):
        if request.body == b"poison":
            time.sleep(held)
            return [None]
        everyone.wait()
        return response()

    async def main(url):
        http = client()
        await asyncio.gather(*(exchange(http, url, b"") for _ in range(4)))
        with pytest.raises(HttpFailure, match="closed the connection"):
            await exchange(http, url, b"poison")

    with Origin(answer) as server:
        asyncio.run(main(server.url))
    assert [request.body for request in server.requests].count(b"poison") == most


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_a_child_leaves_its_parents_idle_and_busy_connections_be(ending, certificate, authority):
    code = f"""
import gc
http, url, loop = client(), sys.argv[1], asyncio.new_event_loop()
busy = loop.run_until_complete(http.send(Url.parse(url), {{}}, b"busy"))
loop.run_until_complete(exchange(http, url, b"before"))
if not os.fork():
    async def child():
        await exchange(http, url, b"child")
        await busy.aclose()
        await http.aclose()
    asyncio.run(child())
    del http, busy
    gc.collect()
    {ending}
assert os.wait()[1] == 0
loop.run_until_complete(exchange(http, url, b"after"))
print(loop.run_until_complete(busy.read_up_to(99)).decode())
loop.run_until_complete(busy.aclose())
loop.run_until_complete(loop.shutdown_asyncgens())
loop.close()
"""
    over = threading.Event()

    def answer(request):
        if request.body == b"after":
            over.set()
        yield response(b"whole")[:-3]
        if request.body == b"busy":
            over.wait(30)
        yield b"ole"

    with Origin(answer, certificate) as server:
        quiet = (
            "ignore::ResourceWarning,ignore::DeprecationWarning"  # of the child's copy of `loop`
        )
        said = python(code, server.url, SSL_CERT_FILE=authority.file, PYTHONWARNINGS=quiet)
    assert said == "whole\n"
    busy, before, child, after = (request.client_port for request in server.requests)
    assert before == after and child not in (busy, before)


def test_a_pin_holds_however_the_host_is_spelt():
    """The server listens on 127.0.0.1 alone."""
    with Origin() as server:
        for host in ["127.0.0.2", "2130706434", "0x7f.2", "[::1]", "a.localhost"]:
            assert get(f"http://{host}:{server.port}", addresses=["::1", "127.0.0.1"]) == b"ok"


def test_any_text_is_refused_or_is_a_url_that_libcurl_reads_alike():
    pieces = [*"/\\@:#?[]%. \t\né", "a.test", "b", "::1", "80", "%2f", "http://", "\0"]
    rng, accepted = random.Random(0), 0
    for _ in range(20_000):
        try:
            url = Url.parse("http://" + "".join(rng.choices(pieces, k=rng.randint(1, 6))))
        except ValueError:
            continue
        assert Url.parse(str(url)) == url and str(url).isascii() and str(url).isprintable()
        if ":" not in url.host and any(map(str.isalpha, url.host)):
            with contextlib.suppress(pycurl.error):
                assert pycurl.CurlUrl(str(url)).host == url.host
                accepted += 1
    assert accepted > 500


def test_a_handle_is_not_reused_before_pycurl_has_let_go_of_it():
    """pycurl's callback for the finished transfer would drop the next one, which then hangs."""

    async def main():
        pool, options = ConnectionPool(), {pycurl.URL: "file:///dev/null"}
        first = pool.handle(options)
        outcome = pool.start(first)
        while not outcome.done():
            await asyncio.sleep(0)
        await pool.release(first)
        second = pool.handle(options)
        assert second is not first and await pool.start(second) is second
        await pool.release(second)
        await pool.aclose()

    asyncio.run(main())
