"""Tries the changes that cost no tokens, the likeliest first."""

import heapq
import itertools
from collections.abc import Callable

from elelem.base.threads import finish_off_loop
from elelem.proof.locating.statements import Statement
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis
from elelem.repair.mutations import Mutator
from elelem.repair.tester import GENEROUS, Tester
from elelem.repair.workbench import Deadline

MAX_STATEMENTS = 600
_BATCH, _BATCH_SECONDS = 3000, 12.0
_SHARE_ON_DISK = 0.2  # of the time, where changes can also be tried in memory
_HALF_AS_LIKELY_AT = 6  # places down the ranking
_AFTER_A_TIMEOUT, _ONCE_MORE_ON_DISK = 0.03, 0.4
_LEAST_PRIORITY = 0.018  # there would never be time for a rare kind of change far down the ranking

_Entry = tuple[float, int, Candidate, float]  # minus its priority, a tiebreak, and its patience


class SmallChanges:
    """`partial` gathers changes that mend the failing tests of one function, but not the rest."""

    def __init__(self, diagnosis: Diagnosis, tester: Tester) -> None:
        self._tester, self._mutator = tester, Mutator(diagnosis.failures)
        self._waiting = _weighted(diagnosis.ranked[:MAX_STATEMENTS])
        self._floor = _LEAST_PRIORITY * self._waiting[0][1] if self._waiting else 0
        self._least = 0 if diagnosis.says_what_is_right else 1.2
        self._in_memory: list[_Entry] = []
        self._on_disk: list[_Entry] = []
        self._numbers = itertools.count()
        self.partial: list[Candidate] = []

    @property
    def left(self) -> int:
        return len(self._in_memory) + len(self._on_disk)

    async def search(self, until: Deadline, tell: Callable[[Statement], None]) -> list[Candidate]:
        """The next changes that pass the tests which concern them, or none."""
        await finish_off_loop(self._make_changes, until)
        while until.left and self.left:
            tell((self._in_memory or self._on_disk)[0][2].near)
            passed = await self._try_in_memory(until.or_after(_BATCH_SECONDS))
            share = _SHARE_ON_DISK if self._in_memory else 1
            passed = passed or await self._try_on_disk(until.or_after(_BATCH_SECONDS * share))
            if passed:
                return passed
        return []

    def _make_changes(self, until: Deadline) -> None:
        until = until.or_after(until.left / 4)
        while self._waiting and until.left:
            statement, weight = self._waiting.pop(0)
            may_miss = self._tester.quick.may_miss(statement)
            for candidate in self._mutator.changes_to(statement, self._floor / weight):
                if candidate.likelihood < self._least:
                    continue
                priority = weight * candidate.likelihood
                if not self._tester.quick.can_load(candidate):
                    self._add(self._on_disk, priority, candidate, 1)
                    continue
                self._add(self._in_memory, priority, candidate, 1)
                if may_miss and candidate.likelihood >= _ONCE_MORE_ON_DISK:
                    self._add(self._on_disk, priority * _ONCE_MORE_ON_DISK, candidate, 1)

    def _add(
        self, queue: list[_Entry], priority: float, candidate: Candidate, patience: float
    ) -> None:
        heapq.heappush(queue, (-priority, next(self._numbers), candidate, patience))

    async def _try_in_memory(self, until: Deadline) -> list[Candidate]:
        queue, batch = self._in_memory, list[_Entry]()
        while queue and len(batch) < _BATCH:
            batch.append(heapq.heappop(queue))
        if not batch:
            return []
        outcomes = await self._tester.in_memory([each[2:] for each in batch], until)
        passed = []
        for minus_priority, _, candidate, patience in batch:
            match outcomes.get(candidate):
                case None:  # time ran out, or else the runner no longer lets changes be tried
                    self._add(
                        queue if outcomes else self._on_disk, -minus_priority, candidate, patience
                    )
                case "not loaded":
                    self._add(self._on_disk, -minus_priority, candidate, patience)
                case "stopped" if patience == 1:
                    self._add(queue, -minus_priority * _AFTER_A_TIMEOUT, candidate, GENEROUS)
                case "passed" if self._tester.quick.leaves_out(candidate):
                    self.partial.append(candidate)
                case "passed":
                    passed.append(candidate)
        return passed

    async def _try_on_disk(self, until: Deadline) -> list[Candidate]:
        while self._on_disk and until.left:
            minus_priority, _, candidate, patience = heapq.heappop(self._on_disk)
            outcome = await self._tester.on_disk(candidate, patience)
            if outcome == "passed":
                return [candidate]
            if outcome == "stopped" and patience == 1:
                self._add(self._on_disk, -minus_priority * _AFTER_A_TIMEOUT, candidate, GENEROUS)
        return []


def _weighted(ranked: list[tuple[Statement, float]]) -> list[tuple[Statement, float]]:
    """By place in the ranking, which says more than the score. Equals share their middle place."""
    weighted: list[tuple[Statement, float]] = []
    for _, group in itertools.groupby(ranked, lambda each: round(each[1], 9)):
        equals = [statement for statement, _ in group]
        place = len(weighted) + (len(equals) - 1) / 2
        weighted += [(each, 1 / (1 + place / _HALF_AS_LIKELY_AT)) for each in equals]
    return weighted
