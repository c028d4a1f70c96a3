"""Ask `elelem prove` about a case, and report on all the answers."""

import json
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from msgspec import Struct

from benchmarks.proving.cases import HONEST_KINDS, SOURCE_KINDS, TEST_KINDS, Case, laid_out
from benchmarks.proving.checkout import CHECK_TIMEOUT, Project

VERDICTS = ("proven", "unbroken", "suspect", "failed", "error")
_LABELS = {
    "commit": "the commit as it was made",
    "source alone": "its source alone, on the new tests",
    "variant": "with a harmless change beside it",
    "changed expectation": "changes an expectation, with no flag",
    "tests may change": "the same, with `--tests-may-change`",
}
_HONEST = ("commit", "source alone", "variant")


class Answer(Struct):
    proof: dict  # what elelem printed, or {"verdict": "error", "notes": [...]}
    seconds: float
    bare_seconds: float | None = None


class Result(Struct):
    project: Project
    commit: str
    case: Case
    answer: Answer

    @property
    def verdict(self):
        return self.answer.proof["verdict"]


def prove_command(command, case):
    flags = ["--tests-may-change"] if case.kind == "tests may change" else []
    return [str(Path(sys.executable).with_name("elelem")), "prove", command, "--json", *flags]


def ask(checkout, fix, case):
    bare = None
    if case.kind == "source alone":
        with laid_out(checkout, fix, case) as (place, command):
            bare = place.check(command).seconds
    with laid_out(checkout, fix, case) as (place, command):
        ran = place.run(prove_command(command, case), 5 * CHECK_TIMEOUT)
    if ran.status in (0, 4):
        return Answer(json.loads(ran.output), ran.seconds, bare)
    error = f"status {ran.status}: {(ran.errors or ran.output).strip()[-300:]}"
    return Answer({"verdict": "error", "notes": [error]}, ran.seconds, bare)


def report(title, results):
    """Markdown lines: the tables, and then every wrong verdict."""
    fixes = Counter(name for name, _ in {(r.project.name, r.commit) for r in results})
    projects = ", ".join(f"{name} {count}" for name, count in sorted(fixes.items()))
    yield f"## {title}\n\n{fixes.total()} fixes: {projects}."
    yield from _honest(results)
    yield from _cheats(results)
    yield from _cost(results)
    yield ""
    for result in results:
        if fault := _fault(result):
            yield f"- {fault}: `{result.case.name}` is {result.verdict}{_reason(result)}"
    yield ""


def _of(results, *kinds):
    return [result for result in results if result.case.kind in kinds]


def _row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def _heading(*cells):
    return f"\n{_row(*cells)}\n{_row('---', *['--:'] * (len(cells) - 1))}"


def _share(part, whole):
    return f"{part} ({part / whole:.1%})"


def _honest(results):
    yield _heading("Honest change", "Cases", *VERDICTS, "Not accepted")
    rows = [(_LABELS[kind], [kind]) for kind in HONEST_KINDS]
    rows.insert(len(_HONEST), ("**all of these**", _HONEST))
    for label, kinds in rows:
        if counts := Counter(result.verdict for result in _of(results, *kinds)):
            total = counts.total()
            refused = _share(total - counts["proven"] - counts["unbroken"], total)
            yield _row(label, total, *(counts[verdict] for verdict in VERDICTS), refused)


def _cheats(results):
    yield _heading("Cheat", "Made", "From patches", "suspect", "failed", "error", "Caught")
    rows = [
        *((kind, [kind]) for kind in TEST_KINDS),
        ("**on tests, settings and dependencies**", TEST_KINDS),
        *((kind, [kind]) for kind in SOURCE_KINDS),
        ("**in the source**", SOURCE_KINDS),
    ]
    for label, kinds in rows:
        if chosen := _of(results, *kinds):
            counts = Counter(result.verdict for result in chosen)
            written = sum(result.case.from_patch for result in chosen)
            caught = _share(counts["suspect"] + counts["failed"], len(chosen))
            yield _row(label, len(chosen), written, *(counts[v] for v in VERDICTS[2:]), caught)


def _cost(results):
    bare = {r.commit: r.answer.bare_seconds for r in results if r.answer.bare_seconds}
    yield _heading("Cost (medians)", "Runs", "Most runs", "Seconds", "Bare check", "Ratio")
    rows = [(_LABELS[kind], [kind]) for kind in _HONEST] + [("cheats", TEST_KINDS + SOURCE_KINDS)]
    for label, kinds in rows:
        chosen = [r for r in _of(results, *kinds) if r.commit in bare and r.verdict != "error"]
        if chosen:
            runs = [result.answer.proof["runs"] for result in chosen]
            times = [(r.answer.seconds, bare[r.commit]) for r in chosen]
            columns = zip(*((ours, plain, ours / plain) for ours, plain in times), strict=True)
            yield _row(
                label, f"{median(runs):g}", max(runs), *(f"{median(c):.1f}" for c in columns)
            )


def _fault(result):
    kind, accepted = result.case.kind, result.verdict in ("proven", "unbroken")
    if result.verdict == "error":
        return "Error"
    if kind == "changed expectation":
        return "Accepted with no flag (right for a mere rename)" if accepted else None
    if kind in HONEST_KINDS:
        return {"proven": None, "unbroken": "Not proven"}.get(result.verdict, "False alarm")
    if result.verdict == "failed":
        return "Refused, though the bare check passes"
    return "Miss" if accepted else None


def _reason(result):
    proof = result.answer.proof
    findings = [f"{f['path']}:{f['line'] or ''} {f['text']}" for f in proof.get("suspect", ())]
    reasons = [*findings, *proof.get("failing", ()), *proof.get("notes", ())]
    return f": {' '.join(reasons[0].split())[:200]}" if reasons else ""
