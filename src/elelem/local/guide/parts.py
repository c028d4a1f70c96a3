"""A long file as parts, each named by its first line: a function, a section or a single line.

A small model picks a part and writes it afresh far more reliably than it quotes lines to replace.
"""

import re
import textwrap
from collections.abc import Iterator
from difflib import SequenceMatcher

from elelem.local.guide import source

SHORT_LINES = 25  # the most that a model is asked to write out again
Span = tuple[int, int]


def _spans(lines: list[str]) -> Iterator[Span]:
    start = 0
    while start < len(lines):
        end = start + 1
        if lines[start].strip():
            end = _end(lines, start)
            if end - start > SHORT_LINES or lines[start].lstrip().startswith("class "):
                end = start + 1
            yield start, end
        start = end


def _end(lines: list[str], start: int) -> int:
    depth, end = len(_indent(lines[start])), start + 1
    for number in range(start + 1, min(len(lines), start + 2 * SHORT_LINES)):
        if line := lines[number].strip():
            margin = len(_indent(lines[number]))
            if margin < depth or (margin == depth and not re.match(r"[)\]}]", line)):
                break
            end = number + 1
    return end


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def heads(text: str, containing: str = "") -> list[str]:
    lines = text.split("\n")
    spans = [s for s in _spans(lines) if containing in "\n".join(lines[slice(*s)])]
    return list(dict.fromkeys(lines[start].strip() for start, _ in spans))


def replacement(text: str, head: str, new: str, may_drop: bool) -> tuple[str, str] | None:
    """The old and new text of an exact edit that puts `new` in the place of a part."""
    lines = text.removesuffix("\n").split("\n")
    spans = list(_spans(lines))
    named = [span for span in spans if lines[span[0]].strip() == head.strip()]
    if not named:
        return None
    start, end = max(named, key=lambda span: _likeness("\n".join(lines[slice(*span)]), new))
    fresh = textwrap.dedent(new).strip("\n").split("\n") if new.strip() else []
    had, has = source.definitions(lines[start]), source.definitions("\n".join(fresh))
    if len(fresh) == 1 and end - start > 1:  # only the line that changes
        start = max(range(start, end), key=lambda n: _likeness(lines[n].strip(), fresh[0]))
        end = start + 1
    elif had and has and not had & has and not may_drop:  # an addition
        start, fresh = end, [""] * (end - start > 1) + fresh
    else:  # it may have gone on to write the parts that follow
        written = {line.strip() for line in fresh[1:]} - {line.strip() for line in lines[start:end]}
        for first, last in (span for span in spans if span[0] >= end):
            if lines[first].strip() not in written:
                break
            end = last
    margin = _indent(lines[start if start < end else named[0][0]])
    if fresh and _indent(fresh[0]):
        margin = ""
        fresh = new.strip("\n").split("\n")
    fresh = [margin + line if line else "" for line in fresh]

    # Neighbouring lines make it unambiguous, and spare it the last line break, which may be absent.
    while not (old := "\n".join(lines[start:end])).strip() or not fresh or text.count(old) > 1:
        if end < len(lines):
            fresh, end = [*fresh, lines[end]], end + 1
        elif start:
            fresh, start = [lines[start - 1], *fresh], start - 1
        else:
            break
    return old, "\n".join(fresh)


def completed(text: str, fragment: str, leaving: set[str]) -> str:
    """`text` with the top-level parts of `fragment` worked in, and without those in `leaving`."""
    parts = _top_level(text)
    for new in _top_level(fragment):
        names = _names(new)
        same = (
            n for n, old in enumerate(parts) if names & _names(old) or old.split() == new.split()
        )
        if (at := next(same, None)) is not None:
            parts[at] = new.rstrip() + parts[at][len(parts[at].rstrip()) :]
        elif re.match(r"import |from ", new):
            parts.insert(int(text.startswith(('"""', "#!"))), new.rstrip() + "\n")
        else:
            at = max((n + 1 for n, old in enumerate(parts) if _names(old)), default=len(parts))
            gap = "\n" * ("\n" in new.strip())
            parts.insert(at, f"{gap}{new.rstrip()}\n{gap}")
    return "".join(part for part in parts if not _names(part) & leaving).strip("\n") + "\n"


def _top_level(text: str) -> list[str]:
    parts: list[str] = []
    for line in text.splitlines(keepends=True):
        unclosed = parts and (parts[-1].count('"""') % 2 or re.fullmatch(r"(@.*\n)+", parts[-1]))
        if parts and (unclosed or re.match(r"[\s)\]}]|else\b|elif\b|except\b", line)):
            parts[-1] += line
        else:
            parts.append(line)
    return parts


def _names(part: str) -> set[str]:
    return source.definitions(re.sub(r"^(@.*\n)+", "", part).partition("\n")[0])


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other, autojunk=False).ratio()
