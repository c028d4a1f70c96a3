"""Finds flaky tests by running them again, in a fork of the runner once all its tests have run.

So a retry cannot change what a later test sees in memory, nor crash or hang the runner.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable

from .forks import fork, silence
from .recording import SessionRecord
from .start import clock

MAX_TESTS = 20
_RETRIES, _REPEATS = 4, 5
_LEAST_SECONDS, _SHARE_OF_RUN, _SECONDS_TO_CLEAN_UP = 2.0, 0.2, 0.5


class Repetition:
    """`run` runs the test once more and gives its outcome. `ids` are its own and its subtests'."""

    def __init__(self, ids: list[str], failed: bool, seconds: float, run: Callable[[], str]):
        self.ids, self.failed, self.seconds, self.run = ids, failed, seconds, run
        self.left = _RETRIES if failed else _REPEATS
        self.outcomes: set[str] = set()

    @property
    def is_flaky(self) -> bool:
        """A test whose repeats all fail may be one that cannot run twice."""
        return "passed" in self.outcomes and (self.failed or "failed" in self.outcomes)


def find_flaky(
    recording: SessionRecord, retries: list[Repetition], mute: Callable[[], None]
) -> None:
    budget = max(_LEAST_SECONDS, (clock() - recording.began) * _SHARE_OF_RUN)
    chosen = sorted((r for r in retries if r.seconds < budget), key=lambda r: r.seconds)[:MAX_TESTS]
    if not (chosen and recording.settings.retries):
        return
    deadline = clock() + budget
    if child := fork():
        _wait(child, deadline)
        return
    try:
        silence()
        mute()
        _take_turns(recording, chosen, deadline)
    finally:
        os._exit(0)


def _take_turns(recording: SessionRecord, retries: list[Repetition], deadline: float) -> None:
    while retries:
        for retry in retries:
            retry.left -= 1
            if clock() + retry.seconds < deadline:
                retry.outcomes.add(retry.run())
                if retry.is_flaky:
                    recording.write("flaky", ids=retry.ids)
        retries = [retry for retry in retries if retry.left and not retry.is_flaky]


def _wait(child: int, deadline: float) -> None:
    """An interrupt comes first, so that the test can stop what it has started."""
    try:
        for stop in (signal.SIGINT, signal.SIGKILL):
            while clock() < deadline:
                if os.waitpid(child, os.WNOHANG)[0]:
                    return
                time.sleep(0.005)
            os.kill(child, stop)
            deadline += _SECONDS_TO_CLEAN_UP
        os.waitpid(child, 0)
    except (ChildProcessError, ProcessLookupError):  # the tests reap children themselves
        return
