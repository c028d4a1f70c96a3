"""A numbered list above the input line, from which the arrow keys or what is typed pick a row."""

from collections.abc import Sequence

from elelem.chat.screen import Screen
from elelem.host.text import visible

_MOST_ROWS = 10
_OTHER_ROWS = 10  # the title, the keys, the input line and the like


class Picker:
    """`typed` is the input line's text: a row's number, or else words that a row must contain."""

    def __init__(self, options: Sequence[str], default: int) -> None:
        self._options = [visible(option).replace("\n", " ") for option in options]
        self._cursor = default

    def selected(self, typed: str) -> int | None:
        """The matching row that is nearest to the cursor."""
        return min(self._matching(typed), key=lambda row: abs(row - self._cursor), default=None)

    def move(self, rows: int, typed: str) -> None:
        matching, selected = self._matching(typed), self.selected(typed)
        if selected is not None:
            place = matching.index(selected) + rows
            self._cursor = matching[max(0, min(place, len(matching) - 1))]

    def rows(self, screen: Screen, typed: str) -> list[str]:
        matching, selected = self._matching(typed), self.selected(typed)
        if selected is None:
            return [screen.paint("  nothing matches", "dim")]
        room = max(1, min(_MOST_ROWS, screen.height - _OTHER_ROWS))
        first = max(0, min(matching.index(selected) - room // 2, len(matching) - room))
        digits, rows = len(str(len(self._options))), []
        for row in matching[first : first + room]:
            text = screen.fit(f"{row + 1:>{digits}}  {self._options[row]}", 2)
            rows.append(
                screen.paint(f"› {text}", "cyan", "bold") if row == selected else f"  {text}"
            )
        if hidden := len(matching) - len(rows):
            rows.append(screen.paint(f"  and {hidden:,} more", "dim"))
        return rows

    def _matching(self, typed: str) -> list[int]:
        rows, words = range(len(self._options)), typed.casefold().split()
        numbered = [row for row in rows if words == [str(row + 1)]]
        return numbered or [
            row for row in rows if all(word in self._options[row].casefold() for word in words)
        ]
