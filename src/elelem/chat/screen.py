"""The terminal, as the Input and the Output share it: scrollback, and a few live rows below."""

from __future__ import annotations

import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from functools import cache

from elelem.engine.messages import ToolCall
from elelem.host.text import visible

_ATTRIBUTES = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "strike": "9"}
_COLOURS = {"red": "31", "green": "32", "yellow": "33", "blue": "34", "cyan": "36"}
_LONGEST_WRAPPED = 10_000
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,40}m")


class Screen:
    """All text that comes here has been through `visible`. Any thread may write.

    While the input line is open, finished rows wait for it to draw them, in one frame with its own.
    """

    def __init__(self) -> None:
        self.styled = sys.stdout.isatty() and os.environ.get("TERM", "") not in ("dumb", "unknown")
        self.coloured = self.styled and not os.environ.get("NO_COLOR")
        self.interactive = self.styled and sys.stdin.isatty()
        self.lock = threading.RLock()
        self.redraw: Callable[[], None] | None = None
        self.live: Callable[[], list[str]] = list
        self.keep_live: Callable[[], None] = lambda: None  # move live output to the scrollback
        self.activity = ""
        self.previewed: set[str] = set()  # ids of the calls that a question has shown in full
        self.headed: tuple[ToolCall, str] | None = None  # the latest call, and its heading
        self.unfinished = ""
        self._finished: list[str] = []
        self.after_gap = True

    @property
    def width(self) -> int:
        return max(self._size.columns, 12)

    @property
    def height(self) -> int:
        return self._size.lines

    @property
    def _size(self) -> os.terminal_size:
        size = os.get_terminal_size(1) if os.isatty(1) else None  # $COLUMNS misses a resize
        return size if size and size.columns and size.lines else shutil.get_terminal_size()

    def paint(self, text: str, *styles: str) -> str:
        codes = _codes(styles, self.coloured) if styles else ""
        return f"\x1b[{codes}m{text}\x1b[0m" if self.styled and codes and text else text

    def write(self, text: str) -> None:
        if not text:
            return
        with self.lock:
            rows, newline, rest = text.rpartition("\n")
            self.after_gap = text.endswith("\n\n") or (text == "\n" and not self.unfinished)
            if self.redraw is None:
                sys.stdout.write(text)
                sys.stdout.flush()
                self.unfinished = rest if newline else rest or self.unfinished
                return
            if newline:
                self._finished += [self.unfinished, rows, newline]
                self.unfinished = ""
            _, is_redrawn, latest = rest.removesuffix("\r").rpartition("\r")  # a progress bar
            self.unfinished = latest if is_redrawn else self.unfinished + rest
            self.redraw()

    def rows(self, rows: list[str]) -> None:
        with self.lock:
            if rows:
                self.write("\n" * bool(self.unfinished) + "\n".join(rows) + "\n")

    def gap(self) -> None:
        """One blank row, however often it is asked for."""
        with self.lock:
            if not self.after_gap:
                self.rows([""])

    def take(self) -> str:
        with self.lock:
            text, self._finished = "".join(self._finished), []
            return text

    def changed(self) -> None:
        if redraw := self.redraw:
            redraw()

    def fit(self, text: str, margin: int = 0) -> str:
        """One row's worth of a line of plain text."""
        from wcwidth import wcwidth

        room = self.width - margin - 1
        text = text[: room + 1].expandtabs(4)
        for index, character in enumerate(text):
            if (room := room - (1 if character.isascii() else max(wcwidth(character), 0))) < 0:
                return text[: max(index - 1, 0)] + "…"
        return text

    def wrapped(self, text: str, *styles: str, first: str = "", rest: str = "") -> list[str]:
        """Plain text broken at spaces. A line that has columns goes on under its last one."""
        import textwrap

        rows: list[str] = []
        room = self.width - len(rest)
        for line in text.split("\n"):
            if not (self.styled and room < len(line) <= _LONGEST_WRAPPED):
                rows.append(line)
                continue
            column = line.rfind("  ", 0, room // 2)
            hang = " " * (column + 2 if column >= 0 else 0)
            rows += textwrap.wrap(line, room, subsequent_indent=hang, break_on_hyphens=False)
        return [(rest if n else first) + self.paint(row, *styles) for n, row in enumerate(rows)]

    def diff(self, text: str, indent: str = "") -> list[str]:
        rows, in_hunk = [], False
        for line in visible(text.replace("\r\n", "\n")).rstrip("\n").split("\n"):
            is_a_name = line.startswith(("--- a/", "--- /dev/null"))
            in_hunk = line.startswith("@@") or (in_hunk and line[:1] in "+- \\" and not is_a_name)
            style = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "") if in_hunk else "bold"
            rows.append(indent + self.paint(line, style))
        return rows


@cache
def _codes(styles: tuple[str, ...], coloured: bool) -> str:
    known = _ATTRIBUTES | _COLOURS if coloured else _ATTRIBUTES
    return ";".join(known[style] for style in styles if style in known)


def without_colours(output: str) -> str:
    """A command's output as text: its colours are dropped, and other codes are spelt out."""
    return visible(_COLOUR_CODE.sub("", output).replace("\r\n", "\n"))
