"""The delegates of a Host: under its trust, rules, sandbox and undo."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from elelem.delegates import Agent, DelegateError, Delegates, Result, Status
from elelem.delegation.events import CodeFinished, CodeStatus
from elelem.delegation.native import RECORDING_SESSION, Native, session_in
from elelem.engine.decisions import Deny
from elelem.engine.usage import Usage
from elelem.host.access import Access
from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.host.text import visible
from elelem.workspace.copies.description import describe
from elelem.workspace.credential_files import credential_files
from elelem.workspace.paths import AGENT_CONFIG, Workspace
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from elelem.delegates.checker import Checker
    from elelem.delegates.shared_project import Written
    from elelem.host.store.changes import TurnChanges

_FILES_LISTED = 100


class HostDelegates(Delegates):
    def __init__(self, host: Host, session: Session | None = None) -> None:
        sandbox = (session or host).settings.sandbox
        super().__init__(host.root, sandbox=sandbox, on_status=self._announce, on_notice=self._warn)
        self._host, self._session = host, session
        self.typed = False  # the user typed `elelem code`, which approves and draws for itself
        self.label = "code"  # of the turn that `undo` takes back, unless one is running already
        self._turns: list[str] = []
        self.add(Native(host, session))

    def through(self, session: Session) -> "HostDelegates":
        """The same agents, with `session` hearing of them and `native` as its child."""
        bound = HostDelegates(self._host, session)
        bound.agents |= {n: a for n, a in self.agents.items() if not isinstance(a, Native)}
        return bound

    @property
    def takes_turns(self) -> bool:
        """A running turn has edits of its own, which a copy of an earlier state would lack."""
        return self.typed or not self._session

    def trusts(self, files: Sequence[str] = ()) -> bool:
        trust = self._host.trust
        tied_to_content = [name for name in files if name in AGENT_CONFIG]
        if not (trust.granted and trust.covers(*tied_to_content)):
            return False
        # A command can write a .env, in which Aider finds commands to run.
        others = [os.path.normpath(self.root / name) for name in files if name not in AGENT_CONFIG]
        return self.sandbox or all(map(trust.covers_code, filter(os.path.isfile, others)))

    def warning(self, agent: Agent) -> str:
        if self.confines(agent):
            return (
                f"{agent.name} runs in elelem's sandbox, and sends your code to its own provider."
            )
        return (
            f"{agent.name} runs outside elelem's sandbox and rules, "
            "with the network, under its own safeguards."
        )

    def access(self, name: str | None, task: str = "") -> Access:
        """What consent is to judge, as a call of `code`."""
        agent = self.choose(name, quietly=True)
        if agent.external:
            question, caution = f"Hand this task to {agent.name}:", self.warning(agent)
        else:
            question = f"Let {agent.name} edit and run sandboxed commands, without asking, to:"
            caution = ""
        return Access(
            subject=agent.name, preview=lambda: f"{question}\n{task}", warning=caution, scan=False
        )

    def pin(self, arguments: dict[str, Any]) -> None:
        with contextlib.suppress(DelegateError):  # `access` reports it
            arguments["agent"] = self.choose(arguments.get("agent")).name

    async def tool(self, task: str, agent: str | None) -> dict[str, Any]:
        from elelem.proof.report import report_lines

        assert self._session
        # The turn of a Session with no parent runs the user's check itself, at its end.
        outermost = self._session
        while outermost.parent:
            outermost = outermost.parent
        check = None if outermost.shared.get("delegation.in_turn") else self._session.settings.check
        result = await self.arun(
            task, agent=agent, check=check, folder=self._session.workspace.root
        )
        fields = msgspec.to_builtins(replace(result, proof=None)) | {"ok": result.ok}
        if result.proof:
            fields |= {"verdict": result.proof.verdict, "report": report_lines(result.proof)}
        if (more := len(result.files) - _FILES_LISTED) > 0:
            fields["files"] = [*result.files[:_FILES_LISTED], f"and {more:,} more"]
        return {name: value for name, value in fields.items() if value or name in ("ok", "files")}

    @property
    def has_changed_files(self) -> bool:
        return any(map(self._host.changes.has, self._turns))

    def recorded(self) -> "TurnChanges | None":
        """What undo would take back. Unlike a result's files, it has ignored files and branches."""
        return self._host.changes.latest(self._turns[-1]) if self._turns else None

    def _snapshots(self) -> Snapshots:
        return self._host.changes.snapshots

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[Path] | None) -> AsyncIterator["Written"]:
        async def written() -> None:
            async with session.changing(paths or (), scan=False):  # its end looks at them
                pass

        async with contextlib.AsyncExitStack() as stack:
            session = self._session or await stack.enter_async_context(Session(self._host))
            same = self._turns[0] if self.typed and self._turns else None  # one command, one undo
            self._turns.append(await stack.enter_async_context(session.recording(self.label, same)))
            if paths is None or paths:
                await stack.enter_async_context(session.changing(paths or (), scan=paths is None))
            stack.callback(RECORDING_SESSION.reset, RECORDING_SESSION.set(session))
            yield written

    @contextlib.asynccontextmanager
    async def _shell_in(self, folder: Path) -> AsyncIterator[Shell]:
        async with session_in(self._host, self._session, folder) as session:
            yield session.shell

    @contextlib.asynccontextmanager
    async def _agents_shell_in(self, folder: Path) -> AsyncIterator[Shell]:
        async with contextlib.AsyncExitStack() as stack:
            session = self._session or RECORDING_SESSION.get()
            session = session or await stack.enter_async_context(Session(self._host))
            if folder == session.workspace.root:
                await stack.enter_async_context(session.changing(scan=False))
                yield session.shell
            else:
                shell_in = session.shell_in if describe(folder) else self._shell_in
                yield await stack.enter_async_context(shell_in(folder))

    def _shell(self, folder: Path | None = None) -> Shell:
        backend = (self._session or self._host).settings.shell.sandbox
        workspace = Workspace(folder or self.root)
        workspace.read_denied += credential_files(workspace)
        return Shell(workspace, sandbox=self.sandbox, backend=backend)

    def _checker(self) -> "Checker":
        settings = (self._session or self._host).settings
        return replace(
            super()._checker(),
            timeout=settings.check_timeout,
            tests_may_change=settings.tests_may_change,
        )

    def preferred(self, agents: list[Agent]) -> list[Agent]:
        """Those that may run without a question; failing that, those that are not denied."""
        if not self._session:
            return agents
        judge = self._session.judge
        verdicts = [(a, judge("code", self.access(a.name))) for a in agents]
        allowed = [agent for agent, verdict in verdicts if verdict == "allow"]
        possible = [agent for agent, verdict in verdicts if not isinstance(verdict, Deny)]
        return (possible if self.typed else allowed or possible) or agents

    async def around(
        self, agent: str, task: str, perform: Callable[[], Awaitable[Result]]
    ) -> Result:
        wrapper = self._host.registry.get_service("around_delegate") or super().around
        result: Result = await wrapper(agent, task, perform)
        return result

    def record(self, task: str, result: Result) -> None:
        session = self._session
        with session.shell.own_changes() if session else contextlib.nullcontext():
            super().record(self._host.redact(task), result)
        if session:
            if result.cost is not None and not isinstance(self.agents[result.agent], Native):
                usage = Usage(result.usage.input_tokens, result.usage.output_tokens)
                session.spending.add(result.agent, "", usage, result.cost)
            session.emit(CodeFinished(result))

    def _announce(self, status: Status) -> None:
        if session := self._session:
            session.emit(CodeStatus.of(status))
            # Any Output can show a notice. The calls of a child Session it shows already.
            child = isinstance(self.agents[status.agent], Native)
            if not (self.typed or child or session.settings.json):
                session.emit(Notice(f"  {status.agent}: {status.detail}"))

    def _warn(self, text: str) -> None:
        if self._session:
            self._session.emit(Notice(text, "warning"))
        else:
            print(f"elelem: {visible(text)}", file=sys.stderr)
