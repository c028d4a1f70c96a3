"""One attempt at a time works in the project itself, and the others learn where it began."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from elelem.base.locks import is_held, locked
from elelem.workspace.snapshots import Snapshots

Start = tuple[Snapshots, str]  # the project's snapshots, and the id of one

_POLL_SECONDS = 0.05  # a thread that waited for the lock could not be cancelled


class ProjectLock:
    def __init__(self, root: Path, private: Path) -> None:
        self._root = root
        self._lock, self._start = private / "in-place.lock", private / "in-place.start"
        self._merges = private / "merge.lock"

    @contextlib.asynccontextmanager
    async def hold_or_learn_start(self) -> AsyncIterator[Start | None]:
        """Hold the lock, and give None. If an attempt holds it, give where that began instead."""
        with contextlib.ExitStack() as held:
            start = None
            while not (_try(self._lock, held) or (start := self._announced())):
                await asyncio.sleep(_POLL_SECONDS)
            yield start

    def hold(self) -> contextlib.AbstractAsyncContextManager[None]:
        return _hold(self._lock)

    def hold_merges(self) -> contextlib.AbstractAsyncContextManager[None]:
        """One merge at a time is judged, even among attempts that wait for no other."""
        return _hold(self._merges)

    @contextlib.contextmanager
    def announcing(self, snapshots: Snapshots, before: str) -> Iterator[None]:
        """For the holder. The file is locked only once whole, and not at all after a crash."""
        self._start.write_bytes(os.fsencode(f"{before}\0{snapshots.store}\0"))
        with locked(self._start):
            yield

    @property
    def is_in_use(self) -> bool:
        return is_held(self._start)

    def _announced(self) -> Start | None:
        fields = os.fsdecode(self._start.read_bytes()).split("\0") if self.is_in_use else []
        if len(fields) != 3:  # the next holder may be writing it by now
            return None
        return Snapshots(self._root, Path(fields[1])), fields[0]


@contextlib.asynccontextmanager
async def _hold(lock: Path) -> AsyncIterator[None]:
    with contextlib.ExitStack() as held:
        while not _try(lock, held):
            await asyncio.sleep(_POLL_SECONDS)
        yield


def _try(lock: Path, held: contextlib.ExitStack) -> bool:
    with contextlib.suppress(BlockingIOError):
        held.enter_context(locked(lock, wait=False, create=True))
        return True
    return False
