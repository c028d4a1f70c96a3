"""Tells the user about work that takes over a second, and lets that work be stopped."""

import os
import time
from collections import Counter
from collections.abc import Callable

from elelem.workspace.errors import CannotKeep
from elelem.workspace.undo.contents import Copied

_PATIENCE_SECONDS = 1
_REPEAT_SECONDS = 5
_FEW_FILES = 100  # with fewer, the time went on a command that writes now and then
_PAUSE_SECONDS = 0.3  # after a gap this long, the next piece of work is timed afresh


class Progress:
    def __init__(self, say: Callable[[str], None] | None = None) -> None:
        self._say = say
        self._last = self._due = 0.0
        self._counts = Counter[str]()
        self.is_stopped = False

    def tell(self, doing: str) -> None:
        """Call it for each file."""
        self._counts[doing] += 1
        if self._is_due(_PAUSE_SECONDS) and self._say and self._counts[doing] >= _FEW_FILES:
            self._say(f"{doing}: {self._counts[doing]:,} so far")

    def copying(self, path: bytes, size: int) -> Copied:
        self._is_due(_PAUSE_SECONDS)

        def copied(done: int) -> None:
            self.raise_if_stopped()
            if self._is_due(float("inf")) and self._say:
                name = os.fsdecode(os.path.basename(path))
                self._say(f"Copying {name} for undo: {done >> 20:,} of {size >> 20:,} MiB")

        return copied

    def raise_if_stopped(self) -> None:
        if self.is_stopped:
            raise CannotKeep("the turn was interrupted")

    def _is_due(self, pause: float) -> bool:
        now = time.monotonic()
        if now - self._last > pause:
            self._due = now + _PATIENCE_SECONDS
            self._counts.clear()
        self._last = now
        if now < self._due:
            return False
        self._due = now + _REPEAT_SECONDS
        return True
