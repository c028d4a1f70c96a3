"""What a model is told of the check: a note before it starts, and why its work is not done.

These messages are saved with the conversation under the user's role, and they are all that a
driver sees of the check. So the ways to know them and read them back are here too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from elelem.base.text import both_ends, clip

if TYPE_CHECKING:
    from elelem.proof.check import CheckResult

_OPENING, _MIDDLE, _CLOSING = "The check `", "` failed:\n", "\nFix the cause, not the check."
_SUSPECT = "` passes, but not by the standard that the user set:\n"
_NOTE_OPENING, _NOTE_MIDDLE = "[Note: the work is done only when the check `", "` passes."
_WAY_OUT = "If that cannot be done honestly, call `blocked` and say why."
OUTPUT_CHARACTERS = 8000
_NOTE_CHARACTERS = 3000
_FAILURES_NAMED, _FAILURE_CHARACTERS = 20, 300


def write_note(
    command: str,
    first_run: CheckResult | None,
    *,
    tests_may_change: bool,
    can_block: bool,
    places: Sequence[str] = (),
) -> str:
    lines = [f"{_NOTE_OPENING}{command}{_NOTE_MIDDLE}"]
    if first_run:
        lines += [_state_of(first_run), *_where_to_look(places)]
    goal = "Keep it passing" if first_run and first_run.passed else "Make it pass"
    lines.append(f"{goal} by your work on the code, never by asking less of it.")
    if tests_may_change:
        lines.append("Where behaviour is meant to change, you may change what a test expects.")
    if can_block:
        lines.append(_WAY_OUT)
    return "\n".join(lines) + "]"


def write_feedback(
    command: str, output: str, where_kept: str = "", places: Sequence[str] = ()
) -> str:
    shown = "\n".join(
        filter(None, [clip(output, OUTPUT_CHARACTERS), where_kept, *_where_to_look(places)])
    )
    return f"{_OPENING}{command}{_MIDDLE}{shown}{_CLOSING}"


def write_suspicion(command: str, evidence: str, *, refusal: str | None, can_block: bool) -> str:
    """`refusal` is what the user said, if they were asked to accept changed tests and would not."""
    lines = [clip(evidence, OUTPUT_CHARACTERS)]
    if refusal is not None:
        lines.append(f"The user refused these changes{f': {refusal}' if refusal else '.'}")
    lines.append("Undo what is suspect.")
    if can_block:
        lines.append(_WAY_OUT)
    return f"{_OPENING}{command}{_SUSPECT}" + "\n".join(lines) + _CLOSING


def is_note(message: str, command: str | None = None) -> bool:
    """Whether `write_note` wrote this message, of that command if one is given."""
    return message.startswith(_NOTE_OPENING + (f"{command}{_NOTE_MIDDLE}" if command else ""))


def read_note(message: str) -> tuple[str, bool] | None:
    """The command, and whether it is known to fail now, if `write_note` wrote this."""
    if not is_note(message):
        return None
    command, _, rest = message.removeprefix(_NOTE_OPENING).partition(_NOTE_MIDDLE)
    return command, rest.startswith(("\nIt fails", "\nIt runs out", "\nThese fail"))


def gist_of_note(message: str) -> str | None:
    """The opening sentence of the first note in a message, as a note of its own."""
    command, found, _ = message.partition(_NOTE_OPENING)[2].partition(_NOTE_MIDDLE)
    return f"{_NOTE_OPENING}{command}{_NOTE_MIDDLE}]" if found else None


def read_feedback(message: str) -> tuple[str, str] | None:
    """The command and what is wrong, if `write_feedback` or `write_suspicion` wrote this."""
    if not (message.startswith(_OPENING) and message.endswith(_CLOSING)):
        return None
    body = message[len(_OPENING) : -len(_CLOSING)]
    middles = [middle for middle in (_MIDDLE, _SUSPECT) if middle in body]
    if not middles:
        return None
    command, _, wrong = body.partition(min(middles, key=body.index))
    return command, wrong


def is_from_the_check(message: str) -> bool:
    return is_note(message) or read_feedback(message) is not None


def _where_to_look(places: Sequence[str]) -> list[str]:
    return [f"The likeliest places, by a rough ranking: {', '.join(places)}."] if places else []


def _state_of(first_run: CheckResult) -> str:
    if first_run.passed:
        return "It passes now."
    results = first_run.results
    failures = [(error.path or "the tests", error.message) for error in results.load_errors]
    failures += [(test.id, test.message) for test in results.tests if test.outcome == "failed"]
    if first_run.run.timed_out or not (failures or first_run.outcome.is_only_flaky()):
        how = "runs out of time" if first_run.run.timed_out else "fails"
        return f"It {how} now:\n{both_ends(first_run.output, _NOTE_CHARACTERS)}"
    failures += [(t.id, "flaky: it passes at times") for t in results.tests if t.outcome == "flaky"]
    lines = [
        both_ends(f"- {name}: {message}" if message else f"- {name}", _FAILURE_CHARACTERS)
        for name, message in failures[:_FAILURES_NAMED]
    ]
    if more := len(failures[_FAILURES_NAMED:]):
        lines.append(f"and {more:,} more")
    return "\n".join(["These fail now:", *lines])
