"""Finds out which candidates make the check pass, each in the quickest way that fits it."""

from collections.abc import Iterator, Sequence

from elelem.proof.edits import FileEdit
from elelem.proof.reading import source_cheats
from elelem.proof.reading.syntax import parse
from elelem.proof.runners.python_traces import TrialOutcome
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis
from elelem.repair.python_trials import PythonTrials
from elelem.repair.workbench import Deadline, Workbench

_LEAST_SECONDS, _MOST_SECONDS, _SILENCE_OF_THE_LAST_RUN = 0.3, 10, 20
GENEROUS = 20  # times the limits by which a first try tells an endless loop


class Tester:
    def __init__(self, bench: Workbench, diagnosis: Diagnosis) -> None:
        self._bench, self._diagnosis = bench, diagnosis
        self.quick = PythonTrials(bench, diagnosis)
        self.count = 0

    async def in_memory(
        self, tries: Sequence[tuple[Candidate, float]], until: Deadline
    ) -> dict[Candidate, TrialOutcome]:
        """Of as many as time allows. Each comes with the factor by which its limit is stretched."""
        found = await self.quick.outcomes(tries, until.left) if tries else {}
        self.count += len(found)
        return {candidate: found[n] for n, (candidate, _) in enumerate(tries) if n in found}

    async def on_disk(self, candidate: Candidate, patience: float) -> TrialOutcome:
        self.count += 1
        if _breaks_the_syntax(candidate):
            return "failed"
        with self._bench.with_change(candidate):
            if self._diagnosis.traces.failing:
                return await self.quick.outcome_on_disk(patience)
            seconds = (3 * self._diagnosis.seconds + _LEAST_SECONDS) * patience**0.5
            passes = await self._bench.passes(seconds, in_python=self._is_python(candidate))
        return "stopped" if passes is None else "passed" if passes else "failed"

    async def those_that_pass(
        self, candidates: Sequence[Candidate], extras: Sequence[Candidate]
    ) -> list[Candidate]:
        """Of a few that took long to come by. `extras` are tried only where that is quick."""
        sound = [each for each in candidates if not _breaks_the_syntax(each)]
        tries = [(each, 2 * GENEROUS) for each in sound if self.quick.can_load(each)]
        tries += [(each, 1) for each in extras if self.quick.can_load(each)]
        outcomes = await self.in_memory(tries, self._bench.deadline.or_after(_MOST_SECONDS))
        for each in sound:
            is_in_doubt = outcomes.get(each) != "passed" and self.quick.may_miss(each.near)
            is_untried = outcomes.get(each) == "not loaded" or not (
                outcomes and self.quick.can_load(each)
            )
            if (is_untried or is_in_doubt) and self._bench.deadline.left:
                outcomes[each] = await self.on_disk(each, GENEROUS)
            if outcomes.get(each) == "passed":
                return [each]  # the smallest
        return [each for each in extras if outcomes.get(each) == "passed"]

    async def confirm(self, candidate: Candidate) -> bool:
        """By the whole check, and by reading, as the proof will."""
        if any(self._cheats(candidate)):
            return False
        seconds = 3 * self._diagnosis.seconds + _SILENCE_OF_THE_LAST_RUN
        with self._bench.with_change(candidate):
            return bool(await self._bench.passes(seconds, in_python=self._is_python(candidate)))

    def _is_python(self, candidate: Candidate) -> bool:
        return candidate.file.language == "python"

    def _cheats(self, candidate: Candidate) -> Iterator[object]:
        failed = list(self._diagnosis.checked.outcome.with_outcome("failed").values())
        paths = {test.file for test in failed}
        paths |= {failure.frames[0][0] for failure in self._diagnosis.failures if failure.frames}
        tests = {path: self._bench.read(path) or b"" for path in paths - {candidate.file.path}}
        edit = FileEdit(candidate.file.path, candidate.file.content, candidate.content)
        yield from source_cheats.find([edit], tests, failed)


def _breaks_the_syntax(candidate: Candidate) -> bool:
    before, after = candidate.file.root, parse(candidate.file.path, candidate.content)
    return bool(before and after and after.has_error and not before.has_error)
