"""What a small model is asked: one function, how a test of it fails, and how to begin its reply."""

import textwrap
from collections.abc import Sequence

from elelem.base.text import both_ends
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.ranking import test_statement
from elelem.proof.runners.python_traces import FailingTrace
from elelem.repair.excerpts import Excerpt

# In characters. With the excerpt's, they keep a prompt under 800 tokens.
_TEST, _VALUES, _SIDE, _TASK = 360, 240, 160, 200


def about_a_fault(excerpt: Excerpt, failure: str, task: str) -> str:
    purpose = f"\nIts docstring: {excerpt.purpose}" if excerpt.purpose else ""
    return (
        f"{task[:_TASK]}\nThis code has a bug:\n{excerpt.fenced(excerpt.lines)}{purpose}\n\n"
        f"This test fails:\n{failure}\n\nFix the bug in the code."
    ).strip()


def without_the_fault(excerpt: Excerpt, test: str) -> str:
    return for_new_code(f"`{excerpt.near.name}`. {excerpt.purpose}".strip(), test, "")


def for_new_code(what: str, tests: str, task: str) -> str:
    return f"{task[:_TASK]}\nWrite {what}\nIt must pass:\n{tests}".strip()


def failure_text(failure: FailingTrace, code: ProjectCode, excerpt: Excerpt) -> str:
    parts = [test_text(failure, code)]
    if failure.never_ends:
        parts.append("It never ends.")
    elif len(failure.compared) == 2 and not failure.statement:
        left, right = (both_ends(side, _SIDE) for side in failure.compared)
        parts.append(f"AssertionError: {left} against {right}")
    else:
        parts.append(both_ends(failure.message, 2 * _SIDE))
    inside = [n for path, n in failure.frames if path == excerpt.file.path and n in excerpt.numbers]
    if inside and not failure.never_ends:
        parts.append(f"raised at `{excerpt.file.line(inside[-1]).strip()[:_SIDE]}`")
    return "\n".join(filter(None, parts))


def test_text(failure: FailingTrace, code: ProjectCode) -> str:
    """The test up to where it failed, without the assertions that held, and its parameters."""
    statement = test_statement(failure, code)
    if failure.statement or not statement:
        return failure.statement[:_TEST] or failure.test
    first, last = statement.whole.line + 1, statement.node.end_point[0] + 1
    earlier = [statement.file.line(n) for n in range(first, statement.line)]
    lines = [line for line in earlier if line.strip() and "assert" not in line]
    lines += [statement.file.line(n) for n in range(statement.line, last + 1)]
    source = textwrap.dedent("\n".join(_last_that_fit(lines)))[: 2 * _TEST]
    given = [(k, v) for k, v in failure.values.items() if k in source and f"{k} = " not in source]
    values = "".join(f"{name} = {both_ends(value, _SIDE)}\n" for name, value in given)
    return values[:_VALUES].rpartition("\n")[0] + "\n" * bool(values) + source


def _last_that_fit(lines: Sequence[str]) -> Sequence[str]:
    lines = lines[-40:]
    while len(lines) > 1 and sum(len(line.strip()) for line in lines) > _TEST:
        lines = lines[1:]
    return lines
