"""The agents of one project: choosing among them, and sending them to work."""

import asyncio
import contextlib
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from elelem.base.folders import state_folder
from elelem.base.programs import path_outside
from elelem.base.secrets import DATABASE_URL
from elelem.base.threads import finish_off_loop
from elelem.delegates import lessons, places, stats
from elelem.delegates.adapters.aider import Aider
from elelem.delegates.adapters.claude_code import ClaudeCode
from elelem.delegates.adapters.codex import Codex
from elelem.delegates.adapters.cursor import Cursor
from elelem.delegates.adapters.opencode import OpenCode
from elelem.delegates.agent import Agent, DelegateError
from elelem.delegates.attempt import Attempt
from elelem.delegates.saved_diffs import Handover
from elelem.delegates.memory import Memory
from elelem.delegates.project_lock import ProjectLock, Start
from elelem.delegates.race import Race, run_race
from elelem.delegates.result import Result
from elelem.delegates.scrub import Scrubber
from elelem.delegates.status import Board, Status, Tracker
from elelem.proof import CHECK_TIMEOUT
from elelem.proof.check import CheckResult, run_check
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.worktrees import Worktree, copies_folder, sweep

TIMEOUT = 1800.0
TASK_LIMIT = 1 << 20
RACER_LIMIT = 16
MODES = ("auto", "native", "cli")
_WORKING_IN = "ELELEM_AGENT_FOLDER"


class _Order(Struct, frozen=True):
    task: str
    prompt: str  # the task, with its lessons
    check: str | None
    timeout: float


