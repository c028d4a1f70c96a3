"""Sending requests."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import pycurl

from elelem.base.proxies import Proxy, bracketed
from elelem.http.errors import HttpFailure, StaleConnection
from elelem.http.pool import IDLE_SECONDS, PoolPerLoop
from elelem.http.proxies import proxy_for
from elelem.http.reply import HttpReply
from elelem.http.transfer import Transfer
from elelem.http.urls import Url

_PINNED_NAME = "pinned.invalid"
_LONGEST_CONNECT_SECONDS = 86_400  # libcurl takes no infinity
_OPTIONS: dict[int, object] = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    # With a connection for each request, a cancel closes a socket and a slow reader stalls one.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "",  # every compression that libcurl knows
    pycurl.MAXAGE_CONN: IDLE_SECONDS,
    pycurl.NOSIGNAL: True,
    pycurl.PROXY: "",  # these two keep libcurl from reading the environment
    pycurl.NOPROXY: "",
}


class Sender(ABC):
    @abstractmethod
    async def send(
        self, url: Url, headers: Mapping[str, str], body: bytes | None = None
    ) -> HttpReply:
        """POST, or without a body GET. It follows no redirect, and fails with an HttpFailure."""

    @abstractmethod
    async def aclose(self) -> None: ...


class HttpClient(Sender):
    """Serves any number of threads and event loops, and works after a fork."""

    def __init__(
        self,
        *,
        timeout: float,
        connect_timeout: float,
        use_proxies: bool = False,
        addresses: Sequence[str] = (),
    ) -> None:
        """`timeout` is the seconds of silence to allow, once connected.

        Given `addresses`, it connects to one of those whatever the host, and resolves nothing.
        """
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._use_proxies, self._addresses = use_proxies, addresses
        self._routes: dict[str, tuple[Proxy | None, dict[int, object]]] = {}
        self._pools = PoolPerLoop()

    async def send(
        self, url: Url, headers: Mapping[str, str], body: bytes | None = None
    ) -> HttpReply:
        proxy, options = self._route(url)
        try:
            with suppress(StaleConnection):  # libcurl sends again only if it fails at reading
                return await self._begin(url, headers, body, options)
            reply = await self._begin(url, headers, body, options | {pycurl.FRESH_CONNECT: True})
            reply.sent_twice = True
            return reply
        except HttpFailure as failure:
            failure.proxy = proxy.netloc if proxy else ""
            raise

    async def aclose(self) -> None:
        await self._pools.aclose()

    async def _begin(
        self, url: Url, headers: Mapping[str, str], body: bytes | None, options: dict[int, object]
    ) -> HttpReply:
        pool = await self._pools.current()
        curl = pool.handle(options)
        curl.setopt(pycurl.URL, str(url))
        # To libcurl, `name;` is an empty header and `name:` is none. Expect costs a round trip.
        lines = [
            f"{name}: {text}" if text.strip() else f"{name};" for name, text in headers.items()
        ]
        curl.setopt(pycurl.HTTPHEADER, [*lines, "expect:"])
        if body is None:
            curl.setopt(pycurl.HTTPGET, True)
        else:
            curl.setopt(pycurl.POSTFIELDS, body)
        transfer = Transfer(url, curl, pool, self._timeout, self._connect_timeout)
        await transfer.begin()
        return transfer

    def _route(self, url: Url) -> tuple[Proxy | None, dict[int, object]]:
        """The proxy and libcurl's options, which are worked out once for each server."""
        origin = url.origin
        if origin not in self._routes:
            proxy = proxy_for(url) if self._use_proxies else None
            self._routes[origin] = proxy, self._options(url, proxy)
        return self._routes[origin]

    def _options(self, url: Url, proxy: Proxy | None) -> dict[int, object]:
        options = dict(_OPTIONS)
        seconds = min(self._connect_timeout, _LONGEST_CONNECT_SECONDS)
        options[pycurl.CONNECTTIMEOUT_MS] = max(1, round(seconds * 1000))
        if url.scheme == "https" or (proxy and proxy.scheme == "https"):
            options |= self._authorities
        if proxy:
            options[pycurl.PROXY] = f"{proxy.scheme}://{proxy.netloc}"
        if proxy and (proxy.user or proxy.password):
            options[pycurl.PROXYUSERNAME] = proxy.user.encode("utf-8", "surrogateescape")
            options[pycurl.PROXYPASSWORD] = proxy.password.encode("utf-8", "surrogateescape")
        if self._addresses:
            # Every host is sent to one name, so the pin holds however libcurl spells the host.
            addresses = ",".join(map(bracketed, self._addresses))
            options[pycurl.CONNECT_TO] = [f"::{_PINNED_NAME}:{url.port}"]
            options[pycurl.RESOLVE] = [f"{_PINNED_NAME}:{url.port}:{addresses}"]
        return options

    @cached_property
    def _authorities(self) -> dict[int, object]:
        from elelem.http.authorities import authority_options

        return authority_options()
