"""Program text as tokens, and the problems found in it.

A token is just its text, and a position is an index into the token list. Lines and columns are
worked out only when there is something to report, which is most of why parsing is quick.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from . import limits
from .errors import Diagnostic, Phase, ProgramError

END = ""
_TOKEN = re.compile(
    r"""(?> (?: [ \t\n]++ | --[^\n]*+ )* )
        ( [A-Za-z_][A-Za-z0-9_]*+ | -> | [=!]= | [0-9]++ (?:\.[0-9]++)?
        | " (?> (?: [^"\\]++ | \\. )* ) "? | . | \Z )""",
    re.VERBOSE | re.DOTALL,
)
_HINTED_PROBLEMS = 50  # a hint compares against every known name


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the closest known name, if one is close."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known if name != word}
    close = get_close_matches(word.lower()[:100], spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""


class Source:
    def __init__(self, text: str, name: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.name = name
        self.tokens: list[str] = [*_TOKEN.findall(self.text), END, END]
        self._problems: dict[tuple[int, str], Diagnostic] = {}

    def report(self, at: int, message: str, phase: Phase, near: int | None = None) -> None:
        """Record a problem on the line of token `at`, pointing at `near` if it shares that line."""
        line, column = self.locate(at)
        if near is not None and self.locate(near)[0] == line:
            column = self.locate(near)[1]
        if len(self._problems) == limits.PROBLEMS:
            message = f"giving up after {limits.PROBLEMS} errors"
        problem = Diagnostic(self.name, line, column, message, self._lines[line - 1], phase)
        self._problems[at, message] = problem
        if len(self._problems) > limits.PROBLEMS:
            self.raise_problems()

    def hint(self, word: str, known: Iterable[str]) -> str:
        return did_you_mean(word, known) if len(self._problems) < _HINTED_PROBLEMS else ""

    def raise_problems(self) -> None:
        if self._problems:
            raise ProgramError(sorted(self._problems.values(), key=lambda d: (d.line, d.column)))

    def locate(self, at: int) -> tuple[int, int]:
        offset = self._offsets[at] if self.tokens[at] else self._last_offset
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    @cached_property
    def _offsets(self) -> list[int]:
        return [match.start(1) for match in _TOKEN.finditer(self.text)]

    @cached_property
    def _last_offset(self) -> int:
        return len(self.text.rstrip())

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]
