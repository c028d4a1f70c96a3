"""The work of the built-in task `code`: one attempt, in a private copy if it runs in parallel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from elelem.agentlang import ExecutionError, current_call
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.workflows.workflow_run import WorkflowRun

Args = dict[str, Any]


class CodeTask:
    def __init__(self, job: WorkflowRun) -> None:
        self._job = job

    def _delegates(self) -> Any:
        if (delegates := self._job.host.registry.get_service("delegates")) is None:
            raise ExecutionError("'code' needs the plugin `delegation`, which is switched off")
        return delegates

    def delegate_for(self, agent: str | None) -> str:
        name = (agent or "").lower().replace("_", "-")
        return name if name in self._delegates().agents else "native"

    async def attempt(self, goal: str, name: str, check: str | None, caller: str | None) -> Args:
        job, call = self._job, current_call()
        async with job.session.child() as session:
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
            result = await delegates.arun(
                goal, agent=name, check=check, in_copy=call.in_parallel, **limit
            )
            call.add_usage(result.usage.input_tokens, result.usage.output_tokens, result.cost)
        kept = f"Its diff is in {result.diff}" if result.diff else ""
        if result.outcome == "unmerged":
            raise WorkspaceError(f"this branch succeeded, but {result.error}. {kept}".strip())
        summary = "\n".join(filter(None, (result.summary, result.error, kept)))
        reached_project = result.ok or not call.in_parallel
        files = list(result.files) if reached_project else []
        return {"ok": result.ok, "summary": summary, "files": files}
