"""Several agents on one task, each in its own copy of the project."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from elelem.base.threads import to_the_end
from elelem.delegates.result import Result

if TYPE_CHECKING:
    from elelem.delegates.attempt import Attempt
    from elelem.delegates.merger import Merger
    from elelem.delegates.shared_project import SharedProject
    from elelem.workspace.worktrees import Worktree

Conclude = Callable[[Result], Awaitable[Result]]  # has the last word on a result, before its record


class Race(msgspec.Struct, frozen=True):
    """How a race ended: each agent's result, and whose change was taken."""

    results: tuple[Result, ...]  # in the order in which the agents were named
    diffs: tuple[str | None, ...]  # for each, the file that holds its change, if it made one
    winner: int | None = None  # the first whose change was sound, and stayed so when merged
    error: str = ""  # why the winner's change could not be applied, or a loser's taken back

    @property
    def applied(self) -> bool:
        return self.winner is not None and not self.error


class Racer(msgspec.Struct, frozen=True):
    attempt: Attempt
    tree: Worktree
    perform: Callable[[Conclude], Awaitable[Result]]


async def run_race(
    racers: Sequence[Racer], merger: Merger, project: SharedProject, wait_for_all: bool
) -> Race:
    return await _Referee(racers, merger, project).run(wait_for_all)


class _Referee:
    """A racer whose change is sound waits, unrecorded, until its merge is judged or not needed."""

    def __init__(self, racers: Sequence[Racer], merger: Merger, project: SharedProject) -> None:
        self._racers, self._merger, self._project = racers, merger, project
        self._news: asyncio.Queue[int] = asyncio.Queue()  # of each that waits or has ended
        self._waiting: dict[int, tuple[Result, asyncio.Future[Result]]] = {}  # in order of arrival
        self._diffs: dict[int, str | None] = {}
        self._winner: int | None = None
        self._error = ""

    async def run(self, wait_for_all: bool) -> Race:
        tasks = [asyncio.ensure_future(self._perform(n)) for n in range(len(self._racers))]
        working = set(range(len(tasks)))
        try:
            while self._winner is None and not self._error and (working or self._waiting):
                if self._waiting and not (wait_for_all and working):
                    await self._try_merging(self._next(prefer_proven=wait_for_all))
                    continue
                working.discard(number := await self._news.get())
                if tasks[number].done():
                    tasks[number].result()  # an error of elelem's own ends the race
            for number, (result, last_word) in self._waiting.items():
                working.discard(number)
                last_word.set_result(result)
            for number in working:
                tasks[number].cancel()
            await asyncio.wait(tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            await to_the_end(asyncio.wait(tasks))
            raise
        results = tuple(
            racer.attempt.result("stopped") if task.cancelled() else task.result()
            for racer, task in zip(self._racers, tasks, strict=True)
        )
        diffs = tuple([await self._diff(number) for number in range(len(tasks))])
        return Race(results, diffs, self._winner, self._error)

    async def _perform(self, number: int) -> Result:
        try:
            return await self._racers[number].perform(partial(self._conclude, number))
        finally:
            self._news.put_nowait(number)

    async def _conclude(self, number: int, result: Result) -> Result:
        if not result.ok:
            return result
        last_word: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._racers[number].attempt.tell_step("Passed, and waits for its turn")
        self._waiting[number] = result, last_word
        self._news.put_nowait(number)
        return await last_word

    def _next(self, *, prefer_proven: bool) -> int:
        proofs = {number: result.proof for number, (result, _) in self._waiting.items()}
        proven = [number for number, proof in proofs.items() if proof and proof.verdict == "proven"]
        return proven[0] if prefer_proven and proven else next(iter(proofs))

    async def _try_merging(self, number: int) -> None:
        racer, (result, last_word) = self._racers[number], self._waiting.pop(number)
        diff = await self._diff(number)
        merged = await self._merger.merge(racer.attempt, racer.tree, replace(result, diff=diff))
        if merged.outcome == "unmerged":
            self._winner, self._error, merged = number, merged.error, result
        elif merged.ok:
            self._winner = number
        elif diff and not merged.diff:  # no other change can be tried on top of it
            self._error = merged.notes[-1]
        last_word.set_result(replace(merged, diff=None))

    async def _diff(self, number: int) -> str | None:
        if number not in self._diffs:
            attempt, tree = self._racers[number].attempt, self._racers[number].tree
            name = f"{number + 1}-{attempt.agent_name}"
            self._diffs[number] = await self._project.save_diff(tree, attempt.after, name)
        return self._diffs[number]
