"""Markdown as it streams, a line at a time.

A line's own mark (`#`, `-`, `+`, `>`, a number) is shown as it was written, since the line may as
well be a comment, a diff or a redirection.
"""

import re

from elelem.chat.highlight import Highlighter
from elelem.chat.screen import Screen
from elelem.chat.styled_text import StyledText
from elelem.chat.table import Table
from elelem.chat.text_stream import TextStream

_TABLE_ROWS = 200  # held back to size the columns; a longer table comes in parts
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,4}(?= *[\w+#-]* *$)) *(\S*) *(.*)")
_MARK = re.compile(r" *(?:(?P<item>[-*]|\d{1,9}[.)]) +|(?P<heading>#{1,6}) +|(?P<quote>>) ?)?")
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,}) *$")
_DIFF_BEGINS = re.compile(r"@@|diff -|--- \S|\+|-[^\s-]")
_PROGRAMS = (
    "awk|cargo|cat|cd|chmod|chown|cp|curl|docker|echo|eval|export|find|gcc|git|grep|kill|kubectl|ln"
    "|ls|mkdir|mv|node|npm|npx|pip|printf|pytest|python3?|rg|rm|rsync|sed|ssh|sudo|tar|uv|xargs"
)
_COMMAND = re.compile(rf" *(?:(?:\$|>>>|{_PROGRAMS}|for \w+ in) |#!|\./|[A-Za-z_]\w*=\S)")


class MarkdownStream(TextStream):
    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._held: list[str] = []  # lines that start with a pipe
        self._table: Table | None = None
        self._fence = self._indent = self._language = ""
        self._highlighter = Highlighter(screen)
        self._in_diff = self._in_list = False

    def finish(self) -> list[str]:
        return super().finish() + self._end_table()

    def preview(self) -> list[str]:
        tail = self._cleaned(self._tail)
        if self._fence or self._held or tail.lstrip().startswith(("|", "```")):
            lines = [line for line in (*self._held[-10:], tail) if line.strip(" `")]
            return [f"  {self._screen.fit(line, 2)}" for line in lines]
        if self._is_verbatim(tail):
            return [self._screen.fit(tail)]
        return self._prose(tail, splits_words=True) if tail else []

    def _line(self, line: str) -> list[str]:
        if self._fence:
            return self._code(line)
        if line.lstrip().startswith("|") and not self._in_diff:
            self._held.append(line.expandtabs(4))
            return self._held_rows() if len(self._held) >= _TABLE_ROWS else []
        rows = self._end_table()
        is_verbatim = self._is_verbatim(line)
        self._in_diff = is_verbatim and (self._in_diff or bool(_DIFF_BEGINS.match(line)))
        if not self._in_diff and len(line) < 200 and (fence := _FENCE.match(line)):
            self._indent, self._fence, self._language, more = fence.groups()
            self._highlighter.begin(self._language)
            return rows + [self._screen.paint(line, "dim")] * bool(more)
        if is_verbatim:
            return [*rows, line]
        if line[:1].strip() or not self._in_list:
            self._in_list = _mark_of(line).lastgroup == "item"
        return rows + self._prose(line)

    def _is_verbatim(self, line: str) -> bool:
        """Whether it is part of a diff, a command, or indented code."""
        if self._in_diff and line.startswith((" ", "-", "\\")):
            return True
        if line.startswith(("    ", "\t")) and not self._in_list:
            return True
        return bool(_DIFF_BEGINS.match(line) or _COMMAND.match(line))

    def _code(self, line: str) -> list[str]:
        bare = line.strip()
        if bare.startswith(self._fence) and not bare.strip(self._fence[0]):
            # In a diff, a fence after one space is a line of the file.
            slack = 0 if self._language.lower() in ("diff", "patch") else 3
            if line.index(bare) <= len(self._indent) + slack:
                self._fence = ""
                return []
        code = self._highlighter.line(line.removeprefix(self._indent))
        return [f"  {self._indent}{code}" if code else ""]

    def _prose(self, line: str, *, splits_words: bool = False) -> list[str]:
        screen, line = self._screen, line.rstrip().expandtabs(4)
        if not line or _RULE.match(line):
            return [screen.paint(line, "dim")]
        mark, width = _mark_of(line), screen.width
        first, rest = mark[0], " " * min(mark.end(), width // 2)
        styles: tuple[str, ...] = ()
        if mark.lastgroup == "heading":
            first, styles = screen.paint(first, "dim"), ("bold",)
        elif mark.lastgroup == "quote":
            first, styles = screen.paint(first, "dim"), ("italic",)
        text = StyledText(screen, line[mark.end() :], *styles)
        rows = text.rows(width - len(rest) - 1, splits_words=splits_words)
        return [(rest if number else first) + row for number, (row, _) in enumerate(rows)]

    def _held_rows(self) -> list[str]:
        lines, self._held = self._held, []
        if self._table is None and Table.begins(self._screen, lines):
            self._table, lines = Table(self._screen, *lines[:2]), lines[2:]
        if self._table:
            return self._table.rows(lines)
        return [row for line in lines for row in self._prose(line)]

    def _end_table(self) -> list[str]:
        rows = self._held_rows() if self._held else []
        self._table = None
        return rows


def _mark_of(line: str) -> re.Match[str]:
    mark = _MARK.match(line)
    assert mark  # every part of it is optional
    return mark
