"""A run in which the runner only loads the tests, which are then traced, or tried with changes."""

from __future__ import annotations

import atexit
import json
import os
import signal
import sys
from typing import Any

from . import spectrum
from .forks import Runnable
from .start import ProbeSettings

_IDLE_SECONDS = 2.0  # of processor time in the project's code with no new line


class Takeover:
    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        with open(os.path.join(settings.folder, "takeover.json"), "rb") as file:
            self.order: dict[str, Any] = json.load(file)
        self._lines = spectrum.LinesRun(settings.root)
        self._count = -1
        ids = (id for part in self.order.get("parts", ()) for id in part["tests"])
        self.files = {id.partition("::")[0] for id in ids}  # pytest need load no others
        if "changes" not in self.order:
            self._follow_loading()

    def __call__(self, tests: Runnable) -> None:
        """It never returns, and lets the check go on to its next command."""
        try:
            if "changes" in self.order:
                from .trials import try_changes

                try_changes(self._settings, tests, self.order)
            else:
                self._end_loading(None)
                if (outcomes := self.order["outcomes"]) is None:
                    outcomes = spectrum.outcomes_of(tests)
                spectrum.trace(self._settings, tests, outcomes, self.order["seconds"])
        finally:
            os._exit(0)

    def _follow_loading(self) -> None:
        """For a script with no runner, that is all that it does."""
        atexit.register(lambda: self._end_loading(getattr(sys, "last_value", None)))
        signal.signal(signal.SIGPROF, self._end_if_stuck)
        signal.setitimer(signal.ITIMER_PROF, _IDLE_SECONDS, _IDLE_SECONDS)
        self._lines.start()

    def _end_loading(self, error: BaseException | None) -> None:
        self._lines.stop()
        signal.setitimer(signal.ITIMER_PROF, 0)
        if self._lines.seen:
            spectrum.write(self._settings, "loading", **spectrum.failure(error, self._lines, []))

    def _end_if_stuck(self, number: int, frame: Any) -> None:
        before, self._count = self._count, sum(map(len, list(self._lines.seen.values())))
        while frame and not self._lines.path(frame.f_code.co_filename):
            frame = frame.f_back
        if frame and before == self._count:
            self._lines.stop()
            raise spectrum.NeverEnds
