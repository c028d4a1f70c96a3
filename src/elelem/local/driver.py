"""The driver of a model that runs on this machine."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from elelem.drivers import Delta, Driver, ModelProfile, ModelRequest, OpenAIChat, TextTools
from elelem.errors import TransportError
from elelem.http.errors import HttpFailure
from elelem.local.calls import PATIENCE, call_server
from elelem.local.guide.guided import Guided
from elelem.local.server import ModelServer, ServerAddress

_SAVED_PROMPTS = 4


class LocalDriver(Driver):
    """Starts the server at the first request, and calls tools in the way that the model can."""

    def __init__(self, server: ModelServer) -> None:
        self.server, self.model = server, server.model
        self._endpoint: ServerAddress | None = None
        self._inner: Driver | None = None

    @property
    def guided(self) -> bool:
        return isinstance(self._inner, Guided)

    def profile(self, model: str) -> ModelProfile:
        window = self.server.context_window
        return ModelProfile(
            # The guide shows the model only part of the history, and itself keeps that short.
            context_window=None if self.guided else window,
            efforts=(),
            strict_tools=not self.guided,
            parallel_tool_calls=not self.guided,
            images=False,
            audio=False,
            documents=False,
        )

    async def start(self) -> Driver:
        endpoint = await self.server.start()
        if not self._inner or endpoint is not self._endpoint:
            chat = _Chat(endpoint, self.server)
            self._endpoint = endpoint
            self._inner = chat if endpoint.calls_tools else Guided(TextTools(chat))
        return self._inner

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        inner = await self.start()
        try:
            async with contextlib.aclosing(inner.stream(request)) as deltas:
                async for delta in deltas:
                    yield delta
        except TransportError:
            await asyncio.sleep(0.5)  # a process closes its sockets before it is seen to end
            if self.server.running:
                raise
            raise self.server.died() from None

    async def aclose(self) -> None:
        self.server.stop()
        if self._inner:
            await self._inner.aclose()


class _Chat(OpenAIChat):
    """Keeps on disk what the model computed for a prompt's fixed opening.

    The opening ends with the message marked `cache="long"`. Reading it back takes milliseconds,
    and computing it again takes a laptop many seconds.
    """

    def __init__(self, endpoint: ServerAddress, server: ModelServer) -> None:
        super().__init__(
            api_key=endpoint.key,
            base_url=f"{endpoint.url}/v1",
            timeout=PATIENCE,
            trust_env=False,  # no proxy may see the key or the code
        )
        self._endpoint, self._server, self._primed = endpoint, server, False
        self._prompts = server.cache / "prompts"

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        if not self._primed:
            self._primed = True
            with contextlib.suppress(HttpFailure, OSError):  # it only saves time
                await self._prime(request)
        async with contextlib.aclosing(super().stream(request)) as deltas:
            async for delta in deltas:
                yield delta

    async def _prime(self, request: ModelRequest) -> None:
        end = next((i for i, m in enumerate(request.messages, 1) if m.cache == "long"), 0)
        if not end:
            return
        opening = [{"role": "system", "content": request.system}]
        opening += [{"role": m.role, "content": m.text} for m in request.messages[:end]]
        file = os.stat(self._endpoint.file)
        identity = [self._endpoint.file, file.st_size, file.st_mtime_ns, opening]
        name = f"{hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:32]}.state"
        if await self._post("/slots/0?action=restore", filename=name):
            (self._prompts / name).touch()
            return
        self._server.say("Preparing the model's instructions, once")
        opening.append({"role": "user", "content": "."})
        await self._post("/v1/chat/completions", messages=opening, max_tokens=1)
        partial = self._prompts / f"{name}.{os.getpid()}"
        if await self._post("/slots/0?action=save", filename=partial.name):
            partial.replace(self._prompts / name)
        saved = sorted(self._prompts.iterdir(), key=os.path.getmtime)
        for old in saved[:-_SAVED_PROMPTS]:
            old.unlink()

    async def _post(self, path: str, **body: Any) -> bool:
        status, _ = await call_server(self._endpoint.url + path, self._endpoint.key, body)
        return 200 <= status < 300
