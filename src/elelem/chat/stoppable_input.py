"""What the terminal's Input and the one for pipes have in common."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from elelem.host.io import Input

if TYPE_CHECKING:
    from elelem.host.session import Session


class StoppableInput(Input):
    """An Input that can stop the turn or command in hand, and leave the chat going."""

    session: Session
    _running: asyncio.Future[Any] | None = None

    def attach(self, session: Session) -> None:
        self.session = session

    @property
    def busy(self) -> bool:
        return self._running is not None

    def stop(self) -> None:
        """Any thread may call this."""

        def stop_on_its_loop() -> None:
            if running is self._running and not self.session.cancel() and running:
                running.cancel()

        if running := self._running:
            running.get_loop().call_soon_threadsafe(stop_on_its_loop)

    async def during(self, work: Awaitable[Any]) -> Any:
        self._running = asyncio.ensure_future(work)
        this = asyncio.current_task()
        try:
            return await self._running
        except asyncio.CancelledError:
            if this and this.cancelling():
                raise
            self.session.output.say("Interrupted.")
        finally:
            self._running = None
