"""Runs tests again in a fork of their runner, which they can then neither crash nor hang."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import warnings
from collections.abc import Callable, Iterator
from json import dumps, loads
from typing import Any

_MORE_MEMORY = 1 << 30
_MOST_WARNINGS, _SECONDS_AFTER_A_WARNING = 3, 2.0  # the fork may go on to one more slow test


class Runnable:
    """A runner's tests. `run(id, next id or None)` gives an outcome, and the error if any.

    `prepare` is called first in each fork, and `compared` holds the sides of a failed comparison.
    """

    def __init__(
        self,
        ids: list[str],
        run: Callable[[str, str | None], tuple[str, BaseException | None]],
        prepare: Callable[[], None] = lambda: None,
    ) -> None:
        self.ids, self.run, self.prepare = ids, run, prepare
        self.compared: list[object] = []


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of forking beside threads; a deadlock meets a deadline
        return os.fork()


def silence() -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)


def sent_by(
    work: Callable[[], Iterator[Any]], patience: Callable[[], float], *, warns: bool = False
) -> Iterator[Any]:
    """What `work` yields in a fork, until it ends, or is silent for `patience()` seconds.

    If it `warns`, the fork first gets SIGPROF, so that a test can put back what it has moved.
    """
    reading, writing = os.pipe()
    if not (child := fork()):
        _work_and_exit(work, writing)
    os.close(writing)
    warnings_left = _MOST_WARNINGS if warns else 0

    def is_heard() -> bool:
        nonlocal warnings_left
        seconds = patience()
        while not select.select([reading], [], [], seconds)[0]:
            if not warnings_left:
                return False
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGPROF)
            warnings_left, seconds = warnings_left - 1, _SECONDS_AFTER_A_WARNING
        return True

    try:
        rest = b""
        while is_heard() and (more := os.read(reading, 1 << 16)):
            *lines, rest = (rest + more).split(b"\n")
            for line in lines:
                if not line:
                    return
                yield loads(line)
    finally:
        os.close(reading)
        for stop in (os.killpg, os.kill):  # with whatever its tests have started
            with contextlib.suppress(OSError):
                stop(child, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)


def _work_and_exit(work: Callable[[], Iterator[Any]], descriptor: int) -> None:
    leave, write = os._exit, os.write  # a test may mock these
    try:
        os.setpgid(0, 0)
        silence()
        for value in work():
            write(descriptor, dumps(value).encode() + b"\n")
        write(descriptor, b"\n")
    finally:
        leave(0)


def limit_memory() -> None:
    """An endless loop may fill a list as it goes."""
    import resource

    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm") as file:
        most = int(file.read().split()[0]) * resource.getpagesize() + _MORE_MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
