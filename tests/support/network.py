"""Servers and proxies on 127.0.0.1 that give a test control of every byte."""

import asyncio
import contextlib
import os
import select
import socket
import socketserver
import ssl
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

from elelem.http.client import HttpClient
from elelem.http.urls import Url


def forget_network_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


def response(body=b"ok", status="200 OK", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status}\r\n{lines}content-length: {len(body)}\r\n\r\n".encode() + body


def read_request(stream):
    """The next request, or None once the client has hung up."""
    if not (line := stream.readline().decode().strip()):
        return None
    headers = {}
    while header := stream.readline().decode().strip():
        name, _, value = header.partition(":")
        headers[name.lower()] = value.strip()
    body = stream.read(int(headers.get("content-length", 0)))
    method, target, _ = line.split()
    return SimpleNamespace(method=method, target=target, headers=headers, body=body)


class Listener(socketserver.ThreadingTCPServer):
    """A thread for each connection. With a `trustme` certificate, it speaks TLS."""

    daemon_threads, block_on_close, request_queue_size = True, False, 1024

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.requests, self.hung_up = self.server_address[1], [], threading.Semaphore(0)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.port}"
        self._tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            certificate.configure_cert(self._tls)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as stream:
                self.talk(connection, stream, address[1])
        self.hung_up.release()


class Origin(Listener):
    """`answer` is a response, or takes a request and gives a response or an iterable of pieces.

    It hangs up on a piece that is None.
    """

    def __init__(self, answer=None, certificate=None):
        super().__init__(certificate)
        self.answer = answer or response()

    def talk(self, connection, stream, port):
        while request := read_request(stream):
            request.client_port = port
            self.requests.append(request)
            answer = self.answer(request) if callable(self.answer) else self.answer
            for piece in [answer] if isinstance(answer, bytes) else answer:
                if piece is None:
                    return
                connection.sendall(piece)


class HttpProxy(Listener):
    """Answers a plain request itself, with "proxied", and tunnels CONNECT to 127.0.0.1."""

    def __init__(self, certificate=None, authorization=None):
        super().__init__(certificate)
        self._authorization = authorization

    def talk(self, connection, stream, port):
        while request := read_request(stream):
            self.requests.append(request)
            if request.headers.get("proxy-authorization") != self._authorization:
                connection.sendall(response(b"", "407 Who", proxy_authenticate="Basic"))
            elif request.method == "CONNECT":
                connection.sendall(b"HTTP/1.1 200 Connected\r\nx-from: proxy\r\n\r\n")
                return _relay(connection, urlsplit(f"//{request.target}").port)
            else:
                connection.sendall(response(b"proxied"))
        return None


class SocksProxy(Listener):
    """SOCKS5, to a port of 127.0.0.1. `requests` holds each host that it was asked for."""

    def __init__(self, login=None):
        super().__init__()
        self._login = login

    def talk(self, connection, stream, port):
        def counted():
            return stream.read(stream.read(1)[0])

        stream.read(1)
        counted()
        connection.sendall(b"\5\2" if self._login else b"\5\0")
        if self._login:
            if not stream.read(1) or (counted(), counted()) != self._login:
                connection.sendall(b"\1\1")
                return
            connection.sendall(b"\1\0")
        is_name = stream.read(4)[3] == 3
        self.requests.append(counted().decode() if is_name else socket.inet_ntoa(stream.read(4)))
        far_port = int.from_bytes(stream.read(2))
        connection.sendall(b"\5\0\0\1" + bytes(6))
        _relay(connection, far_port)


def _relay(near, port):
    with socket.create_connection(("127.0.0.1", port)) as far:
        while True:
            for source in select.select([near, far], [], [])[0]:
                if not (data := source.recv(2**16)):
                    return
                (far if source is near else near).sendall(data)


def client(**options):
    return HttpClient(**{"timeout": 30, "connect_timeout": 30, "use_proxies": True} | options)


async def exchange(http, url, body=None):
    async with contextlib.aclosing(await http.send(Url.parse(url), {}, body)) as reply:
        return await reply.read_up_to(2**30)


def get(url, **options):
    return asyncio.run(exchange(client(**options), url))
