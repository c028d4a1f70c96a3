"""A run's events, for `async for`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from elelem.engine.errors import InvalidRequest
from elelem.engine.events import Event

if TYPE_CHECKING:
    from elelem.engine.response import Response

T = TypeVar("T")
Listener = Callable[[Event], Awaitable[None]]
_READ_AHEAD = 256


class EventStream(Generic[T]):
    """A run's events, to be read with `async for`.

    The run starts with the iteration. Leaving the loop, or an `async with`, cancels it.
    """

    def __init__(self, advance: Callable[[Listener], Coroutine[Any, Any, Response[T]]]) -> None:
        self._advance = advance
        self._task: asyncio.Task[Response[T]] | None = None
        self._queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._has_room = asyncio.Event()

    @property
    def response(self) -> Response[T]:
        """Where the run stopped, once the events have ended."""
        if self._task is None or not self._task.done() or self._task.cancelled():
            raise InvalidRequest("there is no response until the events have been read to the end")
        return self._task.result()

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        if self._task:
            raise InvalidRequest("a stream can be read only once")
        task = self._task = asyncio.create_task(self._advance(self._put))
        task.add_done_callback(lambda _: self._queue.put_nowait(None))
        try:
            while event := await self._queue.get():
                if self._queue.empty():
                    self._has_room.set()
                yield event
            task.result()
        finally:
            await self.aclose()

    async def _put(self, event: Event) -> None:
        self._queue.put_nowait(event)
        if self._queue.qsize() >= _READ_AHEAD and not (self._task and self._task.cancelling()):
            self._has_room.clear()
            await self._has_room.wait()

    async def aclose(self) -> None:
        """Cancel the run, and wait until it has stopped."""
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()
