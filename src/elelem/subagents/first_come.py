"""A lock for any event loop, since a blocking tool asks its questions from a loop of its own."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future


class FirstComeFirstServed:
    def __init__(self) -> None:
        self._joining = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # so that whoever waits for it cannot cancel it
        with self._joining:
            ahead, self._last = self._last, mine
        try:
            await asyncio.wrap_future(ahead)
            yield
        finally:
            ahead.add_done_callback(lambda _: mine.set_result(None))
