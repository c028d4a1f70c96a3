"""The built-in tasks `code` and `shell`.

Each runs as a call of the tool of its name, so hooks, rules, consent and `undo` treat it as one.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any

from elelem import ToolResult
from elelem.agentlang import ExecutionError, current_call
from elelem.agentlang.calls import TaskCall
from elelem.base.threads import call_off_loop
from elelem.host.access import Access, Approval, Question
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict
from elelem.workspace.worktrees import Worktree

if TYPE_CHECKING:
    from elelem.workflows.workflow_run import WorkflowRun

Args = dict[str, Any]


class Work:
    def __init__(self, job: WorkflowRun) -> None:
        self._job = job
        self._project = asyncio.Lock()  # no copy is made of a half-merged project

    def question(self, call: TaskCall) -> str | None:
        if call.task == "shell":
            access = Access("command", command=call.args["command"])
            question = f"Run this command?\n{access.command}"
        else:
            access = Access(subject=self._delegate_for(call.agent))
            outside = "" if access.subject == "native" else ", outside the sandbox"
            question = f"Let {access.subject} work on this{outside}?\n{call.args['goal']}"
            question += f"\nThen run: {call.args['check']}" if call.args.get("check") else ""
        verdict = self._job.session.consent.judge(call.task, access, attended=False)
        return question if verdict == "ask" else None

    async def shell(self, args: Args, agent: str | None) -> Args:
        session, limits = self._job.session, self._job.host.settings.shell
        clause = current_call().timeout
        timeout = min(clause + 1, limits.max_timeout) if clause else limits.timeout

        async def shell(command: str) -> ToolResult:
            place, plan = session.workspace.root, session.consent.plan
            ended = await session.shell.run(command, timeout=timeout, cwd=place, read_only=plan)
            text = ended.describe() if ended.notes else ended.output
            return ToolResult(text, is_error=not ended.ok, metadata={"ran": True})

        def access(arguments: Args) -> Access:
            return Access("command", command=arguments["command"])

        result = await self._as_tool(shell, {"command": args["command"]}, access)
        return {"ok": not result.is_error, "output": result.text}

    async def code(self, args: Args, agent: str | None) -> Args:
        check = args.get("check") or self._job.host.settings.check
        if check:
            access = Access("command", command=check)
            if refusal := self._job.session.consent.refusal("shell", access):
                raise ExecutionError(refusal)
        caller, outcome = agent, Args()

        async def code(task: str, agent: str) -> ToolResult:
            outcome.update(await self._attempt(task, agent, check, caller))
            return ToolResult(outcome["summary"], not outcome["ok"], metadata={"ran": True})

        arguments = {"task": args["goal"], "agent": self._delegate_for(agent)}
        result = await self._as_tool(code, arguments, lambda given: Access(subject=given["agent"]))
        return outcome | {"summary": result.text}

    async def _as_tool(
        self,
        tool: Callable[..., Awaitable[ToolResult]],
        arguments: Args,
        access: Callable[[Args], Access],
    ) -> ToolResult:
        if not self._job.host.settings.toolkit:
            raise ExecutionError("CODER_ENABLED has switched off commands and changes")
        async with self._job.session.child() as session:
            session.approver = _already_approved if self._job.is_approved.get() else None
            session.toolbox.add(tool, access=access)
            result = await session.toolbox.arun(tool.__name__, arguments)
        if not result.metadata.get("ran"):
            raise ExecutionError(result.text)
        return result

    def _delegates(self) -> Any:
        if (delegates := self._job.host.registry.get_service("delegates")) is None:
            raise ExecutionError("'code' needs the plugin `delegation`, which is switched off")
        return delegates

    def _delegate_for(self, agent: str | None) -> str:
        name = (agent or "").lower().replace("_", "-")
        return name if name in self._delegates().agents else "native"

    async def _attempt(self, goal: str, name: str, check: str | None, caller: str | None) -> Args:
        job, call = self._job, current_call()
        async with job.session.child() as session, self._place(call.in_parallel) as tree:
            delegates = self._delegates().through(session)
            if delegates.choose(name).external:
                job.say_once(f"Note: {name} runs outside elelem's sandbox, under its own rules.")
            else:
                session.provider = job.models.driver(job.program.declared.agents.get(caller or ""))
            announce = delegates.on_status

            def on_status(status: Any) -> None:
                call.note(f"{name}: {status.detail}")
                announce(status)

            delegates.on_status = on_status
            limit = {"timeout": call.timeout + 1} if call.timeout else {}
            folder = tree.path if tree else None
            result = await delegates.arun(goal, agent=name, folder=folder, check=check, **limit)
            call.add_usage(result.usage.input_tokens, result.usage.output_tokens, result.cost)
            files = list(result.files)
            if tree:
                files = await self._merge(tree, files) if result.ok else []
        summary = "\n".join(filter(None, (result.summary, result.error)))
        return {"ok": result.ok, "summary": summary, "files": files}

    @contextlib.asynccontextmanager
    async def _place(self, private: bool) -> AsyncIterator[Worktree | None]:
        if not private:
            yield None
            return
        host = self._job.host
        async with self._project:
            tree = await call_off_loop(Worktree.create, host.root, host.cache_dir / "worktrees")
        with tree:
            yield tree

    async def _merge(self, tree: Worktree, files: list[str]) -> list[str]:
        try:
            async with self._project:
                changes = await call_off_loop(tree.apply, None, files)
        except Conflict as clash:
            paths = ", ".join(clash.paths)
            raise WorkspaceError(
                f"this branch clashes with other changes to {paths}, so none of it was merged"
            ) from None
        return [change.path for change in changes]


async def _already_approved(question: Question) -> Approval:
    return "once"
