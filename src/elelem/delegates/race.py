"""Several agents on one task, each in its own copy of the project."""

import asyncio
import contextlib
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path

import msgspec

from elelem.base.threads import finish_off_loop, to_the_end
from elelem.delegates.agent import Agent
from elelem.delegates.attempt import Attempt
from elelem.delegates.result import Result
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict, Snapshots
from elelem.workspace.worktrees import Worktree

RACES_KEPT = 20


class Race(msgspec.Struct, frozen=True):
    results: tuple[Result, ...]  # in the order in which the agents were named
    diffs: tuple[str | None, ...]  # for each, the file that holds its change, if it made one
    winner: int | None = None  # the first to pass
    error: str = ""  # why the winner's change could not be applied

    @property
    def applied(self) -> bool:
        return self.winner is not None and not self.error


async def run_race(
    root: Path,
    private: Path,
    agents: Sequence[Agent],
    prepare: Callable[[Agent, Path, Snapshots], AbstractContextManager[Attempt]],
    perform: Callable[[Attempt], Awaitable[Result]],
    changing: Callable[[], AbstractAsyncContextManager[object]],
    wait_for_all: bool,
) -> Race:
    with contextlib.ExitStack() as stack:

        def copy() -> Worktree:
            return stack.enter_context(Worktree.create(root, private / "worktrees"))

        trees = [await finish_off_loop(copy) for _ in agents]
        attempts = [
            stack.enter_context(prepare(agent, tree.path, tree.snapshots))
            for agent, tree in zip(agents, trees, strict=True)
        ]
        tasks = [asyncio.ensure_future(perform(attempt)) for attempt in attempts]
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

        results = tuple(
            attempt.result("stopped") if task.cancelled() else task.result()
            for attempt, task in zip(attempts, tasks, strict=True)
        )
        diffs = await finish_off_loop(_save_diffs, private / "races", agents, trees, attempts)
        if not passed:
            return Race(results, diffs)
        try:
            async with changing():
                await finish_off_loop(trees[passed[0]].apply, attempts[passed[0]].after)
        except Conflict as conflict:
            paths = ", ".join(conflict.paths)
            return Race(results, diffs, passed[0], f"it conflicts with later changes to {paths}")
        except WorkspaceError as error:
            return Race(results, diffs, passed[0], str(error))
        return Race(results, diffs, passed[0])


def _save_diffs(
    races: Path, agents: Sequence[Agent], trees: Sequence[Worktree], attempts: Sequence[Attempt]
) -> tuple[str | None, ...]:
    races.mkdir(exist_ok=True)
    for old in sorted(races.iterdir())[: 1 - RACES_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    folder = Path(
        tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-", time.gmtime()), dir=races)
    )
    saved: list[str | None] = []
    for number, (agent, tree, attempt) in enumerate(zip(agents, trees, attempts, strict=True), 1):
        path = folder / f"{number}-{agent.name}.diff"
        if diff := tree.diff(attempt.after):
            path.write_bytes(diff.encode(errors="surrogateescape"))
        saved.append(str(path) if diff else None)
    return tuple(saved)
