"""A session's updates, sent in the order in which any thread posted them."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

from acp import Client


class Updates:
    def __init__(self, client: Client, session_id: str) -> None:
        self._client, self._session_id = client, session_id
        self.loop = asyncio.get_running_loop()
        self._waiting: deque[Any] = deque()
        self._posted, self._sending = asyncio.Event(), asyncio.Lock()
        self._pump: asyncio.Task[None] | None = None

    def post(self, update: Any) -> None:
        """An update, or a function that gives one or None when its turn comes."""
        self._waiting.append(update)
        if not self._posted.is_set():
            self.loop.call_soon_threadsafe(self._posted.set)

    def post_later(self, seconds: float, make: Callable[[], Any]) -> None:
        self.loop.call_soon_threadsafe(self.loop.call_later, seconds, self.post, make)

    def start(self) -> None:
        self._pump = self._pump or self.loop.create_task(self._keep_sending())

    def stop(self) -> None:
        if self._pump:
            self._pump.cancel()

    async def flush(self) -> None:
        async with self._sending:
            while self._waiting:
                update = self._waiting.popleft()
                if update := update() if callable(update) else update:
                    with contextlib.suppress(ConnectionError):  # the editor has gone
                        await self._client.session_update(self._session_id, update)

    async def _keep_sending(self) -> None:
        while True:
            self._posted.clear()
            await self.flush()
            await self._posted.wait()
