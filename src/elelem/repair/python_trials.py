"""Has the Python probe try changes in forks of the test runner, about a hundred a second."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec

from elelem.proof.locating.statements import Statement
from elelem.proof.reading.syntax import text_of
from elelem.proof.runners.probe import Watch
from elelem.proof.runners.python_traces import FailingTrace, PassingTrace, TrialOutcome
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis
from elelem.repair.workbench import Workbench

_MOST_WORKERS, _MOST_FAILING, _MOST_PASSING = 4, 60, 150
# Seconds of processor time. Most changes end at their first test, so its limit sets the pace.
_LEAST_FOR_THE_FIRST, _LEAST_FOR_A_PASSING, _LEAST_FOR_A_FAILING = 0.05, 0.3, 3.0
_START_UP_SECONDS = 15


class PythonTrials:
    def __init__(self, bench: Workbench, diagnosis: Diagnosis) -> None:
        self._bench, self._diagnosis = bench, diagnosis
        self._failing, self._traces = diagnosis.failing[:_MOST_FAILING], diagnosis.traces
        self._passing = sorted(
            (test for test in self._traces.passing if test.passes_again), key=lambda t: t.seconds
        )

    def can_load(self, candidate: Candidate) -> bool:
        """Whether the change can be made in a running Python."""
        if not (self._traces.failing and (part := _part_around(candidate.near))):
            return False
        start, end = _span(part)
        is_inside = start <= candidate.start and start < candidate.end <= end
        return is_inside and _stands_alone(part)

    def may_miss(self, statement: Statement) -> bool:
        """Whether it may take effect as the project loads, or in another process."""
        path, traces, part = statement.file.path, self._traces, _part_around(statement)
        is_loaded = any(statement.line in each.lines.get(path, ()) for each in traces.loading)
        return is_loaded or not (part and any(_runs(test, part) for test in traces.failing))

    def leaves_out(self, candidate: Candidate) -> bool:
        """Whether some failing test has nothing to do with the changed function."""
        part = _part_around(candidate.near)
        return bool(part) and not set(self._failing) <= set(self._tests_for(part))

    async def outcomes(
        self, tries: Sequence[tuple[Candidate, float]], seconds: float
    ) -> dict[int, TrialOutcome]:
        """By place in `tries`, for as many as time allows."""
        numbers: dict[Statement, int] = {}
        changes = []
        for candidate, patience in tries:
            part = _part_around(candidate.near)
            assert part
            number, start = numbers.setdefault(part, len(numbers)), _span(part)[0]
            span = candidate.start - start, candidate.end - start
            changes.append((number, *span, candidate.new, patience))
        return await self._run(list(map(self._described, numbers)), changes, seconds)

    async def outcome_on_disk(self, patience: float) -> TrialOutcome:
        """Of the copy as it is now, by the files of the failing tests, which are quick to load."""
        files = {id.partition("::")[0] for id in self._failing}
        tests = [id for id in self._tests_for(None) if id.partition("::")[0] in files]
        part = {"text": "", "tests": tests}
        return (await self._run([part], [(0, 0, 0, "", patience)], 0)).get(0, "failed")

    async def _run(
        self, parts: list[dict[str, Any]], changes: list[Any], seconds: float
    ) -> dict[int, TrialOutcome]:
        limits = dict.fromkeys(self._failing, _LEAST_FOR_A_FAILING)
        limits |= {t.test: max(3 * t.seconds, _LEAST_FOR_A_PASSING) for t in self._passing}
        quickest = min(self._traces.failing, key=lambda trace: trace.seconds)
        usual = 0 if quickest.never_ends else 2 * quickest.seconds
        order = {
            "parts": parts,
            "changes": changes,  # a part's number, a span of it, new text, and the limit's factor
            "failing": self._failing,
            "limits": limits,
            "waits": {t.test: t.waited for t in self._passing}
            | {t.test: t.waited for t in self._traces.failing},
            "first_limit": usual + _LEAST_FOR_THE_FIRST,
            "modules": sorted({name for test in self._traces.failing for name in test.modules}),
            "workers": min(len(changes), _MOST_WORKERS, _cores()),
            "seconds": seconds,
        }
        watch = Watch(thorough=True, takeover=msgspec.json.encode(order))
        longest = seconds + 2 * self._diagnosis.seconds + _START_UP_SECONDS
        return (await self._bench.run(watch, longest)).traces.trials

    def _described(self, part: Statement) -> dict[str, Any]:
        start, end = _span(part)
        owners, node = list[str](), part.node.parent
        while node:
            if node.type == "class_definition":
                owners.insert(0, text_of(node.child_by_field_name("name")))
            node = node.parent
        return {
            "path": part.file.path,
            "line": part.line,
            "text": part.file.content[start:end].decode(errors="replace"),
            "owners": owners,
            "tests": self._tests_for(part),
            "runs_in_tests": any(_runs(test, part) for test in self._traces.failing),
        }

    def _tests_for(self, part: Statement | None) -> list[str]:
        """One failing test, then the passing ones, which are quick to refute, then the rest."""
        failing, passing = self._failing, self._passing
        if part and (ran := [test.test for test in self._traces.failing if _runs(test, part)]):
            if len(ran) < len(self._traces.failing):
                failing = [id for id in failing if id in ran]
            passing = [test for test in passing if _runs(test, part)]
        return [*failing[:1], *(test.test for test in passing[:_MOST_PASSING]), *failing[1:]]


def _part_around(statement: Statement) -> Statement | None:
    """The outermost function, or a plain assignment outside any."""
    if statement.file.language != "python":
        return None
    if statement.functions:
        outermost = statement.functions[-1]
        is_decorated = outermost.parent and outermost.parent.type == "decorated_definition"
        return statement.file.around(outermost.parent if is_decorated else outermost)
    first = next(iter(statement.node.children), statement.node)
    target = first.child_by_field_name("left") if first.type == "assignment" else None
    return statement if target and target.type == "identifier" else None


def _span(part: Statement) -> tuple[int, int]:
    """Whole lines, with the break after the last."""
    content = part.file.content
    end = content.find(b"\n", part.node.end_byte)
    return content.rfind(b"\n", 0, part.node.start_byte) + 1, len(content) if end < 0 else end + 1


def _stands_alone(part: Statement) -> bool:
    """Whether its lines can be sent as text, and compiled without those around them."""
    content, (start, end) = part.file.content, _span(part)
    is_text = content[start:end].decode(errors="ignore").encode() == content[start:end]
    return is_text and not content[start : part.node.start_byte].strip()


def _runs(test: FailingTrace | PassingTrace, part: Statement) -> bool:
    last = part.node.end_point[0] + 1
    return any(part.line <= line <= last for line in test.lines.get(part.file.path, ()))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
