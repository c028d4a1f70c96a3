"""Text that arrives in pieces, as rows for the screen."""

from elelem.chat.screen import Screen
from elelem.host.text import visible

_PREVIEW_CHARACTERS = 3000


class TextStream:
    """Each line is rendered once, when it ends, so the cost is linear in the text."""

    def __init__(self, screen: Screen, *styles: str) -> None:
        self._screen, self._styles = screen, styles
        self._pieces: list[str] = []
        self._tail = ""

    def feed(self, text: str) -> list[str]:
        """The rows that this text finishes."""
        *ended, rest = text.split("\n")
        rows = []
        for piece in ended:
            rows += self._line(self._cleaned("".join([*self._pieces, piece])))
            self._pieces, self._tail = [], ""
        if rest:
            self._pieces.append(rest)
            self._tail += rest
            if len(self._tail) > _PREVIEW_CHARACTERS:  # in steps, or it would rewrap at each piece
                self._tail = self._tail[-_PREVIEW_CHARACTERS // 2 :]
        return rows

    def finish(self) -> list[str]:
        return self.feed("\n") if self._pieces else []

    def preview(self) -> list[str]:
        """What is not finished yet. Its cost has a bound, however long the line is."""
        return self._line(self._cleaned(self._tail)) if self._tail else []

    def _line(self, line: str) -> list[str]:
        line = line.expandtabs(4) if self._screen.styled else line
        return self._screen.wrapped(line, *self._styles)

    def _cleaned(self, line: str) -> str:
        return visible(line.removesuffix("\r"))
