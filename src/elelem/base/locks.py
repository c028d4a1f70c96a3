"""Locks between processes, which the kernel releases if their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elelem.host.errors import HostError


class Busy(HostError):
    """Another process holds the lock."""


@contextmanager
def exclusively(path: Path, refusal: str) -> Iterator[None]:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(refusal) from None
            if os.fstat(descriptor).st_nlink:  # else the last holder removed it under us
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
        finally:
            os.close(descriptor)
