"""Colour code a line at a time, in the terminal's own palette."""

from functools import lru_cache
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from pygments.util import ClassNotFound

from elelem.chat.screen import Screen

_LONGEST_LINE = 1000  # some lexers take quadratic time in a line's length
_LEXED_IN_A_REPLY = 100_000  # characters; lexing is several times slower than all the rest
_STYLES = (
    (Comment, "dim"),
    (String, "green"),
    (Number, "yellow"),
    (Keyword, "blue"),
    (Name.Tag, "blue"),
    (Name.Function, "cyan"),
    (Name.Class, "cyan"),
    (Name.Builtin, "cyan"),
    (Name.Decorator, "yellow"),
    (Generic.Inserted, "green"),
    (Generic.Deleted, "red"),
    (Generic.Subheading, "cyan"),
)


class Highlighter:
    """Each line is lexed once, after the line that opened any string or comment that it is in."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._opener = screen, ""
        self._lexer: Lexer | None = None
        self._allowance = _LEXED_IN_A_REPLY if screen.coloured else 0

    def begin(self, language: str) -> None:
        self._opener = ""
        self._lexer = _lexer(language.lower()) if language and self._allowance > 0 else None

    def line(self, line: str) -> str:
        if self._lexer is None or self._allowance <= 0 or len(line) > _LONGEST_LINE:
            return line
        source = f"{self._opener}{line}\n"
        self._allowance -= len(source)
        tokens = list(self._lexer.get_tokens(source))
        if "".join(text for _, text in tokens) != source:  # some lexers drop or change text
            return line
        painted, skip = [], len(self._opener)
        for kind, text in tokens:
            painted.append(self._screen.paint(text[max(skip, 0) :].rstrip("\n"), _style(kind)))
            skip -= len(text)
        last: Any = tokens[-1][0]
        is_open = last in String or last in Comment.Multiline
        self._opener = (self._opener or source) if is_open else ""
        return "".join(painted)


@lru_cache(256)
def _style(kind: Any) -> str:
    return next((style for family, style in _STYLES if kind in family), "")


@lru_cache(32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None
