"""The base class of drivers that wrap another driver."""

from collections.abc import AsyncGenerator

from elelem.engine.driver import Delta, Driver, ModelRequest
from elelem.engine.profile import ModelProfile


class Decorator(Driver):
    """A driver that hands everything to `inner`. Override what should differ."""

    def __init__(self, inner: Driver) -> None:
        self.inner = inner
        self.model, self.token_counter = inner.model, inner.token_counter

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.inner!r})"

    def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        return self.inner.stream(request)

    def profile(self, model: str) -> ModelProfile:
        return self.inner.profile(model)

    async def list_models(self) -> list[str]:
        return await self.inner.list_models()

    async def aclose(self) -> None:
        await self.inner.aclose()
