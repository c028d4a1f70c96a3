"""Calls that would ask, made first in a way that can change nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from elelem.engine.events import Event, ToolStarted
from elelem.engine.messages import ToolCall, ToolResult
from elelem.engine.tool_execution import failed
from elelem.host.access import Access
from elelem.host.events import ToolOutput

_UNSHOWN_SECONDS = 0.5


class Looks:
    """A look is not shown until it has proved to be one, unless it keeps a person waiting."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._announced: set[str] = set()
        self._latest: tuple[ToolCall, ToolResult, list[str]] | None = None

    async def attempt(self, call: ToolCall, access: Access, *, attended: bool) -> bool:
        """Whether the call only looked. Then `result` has what it found."""
        assert access.look
        held: list[str] = []

        def show() -> None:
            if call.id not in self._announced:
                self._announced.add(call.id)
                self._emit(ToolStarted(call))
            while held:
                self._emit(ToolOutput(call, held.pop(0)))

        def on_output(text: str) -> None:
            held.append(text)
            if call.id in self._announced:
                show()

        timer = asyncio.get_running_loop().call_later(_UNSHOWN_SECONDS, show) if attended else None
        try:
            result = await access.look(on_output)
        finally:
            if timer:
                timer.cancel()
        self._latest = (call, result, held) if result else None
        return result is not None

    def take_announcement(self, call_id: str) -> bool:
        """Whether this call's `ToolStarted` has gone out already."""
        was_announced = call_id in self._announced
        self._announced.discard(call_id)
        return was_announced

    def forget(self) -> None:
        """Another call is running, after which the latest look may find something else."""
        self._latest = None

    async def result(self, call: ToolCall, access: Access) -> ToolResult:
        """A call that had to wait for its turn looks again, and never gets to do more."""
        latest, self._latest = self._latest, None
        if latest and (latest[0].id, latest[0].arguments) == (call.id, call.arguments):
            for text in latest[2]:
                self._emit(ToolOutput(call, text))
            return latest[1]
        look = access.look
        result = await look(lambda text: self._emit(ToolOutput(call, text))) if look else None
        return result or failed("Not run: this now does more than look. Make the call again.")
