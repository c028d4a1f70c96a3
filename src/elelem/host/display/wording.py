"""The sentences for events that every Output words alike.

`elelem ask` loads this before its first request, so it imports nothing new.
"""

from elelem.events import Retrying
from elelem.host.events import (
    CheckJudged,
    Compacted,
    FirstCheckFinished,
    PlanStep,
    ReplyDiscarded,
    TurnResult,
)
from elelem.host.text import one_line, visible
from elelem.proof.verdict import Proof

_FINDINGS_SHOWN = 5


def sentence_for(event: Retrying | ReplyDiscarded | Compacted | FirstCheckFinished) -> str:
    """One line of plain text."""
    match event:
        case Retrying(failure):
            return f"Trying again in {failure.delay:.1f} s: {one_line(failure.error)}"
        case ReplyDiscarded(reason):
            return f"The reply broke off, and is being asked for again: {one_line(reason)}"
        case Compacted(before, after):
            return f"Compacted about {before:,} tokens to {after:,}."
        case FirstCheckFinished(_, result) if result.timed_out:
            return "The check's first run timed out (`check_timeout`), which counts as failing."
        case FirstCheckFinished(_, result):
            return f"The check {'passes' if result.ok else 'fails'} to begin with."


def progress_of(plan: tuple[PlanStep, ...]) -> str:
    return f"{sum(step.status == 'completed' for step in plan)} of {len(plan)} done"


def closing_remarks(result: TurnResult) -> list[str]:
    """The turn's proof, and why it ended early, for an Output with no words of its own."""
    remarks = ["\n".join(lines_of(result.proof))] if result.proof else []
    if result.status in ("stopped", "check_failed"):
        remarks.append(f"Stopped: {result.reason}.")
    elif result.status == "blocked":
        remarks.append(f"Blocked: {result.reason}")
    return remarks


def lines_of(proof: Proof) -> list[str]:
    """The report on a proof, safe for a terminal."""
    from elelem.proof.report import report_lines

    return [visible(line) for line in report_lines(proof)]


def suspicion_handed_back(event: CheckJudged) -> list[str]:
    """No lines for any other verdict: a failure shows as the check's output, or in the report."""
    if event.proof.verdict != "suspect" or not event.retries_left:
        return []
    findings = [one_line(f"{each.place}: {each.text}", 300) for each in event.proof.suspect]
    opening = f"The check passes, but is suspect; handing it back ({event.retries_left} left)."
    more = len(findings[_FINDINGS_SHOWN:])
    return [opening, *findings[:_FINDINGS_SHOWN], *([f"and {more:,} more"] if more else [])]
