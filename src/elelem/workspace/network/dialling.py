"""Opens the connection to an allowed host: directly, or through the user's own proxy."""

import os
import socket
from collections.abc import Sequence

from elelem.base.proxies import Proxy, named_proxy
from elelem.workspace.network.hosts import Endpoint
from elelem.workspace.network.messages import Head, Reader, basic
from elelem.workspace.network.relay import in_the_clear

PATIENCE = 30  # seconds
_PATIENCE_WITH_MORE_TO_TRY = 4


def upstream_for(scheme: str, endpoint: Endpoint) -> Proxy | None:
    """Never one for the loopback, which would then be another machine's."""
    return None if endpoint.is_loopback else named_proxy(scheme, *endpoint)


def resolve(endpoint: Endpoint) -> list[str]:
    if endpoint.addresses:
        return list(endpoint.addresses)
    found = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """To the first address that answers. The families take turns, since one may be broken."""
    v6, v4 = ([a for a in addresses if (":" in a) == is_v6] for is_v6 in (True, False))
    in_turn = sorted(addresses, key=lambda each: (v6 if ":" in each else v4).index(each))
    failures = []
    for address in in_turn:
        patience = PATIENCE if address == in_turn[-1] else _PATIENCE_WITH_MORE_TO_TRY
        try:
            return _ready(socket.create_connection((address, port), patience))
        except OSError as error:
            failures.append(error)
    raise failures[0]


def dial_proxy(proxy: Proxy) -> socket.socket:
    host, _, port = proxy.netloc.rpartition(":")
    try:
        far = _ready(socket.create_connection((host.strip("[]"), int(port)), PATIENCE))
        if proxy.scheme != "https":
            return far
        import ssl

        far.settimeout(PATIENCE)
        context = ssl.create_default_context()
        return in_the_clear(context.wrap_socket(far, server_hostname=host.strip("[]")))
    except OSError as error:
        raise OSError(f"the proxy {proxy.netloc}: {error.strerror or error}") from None


def login(proxy: Proxy) -> list[tuple[str, str]]:
    has_one = proxy.user or proxy.password
    return [("Proxy-Authorization", basic(proxy.user, proxy.password))] if has_one else []


def tunnel_through(proxy: Proxy, endpoint: Endpoint) -> Reader:
    if proxy.scheme.startswith("socks"):
        return Reader(_through_socks(proxy, endpoint))
    far = Reader(dial_proxy(proxy))
    try:
        far.source.settimeout(PATIENCE)
        fields = [("Host", str(endpoint)), *login(proxy)]
        far.source.sendall(bytes(Head(f"CONNECT {endpoint} HTTP/1.1", fields)))
        if (status := far.head().status) // 100 != 2:
            raise OSError(f"the proxy {proxy.netloc} answered {status}")
    except BaseException:
        far.source.close()
        raise
    far.source.settimeout(None)
    return far


def _through_socks(proxy: Proxy, endpoint: Endpoint) -> socket.socket:
    import pycurl

    options: dict[int, object] = {
        pycurl.URL: f"http://{endpoint}",
        pycurl.PROXY: f"{proxy.scheme}://{proxy.netloc}",
        pycurl.NOPROXY: "",
        pycurl.CONNECT_ONLY: 1,
        pycurl.CONNECTTIMEOUT: PATIENCE,
        pycurl.NOSIGNAL: 1,
    }
    if proxy.user:
        options[pycurl.PROXYUSERNAME] = os.fsencode(proxy.user)
        options[pycurl.PROXYPASSWORD] = os.fsencode(proxy.password)
    curl = pycurl.Curl()
    try:
        for option, value in options.items():
            curl.setopt(option, value)
        curl.perform()
        return _ready(socket.socket(fileno=os.dup(curl.getinfo(pycurl.ACTIVESOCKET))))
    except pycurl.error as error:
        raise OSError(f"the proxy {proxy.netloc}: {error.args[-1]}") from None
    finally:
        curl.close()


def _ready(connected: socket.socket) -> socket.socket:
    connected.settimeout(None)
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connected
