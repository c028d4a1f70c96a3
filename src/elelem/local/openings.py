"""Keep on disk what the model computed for a prompt's fixed opening."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import AsyncGenerator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from elelem.drivers import Decorator, Delta, Driver, ModelRequest
from elelem.engine.driver import Generation
from elelem.engine.messages import Message
from elelem.errors import ProviderError
from elelem.http.errors import HttpFailure
from elelem.local.calls import call_server
from elelem.local.server import ModelServer, ServerAddress, Turnstile
from elelem.local.surprise import surprises

_SAVED_OPENINGS = 8


class SavedOpenings(Decorator):
    """An opening ends with the first message marked `cache="long"`.

    Reading one back takes milliseconds, and computing it again takes a laptop many seconds. The
    server has one slot, which holds the last request, and computes only what a new one changes.
    """

    def __init__(self, inner: Driver, endpoint: ServerAddress, server: ModelServer) -> None:
        super().__init__(inner)
        self._endpoint, self._server = endpoint, server
        self._in_the_slot: ModelRequest | None = None
        self._slot = Turnstile()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        opening = _opening_of(request)
        async with contextlib.aclosing(self.inner.stream(request)) as deltas:
            # No other request may come between a restore and the one that it is for.
            async with self._slot:
                before, self._in_the_slot = self._in_the_slot, None
                if opening and opening != before:
                    with contextlib.suppress(HttpFailure, OSError, ProviderError):  # it saves time
                        await self._load(opening)
                self._in_the_slot = opening
                first = await anext(deltas)
            yield first
            async for delta in deltas:
                yield delta

    async def surprises(self, before: str, text: str) -> list[float]:
        async with self._slot:
            self._in_the_slot = None
            return await surprises(self._endpoint, before, text)

    async def _load(self, opening: ModelRequest) -> None:
        model = os.stat(self._endpoint.file)
        identity = [self._endpoint.file, model.st_size, model.st_mtime_ns, opening]
        name = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:32]
        file = self._server.cache / "prompts" / f"{name}.state"
        if file.exists() and await self._ask_to("restore", file):
            file.touch()
            return
        self._server.say(
            "Preparing the model's instructions, once. On two cores that takes a minute."
        )
        async with contextlib.aclosing(self.inner.stream(opening)) as deltas:
            async for _ in deltas:
                pass
        partial = file.with_name(f"{file.name}.{os.getpid()}")
        try:
            if await self._ask_to("save", partial):
                partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_SAVED_OPENINGS]:
            old.unlink()

    async def _ask_to(self, action: str, file: Path) -> bool:
        url = f"{self._endpoint.url}/slots/0?action={action}"
        status, _ = await call_server(url, self._endpoint.key, {"filename": file.name})
        return status == 200


def _opening_of(request: ModelRequest) -> ModelRequest | None:
    """The shortest request that begins as this one does, up to its mark."""
    messages = request.messages
    end = next((i for i, message in enumerate(messages, 1) if message.cache == "long"), 0)
    if not end:
        return None
    while end < len(messages) and messages[end].role == "tool":
        end += 1
    params: Generation = {"max_output_tokens": 1}
    if effort := request.params.get("reasoning_effort"):  # a template may put it first
        params["reasoning_effort"] = effort
    shortest = (*messages[:end], Message.user("."))
    return replace(request, model="local", messages=shortest, params=params, streaming=None)
