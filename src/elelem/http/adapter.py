"""The caller's own httpx2 client, in place of ours. Only a caller that has one imports this."""

from collections.abc import Mapping

import httpx2

from elelem.http.client import Sender
from elelem.http.errors import ConnectTimeout, HttpFailure, Silence
from elelem.http.reply import HttpReply
from elelem.http.urls import Url


class HttpxSender(Sender):
    def __init__(
        self, client: httpx2.AsyncClient, *, timeout: float, connect_timeout: float
    ) -> None:
        self._client, self._timeout, self._connect_timeout = client, timeout, connect_timeout

    async def send(
        self, url: Url, headers: Mapping[str, str], body: bytes | None = None
    ) -> HttpReply:
        request = self._client.build_request(
            "GET" if body is None else "POST",
            str(url),
            content=body,
            headers=headers,
            timeout=httpx2.Timeout(self._timeout, connect=self._connect_timeout),
        )
        try:
            # httpx2 would take a key in any header but Authorization along to another host.
            response = await self._client.send(request, stream=True, follow_redirects=False)
        except httpx2.ConnectTimeout:
            raise ConnectTimeout(self._connect_timeout) from None
        except Exception as error:  # the client's hooks and transports may raise anything
            raise _failure(error, self._timeout) from None
        return _HttpxReply(url, response, self._timeout)

    async def aclose(self) -> None:
        """The client is its owner's to close."""


class _HttpxReply(HttpReply):
    def __init__(self, url: Url, response: httpx2.Response, timeout: float) -> None:
        self.url, self.headers = url, response.headers
        self.status, self.reason = response.status_code, response.reason_phrase
        self._response, self._pieces, self._timeout = response, response.aiter_bytes(), timeout

    async def read(self) -> bytes:
        try:
            return await anext(self._pieces, b"")
        except Exception as error:
            raise _failure(error, self._timeout) from None

    async def aclose(self) -> None:
        await self._pieces.aclose()
        await self._response.aclose()


def _failure(error: Exception, timeout: float) -> HttpFailure:
    if isinstance(error, httpx2.TimeoutException):
        return Silence(timeout)
    return HttpFailure(str(error).rstrip(".") or type(error).__name__)
