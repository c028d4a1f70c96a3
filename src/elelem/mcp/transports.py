"""The ways to a server, in the shape that the SDK's client takes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from elelem.mcp import oauth
from elelem.mcp.config import Config, OpenUrl
from elelem.mcp.process import MAX_MESSAGE_BYTES, ServerProcess
from elelem.mcp.wire import MendingTransport, message_in


@contextlib.asynccontextmanager
async def over_http(
    config: Config, open_url: OpenUrl | None, replied: Callable[[httpx2.Response], Awaitable[None]]
) -> AsyncIterator[Any]:
    entry = config.entry
    own_key = any(name.lower() == "authorization" for name in entry.headers)
    signs_in = not (own_key or httpx2.URL(entry.url).userinfo)
    http = httpx2.AsyncClient(
        headers=entry.headers,
        transport=MendingTransport(),
        auth=await oauth.auth(config, open_url) if signs_in else None,
        timeout=httpx2.Timeout(30, read=None),
        event_hooks={"response": [replied]},
    )
    if entry.type == "sse":
        transport = sse_client(
            entry.url,
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
        )
        async with transport as streams:
            yield streams
        return
    async with (
        http,
        streamable_http_client(
            entry.url,
            http_client=http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@contextlib.asynccontextmanager
async def over_pipes(process: ServerProcess) -> AsyncIterator[Any]:
    """Not the SDK's own, which cannot say why a server ended, nor end it after a kill -9."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](float("inf"))
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](float("inf"))

    def on_line(line: bytes) -> None:
        try:
            deliver.send_nowait(SessionMessage(message_in(line)))
        except (ValueError, RecursionError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            process.log.add(line + b"\n")

    async def send() -> None:
        async for each in to_send:
            process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    process.on_line = on_line
    process.ended.add_done_callback(lambda _: deliver.close())
    with deliver, incoming, outgoing, to_send:
        sending = asyncio.create_task(send())
        try:
            yield incoming, outgoing
        finally:
            sending.cancel()
