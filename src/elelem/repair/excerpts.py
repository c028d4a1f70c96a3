"""The piece of a file that a model is shown, and the changes in what it writes back."""

import itertools
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from elelem.proof.locating.statements import Statement
from elelem.proof.reading.syntax import line_of, text_of, walk
from elelem.repair.candidates import Candidate

_CHARACTERS, _PART_CHARACTERS, _PURPOSE_CHARACTERS = 1300, 700, 300  # a token has three or four
_MOST_COMBINED = 4

_Hunk = tuple[int, int, list[str]]  # from one of the excerpt's lines to before another, new lines


class Excerpt:
    """The function around a statement, or the part of it that fits, without its comments.

    `numbers` are those that its lines have in the file, and `purpose` is from its docstring.
    """

    def __init__(self, near: Statement) -> None:
        self.near, self.file = near, near.file
        outer = near.file.around(near.functions[-1]) if near.functions else None
        fits = outer and outer.node.end_byte - outer.node.start_byte <= _CHARACTERS
        self.whole = whole = outer if outer and fits else near.whole
        self.purpose, left_out = _remarks(whole)
        numbers = range(whole.line, whole.node.end_point[0] + 2)
        self.numbers = [n for n in numbers if n not in left_out and self.file.line(n).strip()]
        sizes = {n: len(self.file.line(n).strip()) + 2 for n in self.numbers}
        self.size = sum(sizes.values())
        self.is_whole = self.size <= _CHARACTERS
        while not self.is_whole and self.size > _PART_CHARACTERS and len(self.numbers) > 1:
            is_far_at_first = near.line - self.numbers[0] > self.numbers[-1] - near.line
            self.size -= sizes[self.numbers.pop(0 if is_far_at_first else -1)]
        if self.size > _CHARACTERS:  # one endless line, as in generated code
            self.numbers = []
        self._margin = min(
            (indent_of(self.file.line(n)) for n in self.numbers), key=len, default=""
        )
        self.lines = [self.file.line(n).removeprefix(self._margin) for n in self.numbers]

    def fenced(self, lines: Sequence[str]) -> str:
        return "\n".join([self.fence, *lines, "```"])

    @property
    def fence(self) -> str:
        return f"```{self.file.language}"

    def span_of(self, statement: Statement) -> range:
        """Its own lines among those shown."""
        ends = (node.end_point[0] + 1 for node in statement.own_nodes if not node.children)
        last = max(ends, default=statement.line)
        shown = [at for at, n in enumerate(self.numbers) if statement.line <= n <= last]
        return range(shown[0], shown[-1] + 1) if shown else range(0)

    def changes_in(self, written: str, span: range) -> Iterator[Candidate]:
        """What `written` changes in those lines: each part alone, and then together."""
        new = [line for line in map(self._bare, written.split("\n")) if line]
        old = [self._bare(line) for line in self.lines[span.start : span.stop]]
        hunks: list[_Hunk] = []
        for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            a, b = a + span.start, b + span.start
            if kind == "replace" and b - a == d - c:
                hunks += [(a + n, a + n + 1, [new[c + n]]) for n in range(b - a)]
            elif kind != "equal":
                hunks.append((a, b, new[c:d]))
        count = len(hunks)
        sizes = range(1, count + 1) if count <= _MOST_COMBINED else (1, count - 1, count)
        for size in sizes:
            yield from map(self._candidate, itertools.combinations(hunks, size))

    def _bare(self, line: str) -> str:
        """A model's remarks on its own work do not belong in the user's code."""
        mark = "#" if self.file.language == "python" else "//"
        return re.sub(rf"^\s*{mark}.*|\s+{mark} [^\"'`]*$", "", line).rstrip()

    def _candidate(self, hunks: Sequence[_Hunk]) -> Candidate:
        lines = {n: [self.file.line(n)] for n in range(self.numbers[0], self.numbers[-1] + 1)}
        changed = []
        for first, stop, new in hunks:
            new = [self._margin + line for line in new]
            if first < stop:
                lines |= {n: [] for n in self.numbers[first:stop]} | {self.numbers[first]: new}
                changed += self.numbers[first:stop]
            else:
                changed.append(beside := self.numbers[max(first - 1, 0)])
                lines[beside] = lines[beside] + new if first else new + lines[beside]
        low, high = min(changed), max(changed)
        start = sum(map(len, self.file.lines[: low - 1])) + low - 1
        end = start + len(b"\n".join(self.file.lines[low - 1 : high]))
        kept = [line for n in range(low, high + 1) for line in lines[n]]
        near = next(iter(self.file.at(low)), self.near)
        return Candidate(near, start - (not kept and low > 1), end, "\n".join(kept), by_model=True)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _remarks(whole: Statement) -> tuple[str, set[int]]:
    """Its docstring's opening, and the lines that only explain, which take time to write again."""
    purposes, lines = [], set[int]()
    for node in walk(whole.node):
        is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
        first, last = line_of(node), node.end_point[0] + 1
        if is_docstring or node.type.endswith("comment"):
            if len(indent_of(whole.file.line(first))) == node.start_point[1]:
                lines.update(range(first, last + 1))
            purposes += [text_of(node).strip("r\"'")] * is_docstring
    return " ".join("".join(purposes[:1]).split())[:_PURPOSE_CHARACTERS], lines - {whole.line}
