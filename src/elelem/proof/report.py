"""A proof in a few lines: for a person, a model, or a pull request."""

import itertools
import re
from collections.abc import Iterable, Sequence

from elelem.base.text import counted
from elelem.proof.verdict import Finding, Proof
from elelem.proof.wording import some

_FINDINGS_SHOWN = 10
_ROWS_IN_MARKDOWN = 50


def headline(proof: Proof) -> str:
    """What the verdict means for this change."""
    if proof.verdict == "failed":
        return "the check does not pass."
    if proof.verdict == "suspect":
        return "the check passes, but not by the standard that was set."
    if proof.verdict == "unbroken":
        return "the check passes, and nothing shows that it would fail without this change."
    if proof.fixed:
        tests = counted(len(proof.fixed), "test")
        return f"the check passes, and {tests} went from failing to passing."
    return "the check passes, and fails on the old code."


def report_lines(proof: Proof) -> list[str]:
    """The first line holds the verdict. Nothing here has been made safe for a terminal."""
    lines = _finding_lines("suspect", proof.suspect) + _finding_lines("accepted", proof.accepted)
    lines += [f"{label}: {some(items, 5)}" for label, items in _lists(proof) if items]
    return [f"{proof.verdict}: {headline(proof)}", *(f"  {x}" for x in (*lines, *_notes(proof)))]


def evidence(proof: Proof) -> str:
    """What is suspect, a line for each finding."""
    return "\n".join(_finding_lines("", proof.suspect))


def markdown(proof: Proof) -> str:
    """Every name and message is in a code span, so none of them can be markup or a mention."""
    blocks = [f"**{proof.verdict}**: {headline(proof)}", f"Check: {_code(proof.command)}"]
    sections: list[tuple[str, Sequence[str]]] = [
        (title, [f"{_code(f.place)}: {_code(f.text)}" if f.path else _code(f.text) for f in found])
        for title, found in (("Suspect", proof.suspect), ("Accepted", proof.accepted))
    ]
    sections += [(label.capitalize(), [*map(_code, items)]) for label, items in _lists(proof)]
    sections.append(("Notes", [*map(_code, _notes(proof))]))
    for title, rows in sections:
        if rows:
            more = len(rows) - _ROWS_IN_MARKDOWN
            shown = [*rows[:_ROWS_IN_MARKDOWN], *([f"and {more:,} more"] if more > 0 else [])]
            blocks.append(f"{title}:\n\n" + "\n".join(f"- {row}" for row in shown))
    return "\n\n".join(blocks)


def _lists(proof: Proof) -> list[tuple[str, Sequence[str]]]:
    unrun = [f"{path}:{span}" for path, lines in proof.unrun.items() for span in _spans(lines)]
    return [
        ("failing", proof.failing),
        ("from failing to passing", proof.fixed if proof.ok else ()),
        ("flaky, so not counted", proof.flaky),
        ("changed, but run by no test", unrun),
    ]


def _notes(proof: Proof) -> list[str]:
    by_status = "No test results were found, so the check was judged by its exit status."
    notes = [*proof.notes, *([] if proof.runners else [by_status])]
    if any(finding.kind == "dependency" for finding in proof.suspect):
        notes.append("`undo` cannot restore an installed package. Reinstall it.")
    return notes


def _finding_lines(label: str, findings: Sequence[Finding]) -> list[str]:
    start = f"{label}: " if label else ""
    lines = [f"{start}{f.place}: {f.text}" if f.path else start + f.text for f in findings]
    if (more := len(lines) - _FINDINGS_SHOWN) > 0:
        lines[_FINDINGS_SHOWN:] = [f"{start}and {more:,} more"]
    return lines


def _spans(numbers: Iterable[int]) -> list[str]:
    spans = []
    for _, run in itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return spans


def _code(text: str) -> str:
    line = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"