class Delegates:
    """The coding agents of one project, and the way to send them to work.

    Calling `run`, `arun` or `arace` is the approval: nothing here asks anybody.

    `trusted` says whether the project's own agent settings may be obeyed, and whether records
    that came with it may steer.
    """

    def __init__(
        self,
        root: Path | str = ".",
        *,
        trusted: bool = False,
        env: Mapping[str, str] | None = None,
        on_status: Callable[[Status], None] = lambda status: None,
        on_notice: Callable[[str], None] = lambda text: print(text, file=sys.stderr),
    ) -> None:
        self.root = Path(root).resolve()
        self._env = os.environ if env is None else env
        self.on_status, self.on_notice = on_status, on_notice
        # In order of preference, until their records tell them apart.
        built_in = (ClaudeCode(), Cursor(), Aider(), Codex(), OpenCode())
        self.agents: dict[str, Agent] = {agent.name: agent for agent in built_in}
        self._trusted = trusted
        self._private = places.state_dir(self.root, self.env)
        self._scrubber = Scrubber(self.env)
        self._board = Board(self._private / "status")
        self._lock = ProjectLock(self.root, self._private)
        self._handover = Handover(self._private / "races", self._changing_in_turn)
        state_dir = state_folder(self._env)
        self.memory = Memory(self.root, state_dir, self._private, self._scrubber, self._notice)

    def add(self, agent: Agent) -> None:
        """Add an agent, or replace the one of the same name."""
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,63}", agent.name) or agent.name == "auto":
            raise ValueError(f"{agent.name!r} cannot name an agent. Use one like 'my-agent'.")
        self.agents[agent.name] = agent

    def trusts(self, files: Sequence[str] = ()) -> bool:
        """Whether the project is trusted, and these settings files in it."""
        return self._trusted

    @property
    def env(self) -> Mapping[str, str]:
        """The agents' environment."""
        env = {**self._env, "PATH": path_outside(self.root, env=self._env)}
        env.pop(DATABASE_URL, None)
        return env

    @property
    def mode(self) -> str:
        mode = self.env.get("CODE_MODE", "").strip().lower() or "auto"
        if mode not in MODES:
            raise DelegateError(f"CODE_MODE is {mode!r}. Set it to auto, native or cli.")
        return mode

    def available(self) -> list[Agent]:
        env = self.env
        found = [agent for agent in self.agents.values() if agent.available(env)]
        return sorted(found, key=lambda agent: not agent.external)

    def statuses(self) -> list[Status]:
        """The attempts that any process is running here, or else the last one."""
        return self._board.read()

    def distrust(self, agent: Agent) -> str | None:
        """Why the agent may not start here yet, if so."""
        found = [
            os.path.relpath(folder / name, self.root)
            for folder in places.project_folders(self.root, self.env)
            for name in agent.config_files
            if os.path.lexists(folder / name) and not (folder / name / "pyvenv.cfg").exists()
        ]
        if not found or self.trusts(found):
            return None
        return (
            f"{agent.name} would obey this project's {', '.join(found)}, which can run code. "
            "Read that, then run `elelem trust`."
        )

    def choose(self, name: str | None = None, *, quietly: bool = False) -> Agent:
        """The agent of that name, or else the best that CODE_MODE allows."""
        name = (name or "").strip().lower().replace("_", "-")
        if name in ("", "auto"):
            return self._best(quietly)
        agent = self.agents.get(name)
        if agent is None or not agent.available(self.env):
            others = ", ".join(other.name for other in self.available()) or "none"
            problem = "is not installed or not on PATH" if agent else "is unknown"
            raise DelegateError(f"The agent {name!r} {problem}. Available agents: {others}.")
        if reason := self.distrust(agent):
            raise DelegateError(reason)
        return agent

    def run(
        self,
        task: str,
        *,
        agent: str | None = None,
        check: str | None = None,
        timeout: float = TIMEOUT,
    ) -> Result:
        """Give a task to the named agent or the best one, for one attempt."""
        return asyncio.run(self.arun(task, agent=agent, check=check, timeout=timeout))

    async def arun(
        self,
        task: str,
        *,
        agent: str | None = None,
        check: str | None = None,
        timeout: float = TIMEOUT,
        folder: Path | None = None,
        in_copy: bool = False,
    ) -> Result:
        """The async form of `run`.

        The attempt works in the project, or in a private copy if another already works there.
        `in_copy` asks for a copy, whose change is merged if it succeeds. With a `folder`, it works
        right there, whoever else does.
        """
        _validate(task, timeout)
        chosen = self.choose(agent)
        order = _Order(task, self._begin(task), check, timeout)
        if folder and folder.resolve() != self.root:
            return await self._run_elsewhere(order, chosen, folder.resolve())
        if folder:
            return await self._run_in_place(order, chosen, announce=False)
        async with contextlib.AsyncExitStack() as copies:
            async with self._turn() as start:
                if not (start or in_copy):
                    return await self._run_in_place(order, chosen, announce=self._queues)
                tree = await copies.enter_async_context(self._copy(start))
            return await self._run_in_copy(order, chosen, tree)

    async def arace(
        self,
        task: str,
        agents: Sequence[str],
        *,
        check: str,
        timeout: float = TIMEOUT,
        wait_for_all: bool = False,
    ) -> Race:
        """Run the agents side by side, and apply the first change that passes the check."""
        _validate(task, timeout)
        if not check.strip() or not 1 <= len(agents) <= RACER_LIMIT:
            raise DelegateError(f"A race needs a check, and from 1 to {RACER_LIMIT} agents.")
        chosen = [self.choose(name) for name in agents]
        perform = partial(self._perform, _Order(task, self._begin(task), check, timeout))
        async with contextlib.AsyncExitStack() as stack:
            async with self._turn() as start:
                trees = [await stack.enter_async_context(self._copy(start)) for _ in chosen]
            racers = []
            for agent, tree in zip(chosen, trees, strict=True):
                attempt = self._prepare_in_copy(task, agent, tree)
                racers.append((stack.enter_context(attempt), tree))
            return await run_race(racers, perform, self._handover, wait_for_all)

    @property
    def takes_turns(self) -> bool:
        """Whether attempts keep out of the way of others. Those within a larger turn do not."""
        return True

    # A host replaces these five with its own undo, sandbox, rules, tracing and accounts.

    @contextlib.asynccontextmanager
    async def changing(self) -> AsyncIterator[Snapshots]:
        """Wraps every change to the project itself."""
        exclude = [self.root / RECORDS_FOLDER, state_folder(self._env)]
        snapshots = Snapshots(self.root, self._private / "snapshots", exclude=exclude)
        yield snapshots
        await finish_off_loop(lambda: snapshots.prune((), grace=86_400))

    async def run_check(self, command: str, folder: Path) -> CheckResult:
        from elelem.workspace.paths import Workspace
        from elelem.workspace.shell import Shell

        with Shell(Workspace(folder, state_dir=state_folder(self._env))) as shell:
            return await run_check(shell, command, timeout=CHECK_TIMEOUT)

    def preferred(self, agents: list[Agent]) -> list[Agent]:
        """Which of the usable agents `auto` should choose among."""
        return agents

    async def around(
        self, agent: str, task: str, perform: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Wraps every attempt, with its check and its record."""
        return await perform()

    def record(self, task: str, result: Result) -> None:
        self.memory.record(task, result)

    def _best(self, quietly: bool) -> Agent:
        mode = self.mode
        usable, reasons = [], []
        for agent in self.available():
            if mode == "auto" or agent.external == (mode == "cli"):
                if reason := self.distrust(agent):
                    reasons.append(reason)
                else:
                    usable.append(agent)
        if not usable:
            raise DelegateError(
                " ".join(reasons)
                or f"No agent is available with CODE_MODE={mode}. "
                "Install Claude Code, Cursor, Aider, Codex or OpenCode, or change CODE_MODE."
            )
        for reason in () if quietly else reasons:
            self._notice(f"Passed over: {reason}")
        usable, records = self.preferred(usable), self.memory.stats(foreign=self.trusts())
        # Native is always there, perhaps with no model set up, so it has to earn its place.
        proven = {name for name, record in records.items() if record.score > stats.PRIOR}
        rivals = [agent for agent in usable if agent.external or agent.name in proven] or usable
        return self.agents[stats.best([agent.name for agent in rivals], records)]

    def _begin(self, task: str) -> str:
        """Make room for an attempt, and return its prompt."""
        for folder in (*reversed(self._private.parents), self._private):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
        self._board.clear_ended()
        sweep(copies_folder(self._env))
        known = self.memory.lessons(foreign=self.trusts())
        return lessons.with_lessons(task, lessons.relevant(task, known))

    @property
    def _queues(self) -> bool:
        # An agent that runs `elelem code` itself would otherwise wait for its own end.
        return self.takes_turns and self._env.get(_WORKING_IN) != str(self.root)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[Start | None]:
        """Gives None if the project is ours meanwhile, or else the snapshot to work from."""
        if not self._queues:
            yield None
            return
        async with self._lock.hold_or_learn_start() as start:
            if start:
                self._notice(
                    "Another attempt is at work in this project, so this one gets a private copy "
                    "of what that began with. Its change is merged once the other has ended."
                )
            yield start

    @contextlib.asynccontextmanager
    async def _changing_in_turn(self) -> AsyncIterator[None]:
        """The lock is outermost, so that the next one's merge is no part of this turn."""
        async with self._lock.hold() if self._queues else contextlib.nullcontext(), self.changing():
            yield

    def _copy(self, start: Start | None) -> contextlib.AbstractAsyncContextManager[Worktree]:
        return Worktree.opened(self.root, copies_folder(self._env), start=start)

    async def _run_in_place(self, order: _Order, agent: Agent, *, announce: bool) -> Result:
        async with self.changing() as snapshots:
            before = await finish_off_loop(snapshots.take)
            with (
                self._lock.announcing(snapshots, before) if announce else contextlib.nullcontext(),
                self._prepare(order.task, agent, self.root, snapshots, before) as attempt,
            ):
                return await self._perform(order, attempt)

    async def _run_elsewhere(self, order: _Order, agent: Agent, folder: Path) -> Result:
        with tempfile.TemporaryDirectory(dir=self._private) as store:
            snapshots = Snapshots(folder, Path(store), exclude=[folder / RECORDS_FOLDER])
            before = await finish_off_loop(snapshots.take)
            with self._prepare(order.task, agent, folder, snapshots, before) as attempt:
                return await self._perform(order, attempt)

    async def _run_in_copy(self, order: _Order, agent: Agent, tree: Worktree) -> Result:
        with self._prepare_in_copy(order.task, agent, tree) as attempt:
            return await self._perform(order, attempt, partial(self._bring_back, tree, attempt))

    async def _bring_back(self, tree: Worktree, attempt: Attempt, result: Result) -> Result:
        save_diff = partial(self._handover.save_diff, tree, attempt.after, attempt.agent_name)
        diff = None
        if result.ok:
            if self._queues and self._lock.is_in_use:
                diff = await save_diff()  # the wait may be long, and may be interrupted
                self._notice(f"Waiting for the other attempt to end. The change is in {diff}")
            if not (problem := await self._handover.merge(tree, attempt.after)):
                return result
            result = replace(result, outcome="unmerged", error=problem)
        return replace(result, diff=diff or await save_diff())

    def _prepare_in_copy(
        self, task: str, agent: Agent, tree: Worktree
    ) -> contextlib.AbstractContextManager[Attempt]:
        return self._prepare(task, agent, tree.path, tree.snapshots, tree.base, tree)

    @contextlib.contextmanager
    def _prepare(
        self,
        task: str,
        agent: Agent,
        folder: Path,
        snapshots: Snapshots,
        before: str,
        tree: Worktree | None = None,
    ) -> Iterator[Attempt]:
        env = {**self.env, _WORKING_IN: str(folder)}
        with Tracker(self._board, agent.name, task, self._scrubber, self.on_status) as tracker:
            yield Attempt(
                agent,
                folder,
                snapshots,
                before,
                tracker,
                env,
                in_copy=folder != self.root,
                tree=tree,
            )

    async def _perform(
        self,
        order: _Order,
        attempt: Attempt,
        conclude: Callable[[Result], Awaitable[Result]] | None = None,
    ) -> Result:
        async def perform() -> Result:
            result = await attempt.run(order.prompt, order.timeout, order.check, self.run_check)
            if conclude:
                result = await conclude(result)
            self.record(order.task, result)
            return result

        return await self.around(attempt.agent_name, order.task, perform)

    def _notice(self, text: str) -> None:
        self.on_notice(self._scrubber.line(text, 2000))


def _validate(task: str, timeout: float) -> None:
    if not task.strip():
        raise DelegateError("The task is empty. Say what should change.")
    if len(task) > TASK_LIMIT:
        raise DelegateError(f"The task is over {TASK_LIMIT:,} characters. Put it in a file.")
    if not timeout > 0:
        raise DelegateError("The timeout must be a positive number of seconds.")
