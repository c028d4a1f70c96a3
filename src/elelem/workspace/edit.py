"""Replace one piece of a text and leave every other character, line ends included, as it was."""

import bisect
import re
from collections import defaultdict, deque

from elelem.base.secrets import BLANK
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.pages import cut, numbered

_Replacement = tuple[int, int, str]  # start, end, new text
_LINE_NUMBER = r"(?m)^ *\d+\|"
_HINT_LINES = 12


def replace(text: str, old: str, new: str, *, everywhere: bool = False) -> tuple[str, int, int]:
    """The changed text, the number of replacements, and the line of the first."""
    if not old:
        raise WorkspaceError("`old` is empty. Give the text to replace, or use write for a file.")
    if old == new:
        raise WorkspaceError("`old` and `new` are the same. Put the changed text in `new`.")
    if "\r" in old and old in text:  # whoever names a carriage return means those very bytes
        found = _exact(text, old, new, everywhere)
        return _apply(text, found), len(found), text.count("\n", 0, found[0][0]) + 1
    plain, old, new = (each.replace("\r\n", "\n") for each in (text, old, new))
    if old not in plain and all(re.match(_LINE_NUMBER, line) for line in _lines(old)):
        old, new = re.sub(_LINE_NUMBER, "", old) or old, re.sub(_LINE_NUMBER, "", new)
    found = _exact(plain, old, new, everywhere) or _shifted(plain, old, new)
    if not found:
        hint = similar_lines(plain, old)
        raise WorkspaceError(f"`old` was not found, so nothing was changed.{hint}")
    line = plain.count("\n", 0, found[0][0]) + 1
    if len(plain) != len(text):
        found = _with_line_ends(text, found)
    return _apply(text, found), len(found), line


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _apply(text: str, replacements: list[_Replacement]) -> str:
    pieces, position = [], 0
    for start, end, new in replacements:
        pieces += [text[position:start], new]
        position = end
    return "".join([*pieces, text[position:]])


def _exact(text: str, old: str, new: str, everywhere: bool) -> list[_Replacement]:
    first = text.find(old)
    if first < 0:
        return []
    if everywhere:
        return [(*match.span(), new) for match in re.finditer(re.escape(old), text)]
    if text.find(old, first + 1) < 0:
        return [(first, first + len(old), new)]
    lines: list[str] = []
    start = first
    while start >= 0 and len(lines) < 10:
        lines.append(str(text.count("\n", 0, start) + 1))
        start = text.find(old, start + 1)
    raise WorkspaceError(
        f"`old` has {max(text.count(old), 2)} matches (lines {', '.join(lines)}"
        f"{', ...' if start >= 0 else ''}), so nothing was changed. Add the lines around it "
        "to `old` and `new` to pick one, or set all=true to replace every one."
    )


def _locate(lines: list[str], wanted: list[str]) -> list[int]:
    """The index of the first two runs of `lines` that equal `wanted`."""
    haystack, needle = ("\n" + "\n".join(each) + "\n" for each in (lines, wanted))
    first = haystack.find(needle)
    starts = [first, haystack.find(needle, first + 1)] if needle.strip() else []
    return [haystack.count("\n", 0, start) for start in starts if start >= 0]


def _shifted(text: str, old: str, new: str) -> list[_Replacement]:
    """The one run of whole lines that `old` gives with less indentation or other trailing space."""
    lines, wanted = text.split("\n"), _lines(old)
    starts = _locate([line.strip() for line in lines], [line.strip() for line in wanted])
    if len(starts) != 1:
        return []
    actual = lines[starts[0] : starts[0] + len(wanted)]
    pairs = [(a.rstrip(), w.rstrip()) for a, w in zip(actual, wanted, strict=True) if w.strip()]
    indent = pairs[0][0].removesuffix(pairs[0][1])
    if any(has != indent + given for has, given in pairs) or indent.strip():
        return []
    if "\t" in indent and re.search(r"(?m)^ ", new):
        return []
    kept = _queues(wanted, actual)
    changed = [
        kept[line].popleft() if kept[line] else indent + line if line else ""
        for line in _lines(new)
    ]
    start = sum(map(len, lines[: starts[0]])) + starts[0]
    end = start + len("\n".join(actual))
    if old.endswith("\n") and not new:
        return [(start, min(end + 1, len(text)), "")]
    return [(start, end, "\n".join(changed))]


def _queues(keys: list[str], values: list[str]) -> defaultdict[str, deque[str]]:
    queues: defaultdict[str, deque[str]] = defaultdict(deque)
    for key, value in zip(keys, values, strict=False):
        queues[key].append(value)
    return queues


def _with_line_ends(text: str, found: list[_Replacement]) -> list[_Replacement]:
    """Carry replacements over from the text without carriage returns to the text with them."""
    returns = [match.start() - n for n, match in enumerate(re.finditer("\r\n", text))]
    carried, line_end = [], -1
    for start, end, new in found:
        start, end = (each + bisect.bisect_left(returns, each) for each in (start, end))
        if line_end < start:
            line_end = text.find("\n", start) % (len(text) + 1)
            nearest = line_end if line_end < len(text) else text.rfind("\n")
            usual = "\r\n" if text[nearest - 1 : nearest] == "\r" else "\n"
        parts = re.split(r"(\r?\n)", text[start:end])
        ends, (*lines, last) = parts[1::2], new.split("\n")
        if len(ends) != len(lines):
            kept = _queues(parts[::2], ends)
            ends = [kept[line].popleft() if kept[line] else usual for line in lines]
        carried.append((start, end, "".join(map(str.__add__, lines, ends)) + last))
    return carried


def similar_lines(text: str, old: str) -> str:
    """Sentences, each after a space, that help a model whose `old` is not in the text."""
    lines, wanted = text.split("\n"), _lines(old.strip("\n"))
    squeezed = [["".join(line.split()) for line in each] for each in (lines, wanted)]
    if "\ufffd" in old:
        return " \ufffd stands for bytes that are not UTF-8: choose text without it."
    if BLANK in old and BLANK not in text:
        return f" {BLANK} stands for a secret in the file: choose text beside it."
    if starts := _locate(*squeezed):
        problem = " Only its whitespace (tabs, spaces, indentation) differs from these lines"
    elif starts := _nearest(*squeezed):
        problem = " The most similar lines are these"
    else:
        return " Read the file, then copy the text to replace exactly."
    shown = [cut(line, 300) for line in lines[starts[0] :][: min(len(wanted), _HINT_LINES)]]
    return f"{problem}; copy them exactly, without the numbers:\n{numbered(shown, starts[0] + 1)}"


def _nearest(lines: list[str], wanted: list[str]) -> list[int]:
    import difflib

    telling = max(wanted[:_HINT_LINES], key=len)
    candidates = [line[:200] for line in lines[:5_000]]
    close = difflib.get_close_matches(telling[:200], set(candidates) - {""}, n=1)
    return [max(candidates.index(line) - wanted.index(telling), 0) for line in close]
