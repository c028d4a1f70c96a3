"""The driver of a model that runs on this machine."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from functools import partial

from msgspec.structs import replace

from elelem.drivers import Delta, Driver, ModelProfile, ModelRequest, OpenAIChat, Quirks, TextTools
from elelem.engine.profile import Effort
from elelem.errors import TransportError
from elelem.local.calls import PATIENCE
from elelem.local.guide.guided import Guided
from elelem.local.openings import SavedOpenings
from elelem.local.server import ModelServer, ServerAddress
from elelem.repair.small_model import SmallModel, complete

_EFFORTS: tuple[Effort, ...] = ("none", "low", "medium", "high")


class LocalDriver(Driver):
    """Starts the server at the first request, and calls tools in the way that the model can."""

    def __init__(self, server: ModelServer) -> None:
        self.server, self.model = server, server.model
        self._endpoint: ServerAddress | None = None
        self._inner: Driver | None = None

    @property
    def guided(self) -> bool:
        return isinstance(self._inner, Guided)

    @property
    def small_model(self) -> SmallModel:
        """For the search that mends a failing check."""

        async def surprises(before: str, text: str) -> list[float]:
            await self.start()
            return await self._chat.surprises(before, text)

        return SmallModel(partial(complete, self), surprises)

    def profile(self, model: str) -> ModelProfile:
        endpoint = self._endpoint
        window = endpoint.context_window if endpoint else self.server.context_window
        return ModelProfile(
            # The guide shows the model only part of the history, and itself keeps that short.
            context_window=None if self.guided else window,
            efforts=_EFFORTS if not endpoint or endpoint.template.thinks else (),
            strict_tools=not self.guided,
            parallel_tool_calls=not self.guided,
            images=False,
            audio=False,
            documents=False,
        )

    async def start(self) -> Driver:
        endpoint = await self.server.start()
        if not self._inner or endpoint is not self._endpoint:
            chat = self._chat = SavedOpenings(_Chat(endpoint), endpoint, self.server)
            self._endpoint = endpoint
            self._inner = chat if endpoint.template.calls_tools else Guided(TextTools(chat))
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
    """Chat completions, in the shape that the model's template takes."""

    def __init__(self, endpoint: ServerAddress) -> None:
        super().__init__(
            api_key=endpoint.key,
            base_url=f"{endpoint.url}/v1",
            quirks=Quirks(**endpoint.template.quirks),
            timeout=PATIENCE,
            trust_env=False,  # no proxy may see the key or the code
        )
        self._thinks = endpoint.template.thinks

    def profile(self, model: str) -> ModelProfile:
        return ModelProfile()  # whatever hosted model its name may resemble

    def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        params = request.params.copy()
        if params.pop("reasoning_effort", None) not in (None, "none") and self._thinks:
            switch = {
                "enable_thinking": True,
                "reasoning_effort": request.params["reasoning_effort"],
            }
            params["extra"] = {"chat_template_kwargs": switch, **(params.get("extra") or {})}
        return super().stream(replace(request, params=params))
