"""The agents of one project: choosing among them, and sending them to work."""

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.base.folders import cache_folder, state_folder
from elelem.base.programs import path_outside
from elelem.base.secrets import DATABASE_URL
from elelem.base.threads import stoppable_off_loop
from elelem.delegates import lessons, places, stats
from elelem.delegates.adapters.aider import Aider
from elelem.delegates.adapters.claude_code import ClaudeCode
from elelem.delegates.adapters.codex import Codex
from elelem.delegates.adapters.cursor import Cursor
from elelem.delegates.adapters.opencode import OpenCode
from elelem.delegates.agent import WORKING_IN, Agent, DelegateError
from elelem.delegates.memory import Memory
from elelem.delegates.project_lock import ProjectLock
from elelem.delegates.prompts import with_lessons
from elelem.delegates.race import Race
from elelem.delegates.result import Result
from elelem.delegates.scrub import Scrubber
from elelem.delegates.status import Board, Status, Tracker
from elelem.delegates.tentative_merge import abandoned_merge
from elelem.proof import CHECK_TIMEOUT
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import STORE_LIMIT, Snapshots
from elelem.workspace.worktrees import copies_folder, sweep

if TYPE_CHECKING:
    from elelem.delegates.assignment import Assignment
    from elelem.delegates.checker import Checker
    from elelem.delegates.series import Series
    from elelem.delegates.shared_project import Written

TIMEOUT = 1800.0
TASK_LIMIT = 1 << 20
RACER_LIMIT = 16
MODES = ("auto", "native", "cli")


