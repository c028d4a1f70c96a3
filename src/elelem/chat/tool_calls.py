"""How a tool call looks: one line, then the end of its output, its diff or its error."""

from __future__ import annotations

import re
from collections import deque
from typing import TYPE_CHECKING, Any

from elelem.base.text import counted
from elelem.chat.screen import Screen, without_colours
from elelem.host.io import gist
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.engine.messages import ToolResult
    from elelem.host.access import Question

OUTPUT_ROWS = 6
DIFF_ROWS = 40
_LINE_CHARACTERS = 1000


class RunningCall:
    """A call that has started, and the last lines of its output."""

    def __init__(
        self, screen: Screen, name: str, arguments: dict[str, Any], indent: str, label: str = ""
    ) -> None:
        self._screen, self._indent = screen, indent
        self.is_beside_others = bool(label)  # then its output is shown only when it ends
        subject = "" if name == "interview" else gist(arguments, 500)  # it is about to be asked
        self.heading = heading(screen, name, subject, indent + label)
        self._lines: deque[str] = deque(maxlen=OUTPUT_ROWS)
        self._unfinished, self._count, self._shown = "", 0, False

    def add(self, text: str) -> list[str]:
        """Rows to print at once, if there are no live rows to show the output in."""
        *ended, rest = (self._unfinished + text).split("\n")
        self._unfinished = rest[:_LINE_CHARACTERS]
        self._count += len(ended)
        if self._screen.redraw is None:
            self._shown = True
            return [self._row(line) for line in ended]
        self._lines.extend(line[:_LINE_CHARACTERS] for line in ended[-OUTPUT_ROWS:])
        return []

    def tail(self) -> list[str]:
        lines = [*self._lines, *filter(None, [self._unfinished])]
        hidden = 0 if self._shown else self._count - len(self._lines)
        note = [f"… {counted(hidden, 'earlier line')}"] if hidden else []
        return [self._row(line) for line in (*note, *lines)]

    def take_tail(self) -> list[str]:
        rows = self.tail()
        self._lines.clear()
        self._unfinished, self._count = "", 0
        return rows

    def ending(self, result: ToolResult, *, previewed: bool) -> list[str]:
        screen, indent, had_output = self._screen, self._indent, self._count or self._unfinished
        rows = self.take_tail()
        if result.is_error:
            lines = without_colours(result.text.strip()).split("\n")
            if had_output or "exit_status" in result.metadata:  # only the remarks are news
                remarks = [line[1:-1] for line in lines[-4:] if re.fullmatch(r"\[.*\]", line)]
                lines = remarks or lines[-1:]
            problem = "\n".join(one_line(line, 400) for line in lines[:4])
            mark = f"{indent}  {screen.paint('✗', 'red')} "
            rows += screen.wrapped(problem, "red", first=mark, rest=f"{indent}    ")
        elif isinstance(diff := result.metadata.get("diff"), str) and diff and not previewed:
            changed = screen.diff(_hunks(diff), f"{indent}  ")
            rows += changed[:DIFF_ROWS]
            if more := len(changed[DIFF_ROWS:]):
                rows.append(screen.paint(f"{indent}  … {counted(more, 'more line')}: /diff", "dim"))
        return rows

    def _row(self, line: str) -> str:
        screen = self._screen
        # A progress bar draws over its line. What it ended as is what a terminal would show.
        line = without_colours(line.rstrip("\r").rpartition("\r")[2])
        line = screen.fit(line, len(self._indent) + 4) if screen.styled else line
        return screen.paint(f"{self._indent}  │ {line}", "dim")


def heading(screen: Screen, name: str, subject: str, indent: str = "", colour: str = "cyan") -> str:
    name = one_line(name, 60)
    subject = screen.fit(subject, len(indent + name) + 3) if screen.styled else subject
    return f"{indent}{screen.paint('•', colour)} {screen.paint(name, 'bold')} {subject}".rstrip()


def preview(screen: Screen, question: Question) -> list[str]:
    """All that is being approved, with nothing cut or hidden."""
    name, text = question.call.name, visible(question.preview).rstrip("\n")
    subject = gist(question.call.arguments, 500)
    if question.kind == "write" and _is_of_one_file(text):
        target = text.split("\n", 2)[1].removeprefix("+++ ").removeprefix("b/")
        rows = [
            f"{heading(screen, name, '')} {target}",
            *screen.diff(_hunks(question.preview), "  "),
        ]
    elif question.kind == "tests" or (question.kind == "write" and text.startswith("--- ")):
        rows = [heading(screen, name, subject), *screen.diff(question.preview, "  ")]
    elif "\n" not in text and len(name + text) + 4 < screen.width:
        rows = [f"{heading(screen, name, '')} {text}"]
    else:
        rows = [heading(screen, name, "" if question.kind in ("command", "grant") else subject)]
        rows += [f"  {line}" for line in text.split("\n")]
    if question.asker:
        rows[0] = f"  [{question.asker}] {rows[0]}"
    elif screen.headed and screen.headed[0] == question.call:
        # The call has begun, as a look or with a refusal, so its heading stands above.
        rows = rows[1:] if rows[1:] or rows[0] == screen.headed[1].lstrip() else rows
    if question.warning:
        rows += screen.wrapped(visible(question.warning), "yellow", first="  ", rest="  ")
    return rows


def _hunks(diff: str) -> str:
    """One file's diff without its two names, which the heading has given."""
    return diff.split("\n", 2)[2] if _is_of_one_file(diff) else diff


def _is_of_one_file(diff: str) -> bool:
    """And neither deletes nor moves it, which only its names tell."""
    names = re.findall(r"(?m)^--- (?:a/|/dev/null)(.*)\n\+\+\+ (?:b/|/dev/null)(.*)", diff)
    is_one = diff.startswith("--- ") and len(names) == 1
    return is_one and names[0][1] != "" and names[0][0] in ("", names[0][1])
