"""HTTP for every driver: directly, or through httpx2 for a proxy or the caller's own client."""

from __future__ import annotations

import asyncio
import os
import ssl
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from elelem.base.version import __version__
from elelem.drivers.connection import Connection, Silence, Stale
from elelem.engine.errors import StreamCut, Transience, TransportError

if TYPE_CHECKING:
    import httpx2

IDLE_CONNECTIONS = 100
IDLE_SECONDS = 60.0
_DRAIN_SECONDS = 0.5
_COMPRESSIONS = ("gzip", "deflate", "br", "zstd")


class Reply:
    """A response whose body is still to be read."""

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        read: Callable[[], Awaitable[bytes]],
        close: Callable[[], Awaitable[None]],
        timeout: float,
        arrived: Callable[[], bool] = lambda: False,
    ) -> None:
        self.status, self.headers, self.aclose = status, headers, close
        self._read, self._timeout, self._arrived = read, timeout, arrived

    async def read(self) -> bytes:
        """The next piece, which is empty only at the end."""
        try:
            return await self._read()
        except Exception as error:
            if _timed_out(error):
                raise _silent(self._timeout, "timeout") from None
            raise StreamCut(
                "dropped the connection in mid-reply; try again", transient="transport"
            ) from None

    async def read_up_to(self, limit: int) -> bytes:
        body = bytearray()
        while len(body) < limit and (chunk := await self.read()):
            body += chunk
        return bytes(body)

    async def drain(self) -> None:
        """Read to the end if that comes soon, so that the connection can be used again."""
        if self._arrived():
            return
        with suppress(TimeoutError, TransportError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while await self.read():
                    pass


class _Pool:
    """One event loop's idle connections, newest last, or its client for a proxy."""

    def __init__(self, proxied: httpx2.AsyncClient | None) -> None:
        self.proxied = proxied
        self._idle: list[Connection] | None = []

    def take(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            fresh = time.monotonic() - connection.idle_since < IDLE_SECONDS
            if fresh and connection.reusable and not connection.hung_up:
                return connection
            connection.close()
        return None

    async def release(self, connection: Connection) -> None:
        if self._idle is not None and len(self._idle) < IDLE_CONNECTIONS and connection.reusable:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.close()

    async def aclose(self) -> None:
        idle, self._idle = self._idle or [], None
        for connection in idle:
            connection.close()
        await (self.proxied.aclose() if self.proxied else asyncio.sleep(0))


class Transport:
    """Requests to one server. Each event loop, and so each forked child, has its own pool."""

    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        timeout: float,
        connect_timeout: float,
        trust_env: bool,
        client: httpx2.AsyncClient | None,
    ) -> None:
        self._base_url, self._parts = base_url, urlsplit(base_url)
        self._headers = {"user-agent": f"elelem/{__version__}", **headers}
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._trust_env, self._client = trust_env, client
        self._via = ""
        self._pools: dict[asyncio.AbstractEventLoop, tuple[_Pool, AsyncGenerator[None, None]]] = {}

    async def send(self, path: str, body: bytes | None, patience: float | None) -> Reply:
        """POST, or without a body GET. `patience` bounds the wait for the reply's headers."""
        try:
            if patience is None:
                return await self._send(path, body)
            async with asyncio.timeout(patience):
                return await self._send(path, body)
        except TransportError:
            raise
        except TimeoutError:
            raise _silent(patience or self._timeout, "start_timeout") from None
        except Exception as error:
            raise self._unreachable(error, connecting=False) from None

    async def aclose(self) -> None:
        for loop, (_, keeper) in list(self._pools.items()):
            if loop is asyncio.get_running_loop():
                await keeper.aclose()
            else:
                self._pools.pop(loop, None)  # its loop finalises a generator that is let go

    async def _send(self, path: str, body: bytes | None) -> Reply:
        if self._client:
            return await self._send_by_client(self._client, path, body)
        pool = await self._pool()
        if pool.proxied:
            return await self._send_by_client(pool.proxied, path, body)
        target = _quoted(self._parts.path + path)
        line = f"{'GET' if body is None else 'POST'} {target} HTTP/1.1\r\n"
        length = "" if body is None else f"content-length: {len(body)}\r\n"
        request = f"{line}{self._header_lines}{length}\r\n".encode() + (body or b"")
        if idle := pool.take():
            with suppress(Stale):  # llama.cpp, for one, hangs up after each stream unannounced
                return await self._exchange(idle, request, pool)
        return await self._exchange(await self._connect(), request, pool)

    async def _exchange(self, connection: Connection, request: bytes, pool: _Pool) -> Reply:
        try:
            status, headers = await connection.send(request, self._timeout)
            if status < 300 and headers.get("content-encoding", "").lower() in _COMPRESSIONS:
                raise TransportError("compressed its reply unasked; pass http_client= to read it")
        except BaseException:
            connection.close()
            raise
        read = partial(connection.read, self._timeout)
        release = partial(pool.release, connection)
        return Reply(status, headers, read, release, self._timeout, lambda: connection.reusable)

    async def _connect(self) -> Connection:
        parts, secure = self._parts, self._parts.scheme == "https"
        port, tls = parts.port or (443 if secure else 80), self._tls if secure else None
        try:
            async with asyncio.timeout(self._connect_timeout):
                return await Connection.open(parts.hostname or "", port, tls)
        except TimeoutError:
            raise self._not_connected() from None
        except OSError as error:
            raise self._unreachable(error, connecting=True) from None

    async def _send_by_client(
        self, client: httpx2.AsyncClient, path: str, body: bytes | None
    ) -> Reply:
        import httpx2

        request = client.build_request(
            "GET" if body is None else "POST",
            self._base_url + path,
            content=body,
            headers=self._headers,
            timeout=httpx2.Timeout(self._timeout, connect=self._connect_timeout),
        )
        try:
            reply = await client.send(request, stream=True)
        except httpx2.ConnectTimeout:
            raise self._not_connected() from None
        chunks = reply.aiter_bytes()

        async def close() -> None:
            await chunks.aclose()
            await reply.aclose()

        return Reply(
            reply.status_code, reply.headers, lambda: anext(chunks, b""), close, self._timeout
        )

    async def _pool(self) -> _Pool:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for other in list(self._pools):
                if other.is_closed():
                    self._pools.pop(other, None)
            pool = _Pool(self._client_for_proxy() if self._trust_env else None)
            keeper = _keep_open(pool, self._pools, loop)
            self._pools[loop] = pool, keeper
            await anext(keeper)
        return self._pools[loop][0]

    @cached_property
    def _header_lines(self) -> str:
        host = self._parts.netloc
        host = host if host.isascii() else host.encode("idna").decode()
        headers = {"host": host, "accept-encoding": "identity", **self._headers}
        return "".join(f"{name}: {value}\r\n" for name, value in headers.items())

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
        if named or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
            return ssl.create_default_context()  # truststore would reload them for each handshake
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def _client_for_proxy(self) -> httpx2.AsyncClient | None:
        if not any(name.lower().endswith("_proxy") for name in os.environ):
            return None
        from urllib.request import getproxies, proxy_bypass

        proxies = getproxies()
        url = proxies.get(self._parts.scheme) or proxies.get("all")
        if not url or proxy_bypass(self._parts.netloc):
            return None
        import httpx2

        url = url if "://" in url else f"http://{url}"
        self._via = f" through the proxy {urlsplit(url).netloc.rpartition('@')[2]}"
        limits = httpx2.Limits(
            max_keepalive_connections=IDLE_CONNECTIONS, keepalive_expiry=IDLE_SECONDS
        )
        return httpx2.AsyncClient(proxy=url, verify=self._tls, limits=limits, trust_env=False)

    def _not_connected(self) -> TransportError:
        cause = f"no connection within {self._connect_timeout:g} s"
        return self._cannot_reach(cause, "timeout", code="unreachable")

    def _unreachable(self, error: Exception, *, connecting: bool) -> TransportError:
        if _timed_out(error):
            return _silent(self._timeout, "timeout")
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"has a certificate that is not trusted ({error.verify_message})"
            return TransportError(f"{why}; check the base URL, or set SSL_CERT_FILE")
        cause = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, ConnectionError) and error.errno:
            cause = os.strerror(error.errno).lower()
        return self._cannot_reach(cause, "transport", code="unreachable" if connecting else None)

    def _cannot_reach(self, cause: str, transient: Transience, code: str | None) -> TransportError:
        return TransportError(
            f"cannot be reached{self._via} ({cause}); check the base URL and that the server is up",
            code=code,
            transient=transient,
        )


async def _keep_open(
    pool: _Pool, pools: dict[Any, Any], loop: asyncio.AbstractEventLoop
) -> AsyncGenerator[None, None]:
    """A loop closes its async generators when it shuts down, and with this one the pool."""
    owner = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == owner:  # a child shares its parent's sockets, and must leave them be
            if loop in pools and pools[loop][0] is pool:
                del pools[loop]
            await pool.aclose()


@lru_cache
def _quoted(target: str) -> str:
    return quote(target, safe="/%:@!$&'()*+,;=?")


def _timed_out(error: Exception) -> bool:
    """httpx2's class goes by its name, so that it need not be imported."""
    names = (kind.__name__ for kind in type(error).__mro__)
    return isinstance(error, Silence) or "TimeoutException" in names


def _silent(seconds: float, option: str) -> TransportError:
    return TransportError(
        f"sent nothing for {seconds:g} s; check the server, or raise {option}",
        code=option,
        transient="timeout",
    )
