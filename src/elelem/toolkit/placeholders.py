"""Refuse to write what elelem showed in place of content: `[redacted]`, a cut, a line's number.

The same words may be a file's own, or the model's. So a mark is known by the words on either side
of it. It is elelem's if the history shows it between those words, and no file or output did.
"""

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elelem.base.secrets import BLANK, Redactor, is_secret_name
from elelem.engine.messages import Message, Text
from elelem.workspace import bash_syntax, disk
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import MAX_FILE_BYTES

# Each kind of mark, by what it stands for. The tests hold these to the code that makes them.
_KINDS = {
    "a secret": r"\[redacted(?: [0-9a-f]{16} [^\]\n]+)?\]",
    "a file that is denied to reading": r"\[(?:a line|the changes) of a file that is denied to "
    r"reading\]"
    r"|# denied to reading: the sandbox hides this file's real content",
    "the rest of a long line": r"\[line cut\]",
    "text that was cut": r"\[(?:\.\.\.|…) (?:[\d,]+ characters left out|cut) (?:\.\.\.|…)\]"
    r"|…\[truncated\]|\[Lines \d+-\d+(?: of \d+)?\. Next: offset=\d+\]"
    r"|\[Only the first \d+ (?:are shown\. Use search with a glob|MB were read)\.\]",
    "what a provider refused": r"\[[\w ]+ left out: the provider refused it\]",
    "no content": r"\(empty file\)",
    "bytes that are not UTF-8": "\ufffd\ufffd*",
}
_MARK = re.compile("|".join(_KINDS.values()))
_ROW_LABEL = r"(?m)^(?:\d+\||[^\n:]+:L\d+: )"  # of `read` and `search`
_NUMBERED = r"(?m)^(\d{1,9})\|([^\r\n]*)"
_SHELL_BREAK = r"\\n|\b(?:echo|printf)\b(?: -\w+)?|>"  # around the text that a command writes
_REFUSED = "Nothing was done, because "
_REACH = 60  # characters on either side of a mark that are looked at
_MOST_COMPARED = 100


class Mark(NamedTuple):
    """A mark, with the word before it and the word after it on its line."""

    text: str
    left: str
    right: str


def literal_marks(output: str) -> set[Mark]:
    """The tools blank nothing, so `[redacted]` in their fresh output is really there."""
    return {mark for mark in _shown(output) if mark.text == BLANK} if BLANK in output else set()


class Placeholders:
    """`seen` names the files that the agent has read, and `literal` is from `literal_marks`."""

    def __init__(
        self, messages: Sequence[Message], seen: Collection[str], literal: set[Mark]
    ) -> None:
        self._messages, self._seen, self._literal = messages, seen, literal

    def refuse_in_change(self, change: Change, added: str, *, is_whole: bool) -> None:
        """`added` is the text that the call gave: the whole content, or a part of it."""
        has_marks, has_numbers = _MARK.search(added), "|" in added and re.search(_NUMBERED, added)
        if not (has_marks or has_numbers):
            return
        before, after = _text(change.before), _text(change.after)
        if has_marks and is_whole:
            self._refuse_covering(before, after)
        if has_marks:
            self._refuse_marks(before, after)
        if has_numbers:
            self._refuse_numbers(before, after)

    def refuse_in_command(self, command: str, folder: Path) -> None:
        if not (_MARK.search(command) or re.search(_NUMBERED, command)):
            return
        targets = [folder / word.text for word in bash_syntax.read(command).writes if word.literal]
        reals = map(os.path.realpath, targets)  # only what was read: the rest may be denied
        before = "\n".join(_content(real) for real in reals if real in self._seen)
        text = re.sub(_SHELL_BREAK, "\n", command)
        self._refuse_covering(before, text)
        self._refuse_marks(before, text)
        if targets:
            self._refuse_numbers(before, text)

    def _refuse_covering(self, before: str, after: str) -> None:
        """Whatever the history holds, a mark may not replace text that the model was not shown."""
        for found in itertools.islice(_MARK.finditer(after), _MOST_COMPARED):
            for same in itertools.islice(_lines_like(found, before), _MOST_COMPARED):
                is_lost = same[0] not in after and not _MARK.search(same[1])
                if is_lost and not any(same[1] in text for text in self._history):
                    raise _refusal(_mark(found))

    def _refuse_marks(self, before: str, after: str) -> None:
        had = Counter(map(_mark, _MARK.finditer(before)))
        new = list(Counter(map(_mark, _MARK.finditer(after))) - had)
        suspects = self._suspects() - set(had) if new else set()
        if _first_like(new, suspects):
            for path in list(self._seen):
                suspects -= set(map(_mark, _MARK.finditer(_content(path))))
            if ours := _first_like(new, suspects):
                raise _refusal(ours)

    def _refuse_numbers(self, before: str, after: str) -> None:
        rows = set(re.findall(_NUMBERED, after)) - set(re.findall(_NUMBERED, before))
        if not (rows := {(int(number), line) for number, line in rows if line.strip()}):
            return
        for text in (before, *map(_content, list(self._seen))):
            lines = dict(enumerate(text.replace("\r\n", "\n").split("\n"), 1))
            copied = [(number, line) for number, line in rows if lines.get(number) == line]
            if 2 * len(copied) >= len(rows):
                raise WorkspaceError(
                    f"{_REFUSED}the text has the line numbers that read shows, such as "
                    f"`{min(copied)[0]}|`. They are not in the file. Send it without them."
                )

    def _suspects(self) -> set[Mark]:
        """The marks in the history, less those that fresh output or the user's request had."""
        shown = {mark for text in self._history for mark in _shown(text)}
        return shown - self._literal - _shown(self._request()) if shown else shown

    def _request(self) -> str:
        """elelem's notes and summaries have the user's role too."""
        from elelem.proof.feedback import is_from_the_check

        texts = (message.text for message in reversed(self._messages) if message.role == "user")
        return next((t for t in texts if not (t.startswith("[") or is_from_the_check(t))), "")

    @cached_property
    def _history(self) -> list[str]:
        """What the model was shown."""
        texts = []
        for message in self._messages:
            if message.role in ("user", "tool") and _REFUSED not in message.text[:_REACH]:
                texts += [message.text, *(p.text for p in message.parts if isinstance(p, Text))]
        return list(map(Redactor(), texts))  # as they are sent, with what was learnt later


