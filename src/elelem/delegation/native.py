"""elelem itself as an agent: a child Session with a fresh conversation."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from pathlib import Path

from elelem.base.version import __version__
from elelem.delegates import Agent, AgentUsage, Job, Report
from elelem.engine.decisions import Deny
from elelem.engine.messages import ToolCall
from elelem.errors import Unauthenticated
from elelem.events import ToolFinished, ToolStarted
from elelem.host.access import Access, Approval, Question
from elelem.host.host import Host
from elelem.host.io import patched_files
from elelem.host.session import Session
from elelem.workspace.errors import WorkspaceError

# The Session whose turn an attempt is part of, when no Session has asked for the attempt.
RECORDING_SESSION = ContextVar[Session | None]("recording_session", default=None)


@contextlib.asynccontextmanager
async def session_in(
    host: Host, parent: Session | None, folder: Path, *, yes: bool = False
) -> AsyncIterator[Session]:
    async with contextlib.AsyncExitStack() as stack:
        parent = parent or RECORDING_SESSION.get() or await stack.enter_async_context(Session(host))
        root = None if folder == parent.workspace.root else folder
        async with parent.child(root=root, yes=yes) as child:
            yield child


class Native(Agent):
    """Approving the task approves its work as --yes does. Deny and ask rules still hold."""

    name = "native"
    external = False

    def __init__(self, host: Host, parent: Session | None) -> None:
        self._host, self._parent = host, parent

    def model(self, env: Mapping[str, str]) -> str | None:
        return self._host.settings.model

    async def version(self, env: Mapping[str, str]) -> str:
        return __version__

    async def work(self, job: Job) -> Report:
        async with session_in(self._host, self._parent, job.folder, yes=True) as child:
            child.toolbox.remove("code")
            child.approver = child.approver or _nobody_to_ask
            watch = _Watch(child, job)
            parents_commands = set(child.shell.background)
            try:
                turn = await child.aturn(job.prompt)
            except Unauthenticated as failure:
                return Report(error=str(failure), unauthorized=True)
            finally:
                for number in child.shell.background.keys() - parents_commands:
                    child.shell.stop(number)
                watch.add_up()
        error = "" if turn.status == "done" else turn.reason or turn.status
        if turn.status == "blocked":
            error = f"it is blocked: {turn.reason}"
        return Report(turn.text, error, tuple(watch.refused))


async def _nobody_to_ask(question: Question) -> Approval:
    return Deny("it needs an approval that nobody is here to give")


class _Watch:
    def __init__(self, child: Session, job: Job) -> None:
        self._child, self._job = child, job
        self.refused: dict[str, None] = {}
        child.on(ToolStarted, self._started).on(ToolFinished, self._finished)

    def add_up(self) -> None:
        spending = self._child.spending
        if spending.charges:
            total = spending.usage + spending.wasted
            usage = AgentUsage(total.input_tokens, total.output_tokens, total.cache_read_tokens)
            self._job.spent(usage, spending.cost)

    def _started(self, event: ToolStarted) -> None:
        call = event.call
        if call.name == "shell" and (command := call.arguments.get("command")):
            self._job.note("run", str(command))

    def _finished(self, event: ToolFinished) -> None:
        call, path = event.call, event.call.arguments.get("path")
        if call.name in ("read", "write", "edit") and isinstance(path, str):
            self._touched(event, path)
        elif call.name in ("apply_patch", "shell"):
            for each in patched_files(call.arguments):
                self._touched(event, each)

    def _touched(self, event: ToolFinished, path: str) -> None:
        call = event.call
        with contextlib.suppress(WorkspaceError):
            path = str(self._child.workspace.resolve(path))
        if not event.result.is_error:
            self._job.note("read" if call.name == "read" else "write", path)
            if call.name != "read":
                self.refused.pop(path, None)
        elif call.name != "read" and not self._was_allowed(call, path):
            self.refused[path] = None

    def _was_allowed(self, call: ToolCall, path: str) -> bool:
        """An edit that merely did not match is the agent's to try again, and no refusal."""
        try:
            access = Access("write", (self._child.workspace.for_writing(path),))
        except WorkspaceError:
            return False
        return self._child.judge(call.name, access) == "allow"
