"""Apply an update's chunks to a text. Lines that stay keep their own spelling and line ends."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable

from elelem.workspace.edit import similar_lines
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.patches.parsing import Chunk

_Row = tuple[str, str]
_AS_ASCII = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys(("\u00a0", "\u202f", "\u205f", "\u3000", *map(chr, range(0x2002, 0x200B))), " ")
)
# A looser match counts only if there is no closer one.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.strip().translate(_AS_ASCII),
)


def patched(text: str, chunks: list[Chunk]) -> str:
    parts = re.split(r"(\r?\n)", text)
    lines, ends = parts[::2], [*parts[1::2], ""]
    if not lines[-1]:
        del lines[-1], ends[-1]
    finder, result = _Finder(lines), list[_Row]()
    cursor = copied = 0
    appended: list[_Row] = []

    def end_near(index: int) -> str:
        return next(filter(None, reversed(ends[max(index - 1, 0) : index + 1])), "\n")

    for chunk in chunks:
        if chunk.anchor:
            cursor = finder.find([chunk.anchor], cursor, at_end=False) + 1
            if not cursor:
                raise _missing(f"`@@ {chunk.anchor[:200]}`", lines, [chunk.anchor])
        if chunk.only_adds:
            appended += [(line, end_near(len(lines) - 1)) for _, line in chunk.rows]
            continue
        cursor, rows = _place(chunk, finder, cursor)
        result += zip(lines[copied:cursor], ends[copied:cursor], strict=True)
        start = cursor
        for sign, line in rows:
            if sign == "+":
                result.append((line, end_near(max(cursor - 1, start))))
                continue
            if sign == " ":
                result.append((lines[cursor], ends[cursor]))
            cursor += 1
        copied = cursor
    result += [*zip(lines[copied:], ends[copied:], strict=True), *appended]
    last_end = end_near(len(lines) - 1)  # for a last line that had none, and is last no longer
    return "".join(
        line + (end or (last_end if number < len(result) else ""))
        for number, (line, end) in enumerate(result, 1)
    )


def _place(chunk: Chunk, finder: "_Finder", cursor: int) -> tuple[int, list[_Row]]:
    """Where the chunk's rows begin. A last empty line may stand for the end of the one before."""
    old = [line for sign, line in chunk.rows if sign != "+"]
    if (start := finder.find(old, cursor, at_end=chunk.at_end)) >= 0:
        return start, chunk.rows
    if len(old) > 1 and not old[-1]:
        last = max(index for index, (sign, _) in enumerate(chunk.rows) if sign != "+")
        sign, later = chunk.rows[last][0], chunk.rows[last + 1 :]
        gap = [("+", "")] if later and sign == " " else []  # the model expects it in the result
        if (start := finder.find(old[:-1], cursor, at_end=chunk.at_end)) >= 0:
            return start, [*chunk.rows[:last], *gap, *later]
    raise _missing(f"the chunk that starts with {old[0][:200]!r}", finder.lines, old)


class _Finder:
    """Searches the lines joined into one text, which takes linear time however alike they are."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._spelt = functools.cache(self._joined)

    def find(self, wanted: list[str], cursor: int, *, at_end: bool) -> int:
        """The first line of the first match from `cursor` on, or -1."""
        last_start = len(self.lines) - len(wanted)
        for spell in _SPELLINGS if cursor <= last_start else ():
            text, offsets = self._spelt(spell)
            needle = "\n" + "\n".join(map(spell, wanted)) + "\n"
            if (found := text.find(needle, offsets[last_start if at_end else cursor])) >= 0:
                return bisect.bisect_left(offsets, found)
        return -1

    def _joined(self, spell: Callable[[str], str]) -> tuple[str, list[int]]:
        lines = list(map(spell, self.lines))
        offsets = itertools.accumulate((len(line) + 1 for line in lines), initial=0)
        return "\n" + "\n".join(lines) + "\n", list(offsets)


def _missing(what: str, lines: list[str], wanted: list[str]) -> WorkspaceError:
    hint = similar_lines("\n".join(lines), "\n".join(wanted))
    return WorkspaceError(
        f"{what} was not found, so nothing was changed. Chunks go in the file's order.{hint}"
    )
