"""Colour code a line at a time, in the terminal's own palette."""

from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, is_token_subtype
from pygments.util import ClassNotFound

from elelem.chat.screen import Screen

_LONGEST_LINE = 1000  # some lexers take quadratic time in a line's length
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

    def __init__(self, screen: Screen, language: str) -> None:
        self._screen, self._opener = screen, ""
        self._lexer = _lexer(language.lower()) if screen.coloured and language else None

    def line(self, line: str) -> str:
        if self._lexer is None or len(line) > _LONGEST_LINE:
            return line
        painted, skip, still_open = [], len(self._opener), False
        for kind, text in self._lexer.get_tokens(f"{self._opener}{line}\n"):
            style = next((s for family, s in _STYLES if is_token_subtype(kind, family)), "")
            painted.append(self._screen.paint(text[max(skip, 0) :].rstrip("\n"), style))
            skip -= len(text)
            still_open = is_token_subtype(kind, String) or is_token_subtype(kind, Comment.Multiline)
        self._opener = (self._opener or f"{line}\n") if still_open else ""
        return "".join(painted)


@lru_cache(32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None
