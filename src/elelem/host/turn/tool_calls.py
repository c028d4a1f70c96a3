"""The way that every tool call takes: hooks, then consent, then a snapshot, then the tool."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from elelem.base.text import clip
from elelem.base.threads import call_off_loop
from elelem.engine.decisions import Allow, Answer, Ask, Deny
from elelem.engine.errors import ToolError
from elelem.engine.events import ToolFinished, ToolStarted
from elelem.engine.messages import ToolCall, ToolResult
from elelem.engine.state import CallState, RunState, new_id
from elelem.engine.tool_context import ToolContext
from elelem.engine.tool_execution import failed, result_of_exception
from elelem.engine.tools import Tool, ToolSet
from elelem.host.access import Access, Question
from elelem.host.errors import HostError
from elelem.host.toolbox import EditableResult, ToolEntry
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.host.session import Session

MAX_RESULT_CHARACTERS = 60_000


class ToolCalls:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._made_for: object = None
        self._tools: tuple[Tool, ...] = ()
        self.something_waits = False

    def tools(self) -> tuple[Tool, ...]:
        """The toolbox for the engine, each tool wrapped so that it cannot go around this gate."""
        toolbox = self._session.toolbox
        if self._made_for != (toolbox, toolbox.revision):
            self._made_for = toolbox, toolbox.revision
            self._tools = tuple(
                replace(
                    entry.tool,
                    bind=lambda arguments, context: partial(self._execute, context),
                    sequential=not entry.parallel,
                    needs_approval=False,
                    aliases=toolbox.aliases(entry.tool.name),
                )
                for entry in toolbox
            )
        return self._tools

    async def review(self, asked: ToolCall) -> Allow | Deny | Answer | Ask:
        session = self._session
        call = session.toolbox.canonical(asked)
        try:
            entry = self._entry(call)
            entry.tool.bind(call.arguments, _context_outside_a_run(call))
            await self._before_hooks(call)
            call = call.copy()  # a hook that kept the call cannot change it after the judgement
            access = entry.access(call.arguments)
            session.pending("paths")[_digest(call.id, call.arguments)] = _digest(access.paths)
            verdict = session.consent.judge(call.name, access, attended=bool(session.approver))
            if verdict == "allow":
                return Allow(call.arguments)
            if isinstance(verdict, Deny):
                return verdict
            # An edit that cannot apply is not worth a question, unless it builds on one that waits.
            question = self._question(call, access, must_preview=not self.something_waits)
        except Exception as error:
            return Answer(_result_of(call.name, error))
        if session.approver is None:
            self.something_waits = True
            return Ask(call.arguments)
        async with session.site.recorder.waiting_for_the_user():
            approval = await session.approver(question)
        if approval not in ("once", "always"):
            return refused_by_user(approval.reason if isinstance(approval, Deny) else "")
        if approval == "always" and question.always:
            session.consent.always(call.name, access)
        return Allow(call.arguments)

    def question(self, waiting: ToolCall) -> Question:
        session, workspace = self._session, self._session.workspace
        call, here = session.toolbox.canonical(waiting), workspace.cwd
        # A sub-agent's call is named after the call that started it, and has its own folder.
        folder = session.pending("folders").get(call.id.partition("/")[0], here)
        try:
            workspace.cwd = workspace.root / folder
            return self._question(call, self._entry(call).access(call.arguments))
        except Exception:
            return self._question(call, Access())
        finally:
            workspace.cwd = here

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """A call that a plugin makes. It cannot wait for another process, so it asks or fails."""
        session, waited = self._session, self.something_waits
        call = session.toolbox.canonical(ToolCall(new_id(), name, arguments).copy())
        verdict = await self.review(call)
        self.something_waits = waited
        if isinstance(verdict, Answer):
            return ToolResult.of(verdict.result)
        if not isinstance(verdict, Allow):
            why = (
                verdict.reason
                if isinstance(verdict, Deny)
                else f"{name} needs approval: pass --yes or add an allow rule."
            )
            return ToolResult(
                why,
                is_error=True,
                metadata={"denied": True, "needs_approval": isinstance(verdict, Ask)},
            )
        call = replace(call, arguments=verdict.arguments or {})
        session.emit(ToolStarted(call))
        with session.recording(name):
            result = await self._execute(_context_outside_a_run(call))
        session.emit(ToolFinished(call, result))
        return result

    async def _execute(self, context: ToolContext) -> ToolResult:
        session = self._session
        call = context.call = session.toolbox.canonical(context.call)
        try:
            entry = self._entry(call)
            run = entry.tool.bind(call.arguments, context)
            access = entry.access(call.arguments)
            # An approval may be days old: the rules and the files may have changed since.
            if refusal := session.consent.refusal(call.name, access):
                return failed(refusal)
            if self._has_moved(call, access):
                leads_to = ", ".join(map(session.workspace.display, access.paths))
                return failed(
                    f"Not run: this call now leads to {leads_to}, which is not what was approved. "
                    "If that is what you mean, make the call again."
                )
            changes = access.kind not in ("read", "network") and not session.consent.plan
            paths = access.paths if access.kind == "write" else ()
            async with session.changing(paths) if changes else contextlib.nullcontext():
                result = _with_status(await call_off_loop(run))
        except (ToolError, WorkspaceError, HostError, OSError) as error:
            result = _result_of(call.name, error)
        except Exception as error:
            return result_of_exception(call.name, error)
        outcome = EditableResult(result.text, result.is_error, result.images, dict(result.metadata))
        try:
            for hook in session.toolbox.hooks("after", call.name):
                if isawaitable(returned := hook(call.copy(), outcome)):
                    await returned
        except Exception as error:
            return failed(f"The call ran, but a hook on its result failed: {_said(error)}")
        text = clip(str(outcome.text), MAX_RESULT_CHARACTERS)
        return ToolResult(text, outcome.is_error, outcome.images, outcome.metadata)

    def _has_moved(self, call: ToolCall, access: Access) -> bool:
        """A `cd` or a link may have sent the call to other files since it was judged."""
        judged = self._session.pending("paths").pop(_digest(call.id, call.arguments), None)
        if judged in (None, _digest(access.paths)):
            return False
        consent = self._session.consent
        return consent.judge(call.name, access, attended=True) != "allow"

    def _entry(self, call: ToolCall) -> ToolEntry:
        entry = self._session.toolbox.get(call.name)
        if entry is None:
            raise ToolError(ToolSet(self.tools()).unknown(call.name))
        return entry

    async def _before_hooks(self, call: ToolCall) -> None:
        try:
            for hook in self._session.toolbox.hooks("before", call.name):
                if isawaitable(returned := hook(call)):
                    await returned
        except (Exception, SystemExit) as error:
            raise ToolError(f"Vetoed by a hook: {_said(error)}") from error

    def _question(self, call: ToolCall, access: Access, *, must_preview: bool = False) -> Question:
        preview = access.command
        try:
            preview = access.preview() if access.preview else preview
        except Exception:
            if must_preview:
                raise
        if preview is None:
            preview = msgspec.json.format(msgspec.json.encode(call.arguments)).decode()
        always = self._session.consent.scope_of_always(call.name, access)
        return Question(call, access.kind, preview, access.warning, always)


def refused_by_user(reason: str) -> Deny:
    because = f": {reason}" if reason and reason != Deny().reason else "."
    return Deny(f"The user denied this call{because}")


def _digest(*values: object) -> str:
    """Saved in place of the values, which might be large or be redacted."""
    return f"{crc32(ascii(values).encode()):x}"


def _context_outside_a_run(call: ToolCall) -> ToolContext:
    return ToolContext(CallState(call), RunState(run_id=call.id, model=""), None)


def _with_status(value: object) -> ToolResult:
    """A mapping reaches the model as JSON with `ok`, which is false if it has an `error`."""
    if not isinstance(value, Mapping):
        return ToolResult.of(value)
    ok = bool(value.get("ok", True)) and not value.get("error")
    return replace(ToolResult.of({**value, "ok": ok}), is_error=not ok)


def _result_of(name: str, error: Exception) -> ToolResult:
    if isinstance(error, WorkspaceError | HostError):
        return failed(str(error))
    if isinstance(error, OSError) and error.strerror:
        return failed(f"The tool {name} failed with {type(error).__name__}: {error.strerror}.")
    return result_of_exception(name, error)


def _said(error: BaseException) -> str:
    return str(error) or type(error).__name__
