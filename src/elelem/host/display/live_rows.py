"""Rows that are redrawn in place on stderr, below whatever else is printed."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.text import Text

FRAMES_PER_SECOND = 8


def can_redraw() -> bool:
    """Whether stderr is a terminal that can move its cursor."""
    return sys.stderr.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


class LiveRows:
    """Inside `with`, shows what `rows` returns, each cut to the terminal's width.

    `rows` is called on another thread. With `keep`, the last frame stays on the screen.
    """

    def __init__(self, rows: Callable[[], list["Text"]], *, keep: bool = False) -> None:
        from rich.console import Console

        self.console = Console(file=sys.stderr)
        self._rows, self._keep = rows, keep
        self._lock = threading.Lock()
        self._pauses = 1  # being outside `with` counts as one

    def __enter__(self) -> Self:
        self._resume()
        return self

    def __exit__(self, *exception: object) -> None:
        self._pause()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """The terminal is free in here, as for a question. Pauses may overlap."""
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def _pause(self) -> None:
        with self._lock:
            self._pauses += 1
            if self._pauses == 1:
                self._live.stop()

    def _resume(self) -> None:
        from rich.live import Live

        with self._lock:
            self._pauses -= 1
            if self._pauses == 0:
                # A new one each time: a restarted Live erases the lines that it last covered.
                self._live: Live = Live(
                    console=self.console,
                    get_renderable=self._frame,
                    transient=not self._keep,
                    refresh_per_second=FRAMES_PER_SECOND,
                    redirect_stdout=sys.stdout.isatty(),  # what is piped must stay in its pipe
                )
                self._live.start()

    def _frame(self) -> "Text":
        from rich.text import Text

        return Text("\n", no_wrap=True, overflow="ellipsis").join(self._rows())
