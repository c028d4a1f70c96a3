"""The work of the built-in task `code`: one attempt, in a private copy if it runs in parallel."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from elelem.agentlang import ExecutionError, current_call
from elelem.base.threads import call_off_loop
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict
from elelem.workspace.worktrees import Worktree

if TYPE_CHECKING:
    from elelem.workflows.workflow_run import WorkflowRun

Args = dict[str, Any]


class CodeTask:
    def __init__(self, job: WorkflowRun) -> None:
        self._job = job
        self._project = asyncio.Lock()  # no copy is made of a half-merged project

    def _delegates(self) -> Any:
        if (delegates := self._job.host.registry.get_service("delegates")) is None:
            raise ExecutionError("'code' needs the plugin `delegation`, which is switched off")
        return delegates

    def delegate_for(self, agent: str | None) -> str:
        name = (agent or "").lower().replace("_", "-")
        return name if name in self._delegates().agents else "native"

    async def attempt(self, goal: str, name: str, check: str | None, caller: str | None) -> Args:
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
