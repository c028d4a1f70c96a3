"""Locks between processes, which the kernel releases if their holder dies.

Each use opens the path anew, so threads of one process exclude each other too.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from elelem.base.long_work import POLL_SECONDS, LockWait


@contextmanager
def locked(path: Path, *, wait: bool = True, create: bool = False) -> Iterator[int]:
    """Hold a file or a folder, and give its descriptor. With `create`, a missing file is made.

    If another holds it and `wait` is false, this raises BlockingIOError.
    """
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR if create else os.O_RDONLY, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        os.close(descriptor)


def flock_when_free(descriptor: int, wait: LockWait, *, shared: bool = False) -> bool:
    """Lock an open file or folder, in a way that can be interrupted. False if `wait` ran out."""
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if not wait.goes_on():
                return False
        time.sleep(POLL_SECONDS)


@contextmanager
def claimed(path: Path, refusal: Exception | None = None) -> Iterator[None]:
    """Hold a lock file that exists only meanwhile. If another holds it, raise `refusal`."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    while True:
        with ExitStack() as held:
            try:
                descriptor = held.enter_context(locked(path, wait=False, create=True))
            except BlockingIOError as busy:
                raise refusal or busy from None
            if os.fstat(descriptor).st_nlink:  # else the last holder removed it under us
                held.callback(path.unlink, missing_ok=True)
                yield
                return


def is_held(path: Path) -> bool:
    try:
        with open(path, "rb") as file:  # shared, so that two who only look do not see each other
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
