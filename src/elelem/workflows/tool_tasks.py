"""The built-in tasks `code` and `shell`.

Each runs as a call of the tool of its name, so hooks, rules, consent and `undo` treat it as one.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from elelem.agentlang import ExecutionError, current_call
from elelem.agentlang.calls import TaskCall
from elelem.engine.decisions import Deny
from elelem.engine.messages import ToolResult
from elelem.host.access import Access
from elelem.workflows.code_task import CodeTask

if TYPE_CHECKING:
    from elelem.host.session import Session

Args = dict[str, Any]


class ToolTasks:
    """`parent` gives the run's Session. `is_approved` is set if a person has allowed the call."""

    def __init__(
        self, parent: Callable[[], Session], code: CodeTask, is_approved: ContextVar[bool]
    ) -> None:
        self._parent, self._code, self._is_approved = parent, code, is_approved

    def question(self, call: TaskCall) -> str | None:
        if call.task == "shell":
            access = Access("command", command=call.args["command"])
            question = f"Run this command?\n{access.command}"
        else:
            access = Access(subject=self._code.delegate_for(call.agent))
            outside = "" if access.subject == "native" else ", outside the sandbox"
            question = f"Let {access.subject} work on this{outside}?\n{call.args['goal']}"
            question += f"\nThen run: {call.args['check']}" if call.args.get("check") else ""
        verdict = self._parent().judge(call.task, access)
        return question if verdict == "ask" else None

    async def shell(self, args: Args, agent: str | None) -> Args:
        session = self._parent()
        limits = session.host.settings.shell
        clause = current_call().timeout
        timeout = min(clause + 1, limits.max_timeout) if clause else limits.timeout

        async def shell(command: str) -> ToolResult:
            place, plan = session.workspace.root, session.mode == "plan"
            ended = await session.shell.run(command, timeout=timeout, cwd=place, read_only=plan)
            text = ended.describe() if ended.notes else ended.output
            return ToolResult(text, is_error=not ended.ok, metadata={"ran": True})

        def access(arguments: Args) -> Access:
            return Access("command", command=arguments["command"], scan=False)

        result = await self._as_tool(shell, {"command": args["command"]}, access)
        return {"ok": not result.is_error, "output": result.text}

    async def code(self, args: Args, agent: str | None) -> Args:
        check = args.get("check") or self._parent().host.settings.check
        if check:
            access = Access("command", command=check)
            if isinstance(verdict := self._parent().judge("shell", access), Deny):
                raise ExecutionError(verdict.reason)
        caller, outcome = agent, Args()

        async def code(task: str, agent: str) -> ToolResult:
            outcome.update(await self._code.attempt(task, agent, check, caller))
            return ToolResult(outcome["summary"], not outcome["ok"], metadata={"ran": True})

        arguments = {"task": args["goal"], "agent": self._code.delegate_for(agent)}
        result = await self._as_tool(
            code, arguments, lambda given: Access(subject=given["agent"], scan=False)
        )
        return outcome | {"summary": result.text}

    async def _as_tool(
        self,
        tool: Callable[..., Awaitable[ToolResult]],
        arguments: Args,
        access: Callable[[Args], Access],
    ) -> ToolResult:
        if not self._parent().host.settings.toolkit:
            raise ExecutionError("CODER_ENABLED has switched off commands and changes")
        async with self._parent().child() as session:
            session.toolbox.add(tool, access=access)
            approved = self._is_approved.get()
            result = await session.toolbox.arun(tool.__name__, arguments, approved=approved)
        if not result.metadata.get("ran"):
            raise ExecutionError(result.text)
        return result
