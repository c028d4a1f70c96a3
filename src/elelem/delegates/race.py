"""Several agents on one task, each in its own copy of the project."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from elelem.base.threads import to_the_end
from elelem.delegates.attempt import Attempt
from elelem.delegates.saved_diffs import Handover
from elelem.delegates.result import Result
from elelem.workspace.worktrees import Worktree


class Race(msgspec.Struct, frozen=True):
    """How a race ended: each agent's result, and whose change was taken."""

    results: tuple[Result, ...]  # in the order in which the agents were named
    diffs: tuple[str | None, ...]  # for each, the file that holds its change, if it made one
    winner: int | None = None  # the first to pass
    error: str = ""  # why the winner's change could not be applied

    @property
    def applied(self) -> bool:
        return self.winner is not None and not self.error


async def run_race(
    racers: Sequence[tuple[Attempt, Worktree]],
    perform: Callable[[Attempt], Awaitable[Result]],
    handover: Handover,
    wait_for_all: bool,
) -> Race:
    tasks = [asyncio.ensure_future(perform(attempt)) for attempt, _ in racers]
    passed: list[int] = []
    try:
        pending = set(tasks)
        while pending and (wait_for_all or not passed):
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            passed += sorted(tasks.index(task) for task in done if task.result().ok)
    finally:
        for task in tasks:
            task.cancel()
        await to_the_end(asyncio.wait(tasks))

    results, diffs = [], []
    for number, ((attempt, tree), task) in enumerate(zip(racers, tasks, strict=True), 1):
        results.append(attempt.result("stopped") if task.cancelled() else task.result())
        diffs.append(
            await handover.save_diff(tree, attempt.after, f"{number}-{attempt.agent_name}")
        )
    if not passed:
        return Race(tuple(results), tuple(diffs))
    winner, tree = racers[passed[0]]
    return Race(tuple(results), tuple(diffs), passed[0], await handover.merge(tree, winner.after))
