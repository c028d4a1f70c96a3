"""What servers send that the SDK cannot take as it is."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator

import httpx2
from mcp import types

from elelem.mcp.half_characters import mended
from elelem.mcp.process import MAX_MESSAGE_BYTES
from elelem.mcp.proxies import ProxiedTransport

_PING = b'{"jsonrpc": "2.0", "id": "is-the-session-alive", "method": "ping"}'
_OF_THE_BODY = ("content-length", "content-encoding", "transfer-encoding")


def message_in(line: bytes) -> types.JSONRPCMessage:
    """An answer that is not valid still ends its call. Any other line raises ValueError."""
    text = mended(line).decode("utf-8-sig")
    try:
        return types.jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValueError:
        match json.loads(text, strict=False):
            case {"jsonrpc": _, "id": int(id) | str(id), **rest} if "method" not in rest:
                error = types.ErrorData(
                    code=types.PARSE_ERROR, message="its answer is not valid MCP"
                )
                return types.JSONRPCError(jsonrpc="2.0", id=id, error=error)
        raise


class MendingTransport(ProxiedTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        status = response.status_code
        try:
            if status == 400 and await self._has_lost_the_session(request):
                status = 404  # as the protocol has it, and as the SDK expects
        except BaseException:
            await response.aclose()
            raise
        return httpx2.Response(
            status,
            headers=_without_lengths(response.headers),
            stream=_MendedBody(response),
            extensions=response.extensions,
        )

    async def _has_lost_the_session(self, refused: httpx2.Request) -> bool:
        """A 400 may be about the call, which may have run. One for a ping is about the session."""
        if refused.method != "POST" or "mcp-session-id" not in refused.headers:
            return False
        headers = _without_lengths(refused.headers)
        ping = httpx2.Request(
            "POST", refused.url, headers=headers, content=_PING, extensions=refused.extensions
        )
        answer = await super().handle_async_request(ping)
        try:
            knows_no_ping = str(types.METHOD_NOT_FOUND).encode()
            return answer.status_code in (400, 404) and knows_no_ping not in await answer.aread()
        finally:
            await answer.aclose()


class _MendedBody(httpx2.AsyncByteStream):
    """Line by line, since no escape or character spans two."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()
        async for chunk in self._response.aiter_bytes():
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end or len(held) > MAX_MESSAGE_BYTES:
                yield mended(bytes(held) + chunk[:end])
                held.clear()
            held += chunk[end:]
        yield mended(bytes(held))

    async def aclose(self) -> None:
        await self._response.aclose()


def _without_lengths(headers: httpx2.Headers) -> list[tuple[bytes, bytes]]:
    return [pair for pair in headers.raw if pair[0].decode().lower() not in _OF_THE_BODY]
