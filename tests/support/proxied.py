"""Clients for commands that use the sandbox's proxy, and a resolver that knows only test names."""

import socket
import textwrap

from support.shells import python

_CLIENT = """
import os, socket, binascii
login, _, proxy = os.environ["https_proxy"][7:].partition("@")
def send(first, rest=b"\\r\\n", login=login):
    with socket.create_connection(("127.0.0.1", int(proxy.partition(":")[2]))) as near:
        secret = binascii.b2a_base64(login.encode(), newline=False)
        field = b"Proxy-Authorization: Basic %s\\r\\n" % secret if login else b""
        near.sendall(first.encode() + b" HTTP/1.1\\r\\n" + field + rest)
        got = b""
        while not got.endswith((b"served", b"proxied")) and (more := near.recv(9999)):
            got += more
        return got.decode()
def get(url, **options):
    return send(f"GET {url}", **options)
def tunnel(target):
    return send(f"CONNECT {target}", b"\\r\\nGET /tunnelled HTTP/1.1\\r\\n\\r\\n")
"""


def client(code):
    """A command in which `get(url)`, `tunnel(target)` and `send` give the proxy's whole answer."""
    return python(_CLIENT + textwrap.dedent(code))


def resolve_to_loopback(monkeypatch):
    """Every name leads to 127.0.0.1. Gives the list of those that were looked up."""
    asked, real = [], socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if host not in ("127.0.0.1", "::1"):
            asked.append(host)
            host = "127.0.0.1"
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked
