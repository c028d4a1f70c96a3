import asyncio
import contextlib
import gc
import gzip
import json
import os
import re
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import zlib

import httpx2
import pytest

from elelem import Request
from elelem.drivers import OpenAIChat
from elelem.errors import InvalidRequest, TransportError
from elelem.events import TextDelta
from support.mock_llm import MockLLM
from support.wire import ask, chunk, collect, sse

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"


@pytest.fixture(autouse=True)
def no_proxy_of_the_machines(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.asynccontextmanager
async def listening(handle):
    """A server that ends only once every client has hung up."""
    tasks = []

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            await handle(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.wait_for(asyncio.gather(*tasks), 30)


async def read_request(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return json.loads(await reader.readexactly(int(re.search(rb"(?i)length: (\d+)", head)[1])))


def answer(text):
    events = sse(chunk("stop", content=text), "[DONE]").encode()
    return HEAD + b"content-length: %d\r\n\r\n%b" % (len(events), events)


@pytest.mark.parametrize("sent", [b"", HEAD + b"\r\n" + sse(chunk(content="a")).encode()])
@pytest.mark.parametrize("own_client", [False, True])
def test_cancelling_closes_the_socket(sent, own_client):
    async def main():
        arrived, hung_up = asyncio.Event(), asyncio.Event()

        async def stall(reader, writer):
            await read_request(reader)
            writer.write(sent)
            if not sent:
                arrived.set()
            with contextlib.suppress(ConnectionError):
                await reader.read()
            hung_up.set()

        async with listening(stall) as url, httpx2.AsyncClient(verify=False) as client:
            driver = OpenAIChat(base_url=url, http_client=client if own_client else None)
            request = Request(driver, model="m").on(TextDelta, lambda _: arrived.set())
            task = asyncio.create_task(request.arun("go"))
            await asyncio.wait_for(arrived.wait(), 30)
            task.cancel()
            await asyncio.wait_for(hung_up.wait(), 30)
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())


def test_cancelling_at_any_moment_leaves_no_connection_open():
    async def stall(reader, writer):
        await reader.read()

    async def main():
        async with listening(stall) as url:
            driver = OpenAIChat(base_url=url.replace("127.0.0.1", "localhost"))
            for steps in range(30):
                task = asyncio.create_task(collect(driver))
                for _ in range(steps):
                    await asyncio.sleep(0)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task

    asyncio.run(main())


def test_500_concurrent_runs_mix_nothing_up_and_leak_nothing():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))

    async def main():
        everyone = asyncio.Barrier(500)

        async def echo(reader, writer):
            while True:
                prompt = (await read_request(reader))["messages"][-1]["content"]
                await everyone.wait()
                writer.write(answer(prompt))

        async with listening(echo) as url:
            request = Request(OpenAIChat(base_url=url), model="m")
            responses = await asyncio.gather(*(request.arun(str(n)) for n in range(500)))
            await request.driver.aclose()
        assert [response.text for response in responses] == [str(n) for n in range(500)]
        assert asyncio.all_tasks() == {asyncio.current_task()}

    files, threads = len(os.listdir("/dev/fd")), set(threading.enumerate())
    asyncio.run(main())
    assert len(os.listdir("/dev/fd")) <= files and set(threading.enumerate()) <= threads


def test_a_forgotten_driver_closes_its_connections():
    async def greet(reader, writer):
        await read_request(reader)
        writer.write(answer("hi"))
        await reader.read()

    async def main():
        async with listening(greet) as url:
            assert await collect(OpenAIChat(base_url=url))
            gc.collect()

    asyncio.run(main())


def python(code, *args):
    options = ["-W", "always", "-W", "error::ResourceWarning"]
    done = subprocess.run(
        [sys.executable, *options, "-c", code, *args], capture_output=True, text=True, env={}
    )
    assert done.returncode == 0, done.stderr
    return done


def test_one_driver_serves_loop_after_loop_and_exits_clean(serve):
    code = """
import asyncio, sys
from elelem import Request
from elelem.drivers import OpenAIChat
request = Request(OpenAIChat(base_url=sys.argv[1]), model="m")
print(asyncio.run(request.arun("a")).text, asyncio.run(request.arun("b")).text)
print(request.run("c").text)
"""
    done = python(code, serve({"text": "hi", "repeat": 3}).url)
    assert done.stdout.split() == ["hi"] * 3 and "Warning" not in done.stderr