class Delegates:
    """The coding agents of one project, and the way to send them to work.

    Calling `run`, `arun` or `arace` is the approval: nothing here asks anybody.

    `trusted` says whether the project's own agent settings may be obeyed, and whether records
    that came with it may steer. `sandbox`, `add_dirs` and `allow_hosts` are as the flags
    --no-sandbox, --add-dir and --allow-host, for the agents and the check.
    """

    def __init__(
        self,
        root: Path | str = ".",
        *,
        trusted: bool = False,
        sandbox: bool = True,
        add_dirs: Sequence[Path | str] = (),
        allow_hosts: Sequence[str] = (),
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
        self._trusted, self.sandbox = trusted, sandbox
        self._add_dirs, self._allow_hosts = [self.root / each for each in add_dirs], allow_hosts
        self._private = places.state_dir(self.root, self.env)
        self._scrubber = Scrubber(self.env)
        self._board = Board(self._private / "status")
        self.series: Series | None = None  # set by a workflow, whose attempts belong together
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
        tests_may_change: bool | None = None,
    ) -> Result:
        """Give a task to the named agent or the best one, for one attempt.

        With a `check` the change is judged, and `tests_may_change` accepts changed expectations.
        That is off by default, unless a Host's settings have it on.
        """
        return asyncio.run(
            self.arun(
                task, agent=agent, check=check, timeout=timeout, tests_may_change=tests_may_change
            )
        )

    async def arun(
        self,
        task: str,
        *,
        agent: str | None = None,
        check: str | None = None,
        timeout: float = TIMEOUT,
        tests_may_change: bool | None = None,
        folder: Path | None = None,
        in_copy: bool = False,
    ) -> Result:
        """The async form of `run`.

        The attempt works in the project, or in a private copy if another already works there.
        `in_copy` asks for a copy, whose change is merged if it succeeds, and judged again. With a
        `folder`, it works right there, whoever else does.
        """
        _validate(task, timeout)
        chosen = self.choose(agent)
        self.require_sandbox([chosen])
        assignment = self._assign(task, check, timeout, tests_may_change)
        if folder and folder.resolve() != self.root:
            return await assignment.run_elsewhere(chosen, folder.resolve())
        if folder:
            return await assignment.run_in_place(chosen, announce=False)
        return await assignment.run(chosen, in_copy=in_copy)

    async def arace(
        self,
        task: str,
        agents: Sequence[str],
        *,
        check: str,
        timeout: float = TIMEOUT,
        tests_may_change: bool | None = None,
        wait_for_all: bool = False,
    ) -> Race:
        """Run the agents side by side, and apply the first sound change that stays so when merged.

        With `wait_for_all`, a `proven` change goes before one that is only `unbroken`.
        """
        _validate(task, timeout)
        if not check.strip() or not 1 <= len(agents) <= RACER_LIMIT:
            raise DelegateError(f"A race needs a check, and from 1 to {RACER_LIMIT} agents.")
        chosen = [self.choose(name) for name in agents]
        self.require_sandbox(chosen)
        assignment = self._assign(task, check, timeout, tests_may_change)
        return await assignment.race(chosen, wait_for_all=wait_for_all)

    def confines(self, agent: Agent) -> bool:
        """Whether this outside agent runs in the sandbox."""
        return agent.confined and self.sandbox

    def require_sandbox(self, agents: Sequence[Agent]) -> None:
        """Raise if one of these is to be confined, and no back end works here."""
        for agent in filter(self.confines, agents):
            if not (shell := self._shell()).confined:
                raise DelegateError(
                    f"There is no sandbox here for {agent.name} ({shell.problem}). "
                    "Run `elelem doctor`, or pass --no-sandbox to run it unconfined."
                )

    @property
    def takes_turns(self) -> bool:
        """Whether attempts keep out of the way of others. Those within a larger turn do not."""
        return True

    # A host replaces what follows with its own undo, sandbox, settings, tracing and accounts.

    def _snapshots(self) -> Snapshots:
        exclude = [self.root / RECORDS_FOLDER, state_folder(self._env)]
        return Snapshots(self.root, self._private / "snapshots", exclude=exclude)

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[Path] | None) -> AsyncIterator["Written"]:
        """Wraps changes to the project: by elelem's own tools and to `paths`, or to anything."""

        async def written() -> None:
            pass

        yield written
        snapshots = self._snapshots()
        grace = 86_400 if snapshots.size() <= STORE_LIMIT else 3600
        try:
            await stoppable_off_loop(lambda: snapshots.prune((), grace=grace))
        except WorkspaceError as error:
            self._notice(f"Old snapshots were not removed. {error}")

    @contextlib.asynccontextmanager
    async def _shell_in(self, folder: Path) -> AsyncIterator[Shell]:
        with self._shell(folder) as shell:
            yield shell

    def _agents_shell_in(self, folder: Path) -> contextlib.AbstractAsyncContextManager[Shell]:
        return self._shell_in(folder)

    def _shell(self, folder: Path | None = None) -> Shell:
        workspace = Workspace(
            folder or self.root, extra_dirs=self._add_dirs, state_dir=state_folder(self._env)
        )
        cache = cache_folder(self._env) / "projects" / self._private.name
        return Shell(workspace, sandbox=self.sandbox, hosts=self._allow_hosts, cache_dir=cache)

    def _checker(self) -> "Checker":
        from elelem.delegates.checker import Checker

        return Checker(
            shell_in=self._shell_in,
            timeout=CHECK_TIMEOUT,
            copies=copies_folder(self._env),
            tests_may_change=False,
            scrubber=self._scrubber,
        )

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

    def _assign(
        self, task: str, check: str | None, timeout: float, tests_may_change: bool | None
    ) -> "Assignment":
        # Listing the agents and their records needs none of what judges a change.
        from elelem.delegates.assignment import Assignment
        from elelem.delegates.series import Series
        from elelem.delegates.shared_project import SharedProject

        self._make_room()
        checker = self._checker()
        if tests_may_change is not None:
            checker = replace(checker, tests_may_change=tests_may_change)
        project = SharedProject(
            root=self.root,
            private=self._private,
            copies=copies_folder(self._env),
            lock=ProjectLock(self.root, self._private),
            # An agent that runs `elelem code` itself would otherwise wait for its own end.
            queues=self.takes_turns and self._env.get(WORKING_IN) != str(self.root),
            snapshots=self._snapshots(),
            changing=self.changing,
            notice=self._notice,
        )
        known = self.memory.lessons(foreign=self.trusts())
        return Assignment(
            prompt=with_lessons(task, lessons.relevant(task, known)),
            check=check,
            timeout=timeout,
            checker=checker,
            project=project,
            series=self.series or Series(),
            env=self.env,
            agents_shell_in=self._agents_shell_in,
            sandbox=self.sandbox,
            track=lambda agent: Tracker(self._board, agent, task, self._scrubber, self.on_status),
            around=lambda agent, perform: self.around(agent, task, perform),
            record=partial(self.record, task),
        )

    def _make_room(self) -> None:
        for folder in (*reversed(self._private.parents), self._private):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
        self._board.clear_ended()
        sweep(copies_folder(self._env))
        if diff := abandoned_merge(self._private):
            self._notice(
                "An earlier attempt was killed while its merge was being judged. Unless you have "
                f"undone it, the change is still in the project, unjudged. Its diff: {diff}"
            )

    def _notice(self, text: str) -> None:
        self.on_notice(self._scrubber.line(text, 2000))


def _validate(task: str, timeout: float) -> None:
    if not task.strip():
        raise DelegateError("The task is empty. Say what should change.")
    if len(task) > TASK_LIMIT:
        raise DelegateError(f"The task is over {TASK_LIMIT:,} characters. Put it in a file.")
    if not timeout > 0:
        raise DelegateError("The timeout must be a positive number of seconds.")
