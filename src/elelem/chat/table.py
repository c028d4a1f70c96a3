"""A Markdown table, in columns that fit the screen."""

import re
from itertools import zip_longest

from elelem.chat.screen import Screen
from elelem.chat.styled_text import StyledText

_UNDER_HEAD = re.compile(r"[ |:]*-[ |:-]*$")
_CELL = re.compile(r"\|((?:[^|`\\]+|\\.?|`[^`]*`|`)*)")  # a pipe in a code span ends no cell
_NARROWEST = 8  # with its gap, for a column that can still be read
_GAP = "   "


class Table:
    """The first rows that it is given set the widths of its columns."""

    def __init__(self, screen: Screen, head: str, under_head: str) -> None:
        self._screen = screen
        self._head = [StyledText(screen, cell.strip(), "bold") for cell in _cells(head)]
        marks = map(str.strip, _cells(under_head))
        self._is_right = [mark.endswith(":") and not mark.startswith(":") for mark in marks]
        self._widths: list[int] = []

    @staticmethod
    def begins(screen: Screen, lines: list[str]) -> bool:
        if len(lines) < 2 or not _UNDER_HEAD.match(lines[1]):
            return False
        return len(_cells(lines[0])) * _NARROWEST <= screen.width

    def rows(self, lines: list[str]) -> list[str]:
        body = [self._row_of(line) for line in lines]
        rows = []
        if not self._widths:
            self._widths = self._fitted(body)
            rule = "─" * (sum(self._widths) + len(_GAP) * (len(self._widths) - 1))
            rows = [*self._laid_out(self._head), self._screen.paint(rule, "dim")]
        return rows + [row for cells in body for row in self._laid_out(cells)]

    def _row_of(self, line: str) -> list[StyledText]:
        cells, last = _cells(line), len(self._head) - 1
        cells[last:] = ["|".join(cells[last:])] if cells[last:] else []  # none is dropped
        return [StyledText(self._screen, cell.strip()) for cell in cells]

    def _fitted(self, body: list[list[StyledText]]) -> list[int]:
        """Narrow columns get all that they want, and the others share the rest."""
        columns = zip_longest(self._head, *body)
        widths = [max(1, *(cell.width for cell in column if cell)) for column in columns]
        room = self._screen.width - 1 - len(_GAP) * (len(widths) - 1)
        for done, index in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
            widths[index] = max(min(widths[index], room // (len(widths) - done)), 1)
            room -= widths[index]
        return widths

    def _laid_out(self, cells: list[StyledText]) -> list[str]:
        columns = [
            cell.rows(width, splits_words=True)
            for cell, width in zip(cells, self._widths, strict=False)
        ]
        rows = []
        for parts in zip_longest(*columns, fillvalue=("", 0)):
            padded = []
            for index, (text, width) in enumerate(parts):
                padding = " " * (self._widths[index] - width)
                is_right = index < len(self._is_right) and self._is_right[index]
                padded.append(padding + text if is_right else text + padding)
            rows.append(_GAP.join(padded).rstrip())
        return rows


def _cells(line: str) -> list[str]:
    cells = _CELL.findall(line.strip())
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [cell.replace("\\|", "|") for cell in cells]
