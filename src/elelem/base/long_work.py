"""Blocking work and waits that may take long: they say so after a second, and can be stopped.

Who is told, and whether to stop, travel in the context, which tasks and our threads inherit.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from elelem.base.text import counted

POLL_SECONDS = 0.02
_SILENT_SECONDS = 1.0
_REPORT_SECONDS = 3.0
_BRIEF_SECONDS = 0.25  # even work that is winding down waits this long for a lock


class StopRequest:
    """What the task that awaits a thread wants of it, from the time `at` on."""

    def __init__(self, *, ends_work: bool, at: float = math.inf) -> None:
        self.ends_work, self.at = ends_work, at  # without `ends_work`, it ends only waits

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.at


stop_request: ContextVar[StopRequest | None] = ContextVar("stop_request", default=None)
_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Callable[[str], object]) -> Iterator[None]:
    """`listener` hears of the long work that begins in here, on whichever thread does it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def stop_if_asked() -> None:
    """Call this wherever work may be dropped."""
    request = stop_request.get()
    if request and request.ends_work and request.is_due:
        raise asyncio.CancelledError


def is_cancelling() -> bool:
    """Whether this is a task that has been cancelled, though it may not have noticed yet."""
    task = asyncio._get_running_loop() and asyncio.current_task()
    return bool(task and task.cancelling())


class FileCounter:
    """Counts the files of a job that can be dropped after any of them."""

    def __init__(self, job: str) -> None:
        self._job, self._files = job, 0
        self._report_at = time.monotonic() + _SILENT_SECONDS

    def advance(self, files: int = 1) -> None:
        stop_if_asked()
        self._files += files
        if (now := time.monotonic()) >= self._report_at:
            self._report_at = now + _REPORT_SECONDS
            report(f"{self._job}: {counted(self._files, 'file')} so far")


class LockWait:
    """The time spent trying for a lock. Blocking in the kernel instead would ignore Ctrl-C."""

    def __init__(self, what: object, seconds: float = math.inf) -> None:
        self._what, self._seconds = what, seconds
        self._began, self._has_reported = time.monotonic(), False

    def goes_on(self) -> bool:
        """Whether to try again. In a task that was cancelled, this raises the cancellation."""
        waited = time.monotonic() - self._began
        if waited >= self._seconds:
            return False
        if waited >= _BRIEF_SECONDS:
            if is_cancelling():
                raise asyncio.CancelledError
            stop_if_asked()
            if (request := stop_request.get()) and request.is_due:
                return False
        if waited >= _SILENT_SECONDS and not self._has_reported:
            self._has_reported = True
            report(f"Waiting for another program to release {self._what}")
        return True


def report(text: str) -> None:
    """Tell whoever waits for this work, if anybody listens."""
    if listener := _listener.get():
        listener(text)
