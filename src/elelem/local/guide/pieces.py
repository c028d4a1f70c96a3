"""A file as pieces that a small model can read and write again: functions, sections, lines."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import pairwise

from msgspec import Struct

from elelem.base.text import clip, fenced
from elelem.local.guide import source, words
from elelem.proof.change.file_names import is_source, is_test_file

_MOST_LINES, _MOST_CHARACTERS = 26, 1100
_FEW_LINES = 8  # neighbours that are not definitions are joined up to this
_ROOM, _MOST_SHOWN = 2400, 5  # characters and pieces in one prompt
_CLOSER = re.compile(r"\s*([)\]}]|</|(else|elif|except|finally|fi|done|esac|end)\b)")
FUNCTION = re.compile(r"\s*(async )?(def|function|func|fn) ")
_PREFACE = re.compile(r"\s*(@|#|//|/\*|\*|;)")


class Piece(Struct, frozen=True):
    path: str
    start: int
    lines: tuple[str, ...]
    within: tuple[str, ...] = ()  # the lines that open the blocks and the section around it
    is_whole: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.lines)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def head(self) -> str:
        named = (line for line in self.lines if not _PREFACE.match(line) and re.search(r"\w", line))
        return brief(self.lines[0] if is_prose(self.path) else next(named, self.lines[0]))

    @property
    def label(self) -> str:
        return self.path if self.is_whole else " > ".join([self.path, *self.within, self.head])

    def show(self, *, to_choose: bool = False) -> str:
        title = self.label if to_choose else " > ".join([self.path, *self.within])
        return f"{title}\n{fenced(textwrap.dedent(self.text))}"


def cut(path: str, lines: Sequence[str]) -> list[Piece]:
    if _fits(lines):
        return [Piece(path, 0, tuple(lines), is_whole=True)]
    heading = re.compile(r"#+ " if is_prose(path) else r"\[.*\]\s*$")
    spans = _spans(lines, 0, len(lines), heading)
    return [Piece(path, a, tuple(lines[a:b]), _within(lines, a, heading)) for a, b in spans]


def ranked(
    pieces: Sequence[Piece], wanted: Mapping[str, float], names: Set[str]
) -> list[tuple[float, Piece]]:
    """The best first. Rare terms count for more, as do titles, and defining one of `names`."""
    found = [words.terms(f"{piece.label} {piece.text}") & wanted.keys() for piece in pieces]
    counts = Counter(term for terms in found for term in terms)
    worth = {term: wanted[term] * math.log(1 + len(pieces) / n) for term, n in counts.items()}

    def score(piece: Piece, terms: set[str]) -> float:
        titles = words.terms(" ".join([piece.label, *source.definitions(piece.text)]))
        total = math.fsum(worth[term] * (1 + (term in titles)) for term in terms)
        total *= 2 if names & {*source.definitions(piece.text)} else 1
        is_a_remark = not is_prose(piece.path) and all(map(_PREFACE.match, piece.lines))
        total *= 0.4 if is_a_remark else 1
        return total * (0.6 if is_test_file(piece.path) else 1)

    scored = zip(map(score, pieces, found), pieces, strict=True)
    return sorted(scored, key=lambda pair: (-pair[0], len(pair[1].lines) == 1))


def best(scored: Sequence[tuple[float, Piece]], share: float) -> list[Piece]:
    """As many as are worth their time, of those with that share of the highest score."""
    chosen: list[Piece] = []
    room = _ROOM
    for score, piece in scored:
        if not chosen or (score >= share * scored[0][0] and len(piece.text) <= room):
            chosen.append(piece)
            room -= len(piece.text)
    return chosen[:_MOST_SHOWN]


def surroundings(piece: Piece, lines: Sequence[str]) -> list[str]:
    """What a piece cannot be read without: a table's head, or what sets a method's attributes."""
    if is_table(piece.path) and piece.start:
        return [f"The file's first line: {clip(lines[0], 200)}"]
    used = "|".join(sorted({*re.findall(r"\b(?:self|this)\.\w+", piece.text)}))
    setting = re.compile(rf"\s*({used})(\[.*\])? = ")
    outside = [*lines[: piece.start], *lines[piece.end :]] if used else []
    found = [line.strip() for line in outside if setting.match(line)][:4]
    return [f"Elsewhere in the file: {'; '.join(found)}"] if found else []


def outline(path: str, lines: Sequence[str]) -> str:
    """What a few pieces cannot tell of a long file."""
    names = source.definitions("\n".join(lines)) if is_source(path) else []
    defined = f" It defines {len(names)} names: {clip(', '.join(names), 300)}" if names else ""
    return f"Those are only parts. {path} has {len(lines)} lines.{defined}"


def margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _spans(
    lines: Sequence[str], start: int, end: int, heading: re.Pattern[str]
) -> Iterator[tuple[int, int]]:
    filled = [n for n in range(start, end) if lines[n].strip()]
    if not filled:
        return
    start, end = filled[0], filled[-1] + 1
    functions = sum(bool(FUNCTION.match(line)) for line in lines[start:end])
    if end - start == 1 or (_fits(lines[start:end]) and functions < 3):
        yield start, end
        return
    opening = [n for n in filled[1:] if not _CLOSER.match(lines[n])] or filled[1:]
    depth = min(len(margin(lines[n])) for n in opening)
    level = [n for n in opening if len(margin(lines[n])) == depth]
    spaced = [n for n in level if not lines[n - 1].strip()]
    sections = [n for n in level if heading.match(lines[n])]
    plain = [n for n in level if not _PREFACE.match(lines[n - 1])]
    cuts = [start, *(sections or spaced or plain or level), end]
    joined = [start]
    for here, after in pairwise(cuts[1:]):
        is_block = after - here > 2 or here - joined[-1] >= _FEW_LINES
        if sections or spaced or is_block or lines[here - 1].startswith(margin(lines[here]) + " "):
            joined.append(here)
    for first, last in pairwise([*joined, end] if joined[1:] else cuts):
        yield from _spans(lines, first, last, heading)


def _within(lines: Sequence[str], start: int, heading: re.Pattern[str]) -> tuple[str, ...]:
    found: list[str] = []
    depth = len(margin(lines[start]))
    for line in () if heading.match(lines[start]) else reversed(lines[:start]):
        if heading.match(line):
            return brief(line), *found
        if line.strip() and len(margin(line)) < depth and not _CLOSER.match(line):
            depth = len(margin(line))
            found[:0] = filter(None, [brief(line)])
    return tuple(found)


def brief(line: str) -> str:
    return " ".join(line.split())[:48].rstrip(" :{")


def _fits(lines: Sequence[str]) -> bool:
    return len(lines) <= _MOST_LINES and sum(map(len, lines)) <= _MOST_CHARACTERS


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".mdx"))


def is_table(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv", ".jsonl", ".log"))
