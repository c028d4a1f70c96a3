"""One task and its check, carried out in the project, in a private copy, or as a race."""

import contextlib
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from elelem.base.threads import finish_off_loop, stoppable_off_loop
from elelem.delegates.agent import Agent
from elelem.delegates.attempt import Attempt, ShellIn
from elelem.delegates.checker import CheckBaseline, Checker
from elelem.delegates.merger import Merger
from elelem.delegates.project_lock import Start
from elelem.delegates.race import Conclude, Race, Racer, run_race
from elelem.delegates.result import Result
from elelem.delegates.series import Series
from elelem.delegates.shared_project import SharedProject
from elelem.delegates.status import Tracker
from elelem.proof.results import RunOutcome
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.snapshots import Snapshots


class _FirstRun(Struct, frozen=True):
    """What running the check before any agent has shown."""

    began: float
    outcome: RunOutcome | None = None
    briefing: str = ""


class Assignment(Struct, frozen=True, kw_only=True):
    prompt: str  # the task, with its lessons
    check: str | None
    timeout: float
    checker: Checker
    project: SharedProject
    series: Series
    env: Mapping[str, str]
    agents_shell_in: ShellIn
    sandbox: bool
    track: Callable[[str], Tracker]  # given an agent's name
    around: Callable[[str, Callable[[], Awaitable[Result]]], Awaitable[Result]]
    record: Callable[[Result], None]

    async def run(self, agent: Agent, *, in_copy: bool) -> Result:
        """In the project, unless a copy is asked for or another attempt is at work there."""
        async with contextlib.AsyncExitStack() as stack:
            async with self.project.turn() as announced:
                if not (announced or in_copy):
                    return await self.run_in_place(agent, announce=self.project.queues)
                start = announced or await self.project.settled_start()
            [racer], merger = await self._in_copies(stack, [agent], start, bool(announced))
            return await racer.perform(partial(self._bring_back, merger, racer))

    async def race(self, agents: Sequence[Agent], *, wait_for_all: bool) -> Race:
        async with contextlib.AsyncExitStack() as stack:
            async with self.project.turn() as announced:
                start = announced or await self.project.settled_start()
            racers, merger = await self._in_copies(stack, agents, start, bool(announced))
            return await run_race(racers, merger, self.project, wait_for_all)

    async def run_in_place(self, agent: Agent, *, announce: bool) -> Result:
        root, snapshots, lock = self.project.root, self.project.snapshots, self.project.lock
        is_watched = not agent.external or (agent.confined and self.sandbox)
        async with self.project.changing(() if is_watched else None):
            with self.track(agent.name) as tracker:
                first = await self._run_first(root, [tracker])
                before = await stoppable_off_loop(snapshots.take)
                attempt = Attempt(
                    agent,
                    root,
                    snapshots,
                    before,
                    tracker,
                    self.env,
                    self.agents_shell_in,
                    in_copy=False,
                )
                with lock.announcing(snapshots, before) if announce else contextlib.nullcontext():
                    if not (fresh := self._baseline(first, before)):
                        return await self._perform(attempt, first, None)
                    baseline = await finish_off_loop(self.series.open, fresh, self.project)
                    result = await self._perform(attempt, first, baseline)
                    self.series.conclude(baseline, result, attempt.after)
                    return result

    async def run_elsewhere(self, agent: Agent, folder: Path) -> Result:
        with (
            tempfile.TemporaryDirectory(dir=self.project.private) as store,
            self.track(agent.name) as tracker,
        ):
            snapshots = Snapshots(folder, Path(store), exclude=[folder / RECORDS_FOLDER])
            first = await self._run_first(folder, [tracker])
            before = await stoppable_off_loop(snapshots.take)
            attempt = Attempt(
                agent,
                folder,
                snapshots,
                before,
                tracker,
                self.env,
                self.agents_shell_in,
                in_copy=True,
            )
            return await self._perform(attempt, first, self._baseline(first, before))

    async def _in_copies(
        self,
        stack: contextlib.AsyncExitStack,
        agents: Sequence[Agent],
        start: Start,
        displaced: bool,
    ) -> tuple[list[Racer], Merger]:
        """The check's first run has a copy to itself, so that its litter is nobody's change."""
        trackers = [stack.enter_context(self.track(agent.name)) for agent in agents]
        trees = [await stack.enter_async_context(self.project.copy(start)) for _ in agents]
        first = _FirstRun(time.time())
        if self.check:
            async with self.project.copy(start) as spare:
                first = await self._run_first(spare.path, trackers)
        racers = []
        for agent, tracker, tree in zip(agents, trackers, trees, strict=True):
            place = tree.path, tree.snapshots, tree.base
            attempt = Attempt(
                agent, *place, tracker, self.env, self.agents_shell_in, in_copy=True, tree=tree
            )
            perform = partial(self._perform, attempt, first, self._baseline(first, tree.base))
            racers.append(Racer(attempt, tree, perform))
        merger = Merger(
            self.project,
            self.checker,
            self.series,
            self._baseline(first, start[1]),
            began=first.began,
            displaced=displaced,
        )
        return racers, merger

    async def _run_first(self, folder: Path, trackers: Sequence[Tracker]) -> _FirstRun:
        if not self.check:
            return _FirstRun(time.time())
        for tracker in trackers:
            tracker.note("check", self.check, f"Checking {self.check} before any change")
        outcome, briefing = await self.checker.run_first(self.check, folder)
        return _FirstRun(time.time(), outcome, briefing)

    def _baseline(self, first: _FirstRun, snapshot: str) -> CheckBaseline | None:
        return (
            CheckBaseline(self.check, snapshot, first.began, first.outcome) if self.check else None
        )

    async def _perform(
        self,
        attempt: Attempt,
        first: _FirstRun,
        baseline: CheckBaseline | None,
        conclude: Conclude | None = None,
    ) -> Result:
        async def perform() -> Result:
            result = await attempt.run(
                self.prompt, first.briefing, self.timeout, self.checker, baseline
            )
            if conclude:
                result = await conclude(result)
            attempt.finish(result)
            self.record(result)
            return result

        return await self.around(attempt.agent_name, perform)

    async def _bring_back(self, merger: Merger, racer: Racer, result: Result) -> Result:
        attempt, project = racer.attempt, self.project
        diff = await project.save_diff(racer.tree, attempt.after, attempt.agent_name)
        result = replace(result, diff=diff)
        if not result.ok:
            return result
        if project.queues and project.lock.is_in_use:
            project.notice(f"Waiting for the other attempt to end. The change is in {diff}")
        return await merger.merge(attempt, racer.tree, result)
