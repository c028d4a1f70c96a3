"""What a small model is shown: one function, and how a test of it fails."""

import textwrap

from elelem.base.text import both_ends
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.ranking import test_statement
from elelem.proof.locating.statements import CodeFile, Statement
from elelem.proof.reading.syntax import text_of, walk
from elelem.proof.runners.python_traces import FailingTrace

# In characters, of which a token has three or four.
_CODE, _PURPOSE, _TEST, _MESSAGE, _TASK = 1300, 300, 420, 220, 200
_LINES_AROUND = 12  # in a language whose syntax is not known


class Excerpt:
    """The function around a statement, or the part of it that fits, without its comments.

    `numbers` are those that its lines have in the file.
    """

    def __init__(self, near: Statement) -> None:
        self.near, self.file = near, near.file
        outer = near.file.around(near.functions[-1]) if near.functions else None
        fits = outer and outer.node.end_byte - outer.node.start_byte <= _CODE
        self.whole = whole = outer if outer and fits else near.whole
        self.purpose, left_out = _remarks(whole)
        numbers = range(whole.line, whole.node.end_point[0] + 2)
        self.numbers = [n for n in numbers if n not in left_out and self.file.line(n).strip()]
        self.is_whole = self._size <= _CODE
        while self._size > _CODE and len(self.numbers) > 1:
            is_far_at_first = near.line - self.numbers[0] > self.numbers[-1] - near.line
            self.numbers.pop(0 if is_far_at_first else -1)
        indents = [_indent(self.file.line(n)) for n in self.numbers]
        self.margin = min(indents, key=len, default="")

    @property
    def _size(self) -> int:
        return sum(len(self.file.line(n).strip()) + 2 for n in self.numbers)

    @property
    def lines(self) -> list[str]:
        return [self.file.line(n).removeprefix(self.margin) for n in self.numbers]

    @property
    def fenced(self) -> str:
        return "\n".join([f"```{self.file.language or ''}", *self.lines, "```"])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _remarks(whole: Statement) -> tuple[str, set[int]]:
    """Its docstring's opening, and the lines that only explain, which cost time to write again."""
    purpose, lines = "", set[int]()
    for node in walk(whole.node):
        is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
        first, last = node.start_point[0] + 1, node.end_point[0] + 1
        stands_alone = len(_indent(whole.file.line(first))) == node.start_point[1]
        if (is_docstring or "comment" in node.type) and stands_alone:
            lines.update(range(first, last + 1))
            purpose = (
                purpose or text_of(node.children[0].children[1]) * is_docstring
                if is_docstring
                else purpose
            )
    return " ".join(purpose.split())[:_PURPOSE], lines


def failure_text(failure: FailingTrace, code: ProjectCode, excerpt: Excerpt) -> str:
    parts = [_test_text(failure, code)]
    source = parts[0]
    values = [f"{k} = {v[:120]}" for k, v in failure.values.items() if k in source]
    parts += [f"with {', '.join(values)[:_TEST]}"] if values else []
    if failure.never_ends:
        parts.append("It never ends.")
    elif len(failure.compared) == 2 and not failure.statement:
        left, right = (both_ends(side, _MESSAGE) for side in failure.compared)
        parts.append(f"The left side is {left}, and the right side is {right}")
    else:
        parts.append(both_ends(failure.message, _MESSAGE))
    inside = [n for path, n in failure.frames if path == excerpt.file.path and n in excerpt.numbers]
    if inside and not failure.never_ends:
        parts.append(f"at `{excerpt.file.line(inside[-1]).strip()}`")
    return "\n".join(filter(None, parts))


def _test_text(failure: FailingTrace, code: ProjectCode) -> str:
    statement = test_statement(failure, code)
    if failure.statement or not statement:
        return failure.statement or failure.test
    file: CodeFile = statement.file
    last = statement.node.end_point[0] + 1
    first = statement.whole.line if statement.functions else statement.line
    lines = [file.line(n) for n in range(first, last + 1)]
    # Its earlier assertions held, and would only distract.
    own = len(lines) - (last + 1 - statement.line)
    lines = [line for line in lines[:own] if line.strip() and "assert" not in line] + lines[own:]
    while len(lines) > 1 and sum(len(line.strip()) for line in lines) > _TEST:
        lines.pop(0)
    return textwrap.dedent("\n".join(lines))[: 2 * _TEST]


def to_rewrite(excerpt: Excerpt, failure: str, task: str) -> str:
    purpose = f"\nIt should: {excerpt.purpose}" if excerpt.purpose else ""
    return (
        f"{task[:_TASK]}\nThis code has a bug:\n{excerpt.fenced}{purpose}\n\n"
        f"This fails:\n{failure}\n\nWrite the corrected code."
    ).strip()
