"""What `elelem code` shows on stderr while agents work: a table on a terminal, else lines."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.delegation.events import CodeStatus
from elelem.events import Event
from elelem.host.events import ChildEvent, Notice
from elelem.host.io import Output
from elelem.host.text import visible

if TYPE_CHECKING:
    from rich.table import Table

_COLOURS = {"done": "green", "failed": "red"}


class LiveStatus(Output):
    def __init__(self, *, numbered: bool) -> None:
        self._numbered, self._drawing = numbered, False
        self._rows: dict[str, tuple[CodeStatus, float]] = {}  # each with the time of its news
        self._started = time.monotonic()

    def print(self, text: str) -> None:
        sys.stderr.write(visible(text))
        sys.stderr.flush()

    def event(self, event: Event) -> None:
        match event:
            case CodeStatus():
                self._rows[event.id] = event, time.monotonic()
                if not self._drawing:
                    self.say(f"[{self._label(event)}] {event.detail}")
            case Notice(text) | ChildEvent(event=Notice(text)):
                self.say(text)

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        self._drawing = sys.stderr.isatty() and not console.is_dumb_terminal
        live = Live(console=console, get_renderable=self._table, redirect_stdout=False)
        with live if self._drawing else contextlib.nullcontext():
            yield

    def _label(self, status: CodeStatus) -> str:
        number = list(self._rows).index(status.id) + 1
        return f"{number} {status.agent}" if self._numbered else status.agent

    def _table(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False, expand=True)
        for heading in ("agent", "state", "progress", "files", "time"):
            table.add_column(heading, no_wrap=True)
        table.add_column("now", no_wrap=True, overflow="ellipsis", ratio=1)
        for status, heard in list(self._rows.values()):
            colour = _COLOURS.get(status.state)
            seconds = (heard if colour else time.monotonic()) - self._started
            table.add_row(
                self._label(status),
                Text(status.state, colour or "cyan"),
                f"{status.progress}%",
                str(len(status.written)),
                f"{seconds:.0f} s",
                Text(visible(status.detail)),
            )
        return table