def _first_like(marks: list[Mark], suspects: set[Mark]) -> Mark | None:
    """The first mark that is alone, a secret's value, or beside the same word as a suspect."""
    texts = {each.text for each in suspects}
    lefts = {(each.text, each.left) for each in suspects if each.left}
    rights = {(each.text, each.right) for each in suspects if each.right}
    for mark in marks:
        is_alone = not (mark.left or mark.right)
        is_a_value = mark.text == BLANK and is_secret_name(mark.left)
        shares_a_word = (mark.text, mark.left) in lefts or (mark.text, mark.right) in rights
        if shares_a_word or (mark.text in texts and (is_alone or is_a_value)):
            return mark
    return None


def _shown(text: str) -> set[Mark]:
    if not _MARK.search(text):
        return set()
    return set(map(_mark, _MARK.finditer(re.sub(_ROW_LABEL, "", text))))


def _sides(found: re.Match[str]) -> tuple[str, str]:
    text, (start, end) = found.string, found.span()
    left = text[max(start - _REACH, 0) : start].rpartition("\n")[2]
    return left, text[end : end + _REACH].partition("\n")[0].rstrip("\r")


def _mark(found: re.Match[str]) -> Mark:
    left, right = (re.findall(r"\w+", side) or [""] for side in _sides(found))
    return Mark(found[0], left[-1], right[0])


def _lines_like(found: re.Match[str], before: str) -> Iterator[re.Match[str]]:
    """Where `before` has a mark's line, with any text in the mark's place. That is group 1."""
    left, right = _sides(found)
    line = left + found[0] + right
    if before.count(line) >= found.string.count(line):
        return
    left, right = _MARK.split(left)[-1].lstrip().removesuffix("… "), _MARK.split(right)[0]
    if re.search(r"\w", left):
        end = re.escape(right) if right else r"(?=\r?$)"
        yield from re.finditer(rf"(?m){re.escape(left)}([^\r\n]{{1,4000}}?){end}", before)


def _refusal(mark: Mark) -> WorkspaceError:
    what = next(kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, mark.text))
    return WorkspaceError(
        f"{_REFUSED}`{mark.text}` is what elelem showed in place of {what}, and it is not the "
        "real content. Read the source again, use edit on only the parts to change, or copy the "
        "real content with a command such as `cp`."
    )


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", "surrogateescape")


def _content(path: str) -> str:
    return _text(disk.read_if_regular(path, MAX_FILE_BYTES))
