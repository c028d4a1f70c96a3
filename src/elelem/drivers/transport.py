"""A driver's requests to its server: which redirects they follow, and how failures are worded."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import lru_cache
from typing import TYPE_CHECKING

from elelem.base.version import __version__
from elelem.engine.errors import StreamCut, TransportError
from elelem.engine.log import note
from elelem.http.alarm import Alarm
from elelem.http.client import HttpClient, Sender
from elelem.http.errors import (
    ConnectTimeout,
    HttpFailure,
    NotConnected,
    Silence,
    UntrustedCertificate,
    Unworkable,
)
from elelem.http.reply import HttpReply
from elelem.http.urls import Url

if TYPE_CHECKING:
    import httpx2

MAX_REDIRECTS = 5
_DRAIN_SECONDS = 0.5
# A server that compresses a stream may hold events back until it has a block's worth.
_HEADERS = {"user-agent": f"elelem/{__version__}", "accept-encoding": "identity"}
_parse = lru_cache(Url.parse)

# The private headers of one request, from its address and its body.
Signer = Callable[[Url, bytes | None], Mapping[str, str]]


class Transport:
    def __init__(
        self,
        base_url: str,
        *,
        headers: Mapping[str, str],
        private_headers: Mapping[str, str],
        timeout: float,
        connect_timeout: float,
        trust_env: bool,
        client: httpx2.AsyncClient | None,
    ) -> None:
        """`private_headers` go to the base URL's own scheme, host and port, and nowhere else."""
        self._base_url = base_url
        self._public_headers = {**_HEADERS, **headers}
        self._all_headers = {**self._public_headers, **private_headers}
        self._is_callers = client is not None
        self._sender: Sender
        if client is None:
            self._sender = HttpClient(
                timeout=timeout, connect_timeout=connect_timeout, use_proxies=trust_env
            )
        else:
            from elelem.http.adapter import HttpxSender

            self._sender = HttpxSender(client, timeout=timeout, connect_timeout=connect_timeout)

    async def send(
        self, path: str, body: bytes | None, patience: float | None, sign: Signer | None = None
    ) -> HttpReply:
        """POST, or without a body GET. `patience` bounds the wait for the reply's headers."""
        try:
            if patience is None:
                return await self._follow(path, body, sign)
            try:
                async with asyncio.timeout(None) as deadline:
                    with closing(Alarm(patience, lambda: deadline.reschedule(0))):
                        return await self._follow(path, body, sign)
            except TimeoutError:
                raise _silent(patience, "start_timeout") from None
        except HttpFailure as failure:
            if isinstance(failure, Silence) and patience and patience <= failure.seconds:
                raise _silent(patience, "start_timeout") from None  # equal timers ring in any order
            raise _unanswered(failure) from None

    async def aclose(self) -> None:
        await self._sender.aclose()

    async def _follow(self, path: str, body: bytes | None, sign: Signer | None) -> HttpReply:
        url, headers = _parse(self._base_url + path), self._all_headers
        for _ in range(MAX_REDIRECTS + 1):
            signed = sign(url, body) if sign and headers is self._all_headers else None
            reply = await self._sender.send(url, {**headers, **signed} if signed else headers, body)
            if reply.sent_twice:
                note("request_sent_again", f"{url.netloc} closed a kept connection unanswered")
            if not reply.location:
                if reply.status in (401, 403) and headers is not self._all_headers:
                    await reply.aclose()
                    raise _misdirected(f"to {url.origin}, which is not sent the key", reply)
                return reply
            try:
                await drain(reply)
            finally:
                await reply.aclose()
            target = self._target(reply, has_body=body is not None)
            if target.origin != url.origin:
                headers = self._public_headers  # for good, even if that server redirects back
            url = target
        raise _misdirected(f"more than {MAX_REDIRECTS} times", reply)

    def _target(self, reply: HttpReply, *, has_body: bool) -> Url:
        try:
            target = reply.url.join(reply.location)
        except ValueError:
            raise _misdirected("to something that is not an http or https URL", reply) from None
        shown = str(target).partition("?")[0]
        if (reply.url.scheme, target.scheme) == ("https", "http"):
            raise _misdirected(f"to {shown}, which is not encrypted", reply)
        if has_body and reply.status not in (307, 308):
            raise _misdirected(f"to {shown} with a {reply.status}, which drops the request", reply)
        if self._is_callers and target.origin != reply.url.origin:  # it may add keys of its own
            raise _misdirected(f"to {shown}, where http_client is not taken", reply)
        return target


async def drain(reply: HttpReply) -> None:
    await reply.drain(_DRAIN_SECONDS)


def interrupted(failure: HttpFailure) -> TransportError:
    """The error for a failure after the reply had begun."""
    if isinstance(failure, Silence | Unworkable):
        return _unanswered(failure)
    return StreamCut("dropped the connection in mid-reply; try again", transient="transport")


def _unanswered(failure: HttpFailure) -> TransportError:
    via = f" through the proxy {failure.proxy}" if failure.proxy else ""
    match failure:
        case Silence():
            return _silent(failure.seconds, "timeout")
        case Unworkable():
            return TransportError(f"cannot be used: {failure}")
        case UntrustedCertificate():
            why = f"has a certificate that is not trusted{via} ({failure})"
            return TransportError(f"{why}; check the base URL, or set SSL_CERT_FILE")
    suspects = "the proxy, the base URL" if via else "the base URL"
    return TransportError(
        f"cannot be reached{via} ({failure}); check {suspects} and that the server is up",
        code="unreachable" if isinstance(failure, NotConnected) else None,
        transient="timeout" if isinstance(failure, ConnectTimeout) else "transport",
    )


def _misdirected(how: str, reply: HttpReply) -> TransportError:
    return TransportError(f"redirects {how}; correct the base URL", status=reply.status)


def _silent(seconds: float, option: str) -> TransportError:
    return TransportError(
        f"sent nothing for {seconds:g} s; check the server, or raise {option}",
        code=option,
        transient="timeout",
    )
