"""One line of Markdown as styled text, and its rows at a width.

A reply may hold a command or a diff outside any fence, so a mark is hidden only where it can hardly
be anything else: the stars of **bold words**, a code span's backticks, and a web link's brackets.
Backslashes, entities, tags, underscores and single stars always stay.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from wcwidth import wcwidth

from elelem.chat.screen import Screen

_MARKED = re.compile(
    r"""
    (?=[`*\[~])
    (?: (?<![`\\])(?P<ticks>`{1,3})(?!`)(?P<code>.{1,2000}?)(?<!`)(?P=ticks)(?!`)
      | (?<![!-')-Z\\-~])  # what is before it is a space, an opening bracket or not ASCII
        (?: (?P<stars>\*{2,3})(?![\s*/.])(?P<bold>(?:[^*`]|`[^`]*`|\*(?!\*)){1,1000}?)
            (?<![\s/])(?P=stars)
          | (?P<italic>\*\w[^*`]{0,500}(?<![\s/])\*)
          | (?P<strike>~~\w[^~`]{0,500}~~)
          | \[(?P<label>[^\[\]]{1,500})\]\((?P<address>https?://[^\s()]{1,2000})\)
        )
        (?![\w*/{(\[$]|\.\w)
    )
    """,
    re.VERBOSE | re.ASCII,
)
# Backticks after these belong to a shell or to JavaScript, as in x=`date` or sql(`…`).
_BEFORE_LITERAL_TICKS = re.compile(r"(?:[\w=$]|\w\(|(?:=|=>|\b(?:echo|kill)) \"?)\Z", re.ASCII)


class StyledText:
    def __init__(self, screen: Screen, source: str, *styles: str) -> None:
        self._screen = screen
        self._runs = list(self._parse(source, styles))
        self.plain = "".join([text for text, _ in self._runs])
        self._offsets = _columns_before(self.plain)
        self.width = self._offsets[-1]

    def rows(self, room: int, *, splits_words: bool = False) -> list[tuple[str, int]]:
        """Each row, painted, and its width. A word that is not split is the terminal's to wrap."""
        paint = self._screen.paint
        if self.width <= room:
            return [("".join([paint(text, *styles) for text, styles in self._runs]), self.width)]
        rows, index, run_start = [], 0, 0
        for start, end in self._breaks(room, splits_words):
            painted = []
            while index < len(self._runs) and run_start < end:
                text, styles = self._runs[index]
                painted.append(paint(text[max(start - run_start, 0) : end - run_start], *styles))
                if run_start + len(text) > end:
                    break
                index, run_start = index + 1, run_start + len(text)
            rows.append(("".join(painted), self._offsets[end] - self._offsets[start]))
        return rows

    def _breaks(self, room: int, splits_words: bool) -> Iterator[tuple[int, int]]:
        text, offsets, start = self.plain, self._offsets, 0
        while start < len(text):
            end = max(bisect_right(offsets, offsets[start] + room, start) - 1, start + 1)
            if end < len(text) and text[end - 1 : end + 1].isascii():
                if (space := text.rfind(" ", start + 1, end + 1)) > 0:
                    end = space
                elif not splits_words:
                    end = space if (space := text.find(" ", end)) > 0 else len(text)
            elif end < len(text) and text[end - 1] < "\u2e80":  # from there on, no spaces are used
                end = space if (space := text.rfind(" ", start + 1, end + 1)) > 0 else end
            yield start, end
            start = end + text.startswith(" ", end)

    def _parse(self, source: str, styles: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        done = 0
        for found in _MARKED.finditer(source):
            start, kind = found.start(), found.lastgroup or ""
            if start > done:
                yield source[done:start], styles
            done = found.end()
            if kind == "code":
                is_literal = _BEFORE_LITERAL_TICKS.search(source, max(start - 6, 0), start)
                shows_ticks = is_literal or "${" in found[0] or not self._screen.coloured
                yield found[0 if shows_ticks else "code"], (*styles, "cyan")
            elif kind == "bold":
                yield from self._parse(found["bold"], (*styles, "bold"))
            elif kind == "address":
                yield from self._parse(found["label"], (*styles, "underline"))
                if found["label"] != found["address"]:
                    yield f" ({found['address']})", ("dim",)
            else:
                yield found[0], (*styles, kind)
        if done < len(source):
            yield source[done:], styles


def _columns_before(text: str) -> Sequence[int]:
    """For each character, and for the end."""
    return range(len(text) + 1) if text.isascii() else [0, *accumulate(map(_width, text))]


@lru_cache(8192)
def _width(character: str) -> int:
    return max(wcwidth(character), 0)
