"""The user's check, as the last of a turn's `before_done` hooks."""

from __future__ import annotations

from collections.abc import Callable

from elelem.engine.events import Event
from elelem.host.events import CheckFinished, CheckStarted, ToolOutput, TurnResult
from elelem.host.resources import SharedResources
from elelem.host.settings import Settings
from elelem.proof.check import CheckResult, run_check
from elelem.proof.feedback import write_feedback


class TurnCheck:
    def __init__(
        self,
        command: str,
        settings: Settings,
        resources: SharedResources,
        *,
        read_only: Callable[[], bool],
        emit: Callable[[Event], None],
    ) -> None:
        self.command, self._resources = command, resources
        self._timeout, self._retries_left = settings.check_timeout, settings.check_retries
        self._read_only, self._emit = read_only, emit
        self.latest: CheckResult | None = None

    async def __call__(self, so_far: TurnResult) -> str | None:
        self._emit(CheckStarted(self.command))
        async with self._resources.recorder.changing():
            self.latest = await run_check(
                self._resources.shell,
                self.command,
                timeout=self._timeout,
                read_only=self._read_only(),
                on_output=lambda text: self._emit(ToolOutput(None, text)),
            )
        self._emit(CheckFinished(self.command, self.latest.run, self._retries_left))
        if self.latest.passed:
            return None
        self._retries_left -= 1
        return write_feedback(self.command, self.latest.output)
