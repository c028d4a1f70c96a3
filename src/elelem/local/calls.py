"""Requests to llama.cpp's server other than a driver's rounds."""

from contextlib import aclosing

import msgspec

from elelem.http.client import HttpClient
from elelem.http.urls import Url

PATIENCE = 1800.0  # seconds; a slow processor can take minutes over a long prompt
_MAX_REPLY_BYTES = 2**24


async def call_server(url: str, key: str, body: object = None) -> tuple[int, bytes]:
    """POST `body` as JSON, or without one GET, through no proxy. Gives the status and the reply."""
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    data = None if body is None else msgspec.json.encode(body)
    async with (
        aclosing(HttpClient(timeout=PATIENCE, connect_timeout=PATIENCE)) as client,
        aclosing(await client.send(Url.parse(url), headers, data)) as reply,
    ):
        return reply.status, await reply.read_up_to(_MAX_REPLY_BYTES)
