"""What `elelem code` shows on stderr while agents work: a table on a terminal, else lines."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.delegation.events import CodeStatus
from elelem.events import Event
from elelem.host.display.live_rows import LiveRows, can_redraw
from elelem.host.display.tables import columns
from elelem.host.events import ChildEvent, Notice
from elelem.host.io import Output
from elelem.host.text import visible

if TYPE_CHECKING:
    from rich.text import Text

_HEADINGS = ("agent", "state", "progress", "files", "time", "now")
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
        self._drawing = can_redraw()
        with LiveRows(self._table, keep=True) if self._drawing else contextlib.nullcontext():
            yield

    def _label(self, status: CodeStatus) -> str:
        number = list(self._rows).index(status.id) + 1
        return f"{number} {status.agent}" if self._numbered else status.agent

    def _table(self) -> list["Text"]:
        from rich.text import Text

        latest = list(self._rows.values())
        cells = [self._cells(status, heard) for status, heard in latest]
        heading, *lines = columns([_HEADINGS, *cells]).split("\n")
        table = [Text(heading, "bold")]
        for (status, _), line in zip(latest, lines, strict=True):
            start = line.index(status.state, len(self._label(status)))
            row = Text(line)
            row.stylize(_COLOURS.get(status.state, "cyan"), start, start + len(status.state))
            table.append(row)
        return table

    def _cells(self, status: CodeStatus, heard: float) -> tuple[str, ...]:
        until = heard if status.state in ("done", "failed") else time.monotonic()
        return (
            self._label(status),
            status.state,
            f"{status.progress}%",
            str(len(status.written)),
            f"{until - self._started:.0f} s",
            status.detail,
        )