def test_a_forked_child_and_its_parent_keep_to_their_own_connections(serve):
    code = """
import os, sys
from elelem import Request
from elelem.drivers import OpenAIChat
request = Request(OpenAIChat(base_url=sys.argv[1]), model="m")
request.run("before")
if not os.fork():
    request.run("child")
    sys.exit()
assert os.wait()[1] == 0
request.run("after")
"""
    server = serve({"text": "hi", "repeat": 3})
    python(code, server.url)
    before, child, after = (request.client_port for request in server.requests)
    assert before == after != child


def test_a_connection_that_the_server_closed_while_idle_is_not_used():
    closed = threading.Semaphore(0)

    def answer_twice(listener):
        for _ in range(2):
            with listener.accept()[0] as connection:
                connection.recv(2**16)
                connection.sendall(answer("hi"))
            closed.release()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_twice, args=[listener], daemon=True).start()
        driver = OpenAIChat(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", model="m")
        for _ in range(2):
            assert Request(driver).run("go").text == "hi"
            closed.acquire()


def test_a_request_is_sent_again_only_if_a_used_connection_closes_unanswered():
    prompts = []

    async def answer_once(reader, writer):
        for first in (True, False):
            prompts.append((await read_request(reader))["messages"][-1]["content"])
            if not first or prompts[-1] == "poison":
                return
            writer.write(answer("hi"))

    async def main():
        async with listening(answer_once) as url:
            request = Request(OpenAIChat(base_url=url), model="m")
            assert [(await request.arun(prompt)).text for prompt in "ab"] == ["hi", "hi"]
            for _ in range(2):
                with pytest.raises(TransportError):
                    await request.arun("poison")

    asyncio.run(main())
    assert prompts == ["a", "b", "b", *["poison"] * 3]


def test_a_server_that_never_ends_the_body_does_not_hold_up_a_whole_reply():
    async def linger(reader, writer):
        await read_request(reader)
        writer.write(HEAD + b"\r\n" + sse(chunk(content="hi"), "[DONE]").encode())
        await reader.read()

    async def main():
        async with listening(linger) as url:
            return await Request(OpenAIChat(base_url=url), model="m").arun("go")

    assert asyncio.run(main()).text == "hi"


def test_megabytes_pass_both_ways(serve):
    text = "é" * 3_000_000
    server = serve({"text": text})
    assert Request(OpenAIChat(base_url=server.url), model="m").run(text).text == text
    assert server.requests[0].body["messages"][0]["content"] == text


def test_an_unreachable_server_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(TransportError) as caught:
            ask(OpenAIChat(base_url=f"http://{host}"))
    assert str(caught.value).startswith(f"{host} cannot be reached (connection refused); check")


@pytest.mark.parametrize(
    ("turn", "option"),
    [({"delay": 30}, "timeout"), ({"pace": 30}, "timeout"), ({"delay": 30}, "start_timeout")],
)
def test_a_silent_server_is_given_up_on(turn, option, serve):
    with pytest.raises(TransportError, match=f"sent nothing for 0.05 s.* raise {option}") as caught:
        ask(OpenAIChat(base_url=serve(turn).url, **{option: 0.05}))
    assert caught.value.transient == "timeout"


def test_a_users_own_client_is_used_and_left_open(serve):
    server = serve({"text": "hi"})

    async def main():
        async with httpx2.AsyncClient(headers={"x-mine": "1"}, verify=False) as client:
            driver = OpenAIChat(base_url=server.url, http_client=client)
            assert await driver.list_models() == ["mock"]
            assert (await Request(driver, model="m").arun("go")).text == "hi"
            await driver.aclose()
            assert not client.is_closed

    asyncio.run(main())
    assert server.requests[1].headers["x-mine"] == "1"


def test_proxies_come_from_the_environment(serve, monkeypatch):
    proxy, server = serve({"text": "proxied"}), serve({"text": "direct", "repeat": 2})
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    assert ask(OpenAIChat(base_url=server.url))[0].text == "proxied"
    assert proxy.requests[0].path == f"{server.url}/chat/completions"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="
    assert ask(OpenAIChat(base_url=server.url, trust_env=False))[0].text == "direct"
    monkeypatch.setenv("NO_PROXY", "example.com,127.0.0.1")
    assert ask(OpenAIChat(base_url=server.url))[0].text == "direct"


@pytest.fixture
def secure(tmp_path):
    """A mock behind TLS, and the file that vouches for it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = MockLLM([{"text": "x" * 2**21, "repeat": 2}])
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    with server:
        yield server, str(certificate)


def test_tls_is_verified_and_its_connections_are_reused(secure, monkeypatch):
    server, certificate = secure
    with pytest.raises(TransportError, match="not trusted") as caught:
        ask(OpenAIChat(base_url=server.url))
    assert caught.value.transient is None and not server.requests
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    request = Request(OpenAIChat(base_url=server.url), model="m")
    assert len(request.run("a").text) == len(request.run("b").text) == 2**21
    assert len({sent.client_port for sent in server.requests}) == 1


def test_tls_is_tunnelled_through_a_proxy(secure, monkeypatch):
    server, certificate = secure
    heads = []

    async def relay(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection(*server.server_address)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    async def main():
        async with listening(tunnel) as url:
            monkeypatch.setenv("https_proxy", url)
            driver = OpenAIChat(api_key="the-secret", base_url=server.url)
            assert (await Request(driver, model="m").arun("go")).text
            await driver.aclose()

    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    asyncio.run(main())
    assert heads[0].startswith(b"CONNECT 127.0.0.1:") and b"the-secret" not in heads[0]


def replay(pieces):
    """The reply of a server that writes these pieces one by one, and hangs up."""

    async def write(reader, writer):
        await read_request(reader)
        for piece in pieces:
            writer.write(piece)
            for _ in range(3):
                await asyncio.sleep(0)

    async def main():
        async with listening(write) as url:
            return (await Request(OpenAIChat(base_url=url), model="m").arun("go")).text

    return asyncio.run(main())


EVENTS = sse(chunk(content="hé"), chunk("stop", content="llo"), "[DONE]").encode()
CHUNKED = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (EVENTS[:50], EVENTS[50:], b""))


@pytest.mark.parametrize(
    "response",
    [
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKED,
        HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(EVENTS), EVENTS),
        HEAD + b"Content-Length: %d\r\n" % len(EVENTS) * 2 + b"\r\n" + EVENTS,
        HEAD + b"Content-Length: %d, %d\r\n\r\n%b" % (len(EVENTS), len(EVENTS), EVENTS),
        HEAD + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(EVENTS, mtime=0),
        HEAD + b"Content-Encoding: deflate\r\n\r\n" + zlib.compress(EVENTS),
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKED[:-2] + b"trailer: x\r\n\r\n",
        HEAD.replace(b"1.1", b"1.0") + b"\r\n" + EVENTS,
        HEAD.replace(b"\r", b"") + b"\n" + EVENTS,
        b"HTTP/1.1 103 Early Hints\r\nlink: x\r\n\r\n" + HEAD + b"\r\n" + EVENTS,
    ],
)
def test_each_framing_reads_the_same_however_it_is_split(response):
    assert replay([response]) == replay([bytes([byte]) for byte in response]) == "héllo"


@pytest.mark.parametrize(
    "pieces",
    [
        [],
        [b"SSH-2.0-OpenSSH\r\n"],
        [HEAD],
        [HEAD, *[b"x: " + b"y" * 2**16 + b"\r\n"] * 40],
        [HEAD + b"transfer-encoding: chunked\r\n\r\nzz\r\n"],
        [HEAD + b"content-length: 5\r\ncontent-length: %d\r\n\r\n%b" % (len(EVENTS), EVENTS)],
        [HEAD + b"content-length: 9999\r\n\r\n" + EVENTS[:90]],
    ],
)
def test_what_is_not_a_whole_http_response_is_a_transport_error(pieces):
    with pytest.raises(TransportError):
        replay(pieces)


@pytest.mark.parametrize("coding", ["gzip", "squeezed"])
def test_a_reply_that_cannot_be_unpacked_is_named_and_not_tried_again(coding):
    with pytest.raises(TransportError, match=f"compressed as {coding}") as raised:
        replay([HEAD + f"Content-Encoding: {coding}\r\n\r\n".encode() + EVENTS])
    assert raised.value.transient is None


def test_a_header_name_cannot_add_a_line():
    with pytest.raises(InvalidRequest, match="header"):
        OpenAIChat(headers={"a: b\r\nc": "d"})


SUSPENDED = """
import sys
from elelem import Request
from elelem.drivers import OpenAIChat
print(Request(OpenAIChat(base_url=sys.argv[1], model="m", **{sys.argv[2]: 3})).run("go").text)
"""


@pytest.mark.slow
@pytest.mark.parametrize("option", ["timeout", "start_timeout"])
def test_a_reply_that_came_while_the_process_was_suspended_is_used(option):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-c", SUSPENDED, url, option]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as child,
            listener.accept()[0] as connection,
        ):
            connection.recv(65536)
            time.sleep(0.2)  # for it to reach its wait
            child.send_signal(signal.SIGSTOP)
            os.waitpid(child.pid, os.WUNTRACED)
            connection.sendall(answer("hi"))
            time.sleep(3)
            child.send_signal(signal.SIGCONT)
            assert child.communicate()[0] == b"hi\n"
