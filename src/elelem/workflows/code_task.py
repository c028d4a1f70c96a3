"""The work of the built-in task `code`: one attempt, in a private copy if it runs in parallel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from elelem.agentlang import ExecutionError, Program, current_call
from elelem.workflows.models import Models
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.host.session import Session

Args = dict[str, Any]


class CodeTask:
    """`parent` gives the run's Session, which is not made until a task needs it."""

    def __init__(
        self,
        program: Program,
        models: Models,
        parent: Callable[[], Session],
        say_once: Callable[[str], None],
    ) -> None:
        self._agents, self._models = program.declared.agents, models
        self._parent, self._say_once = parent, say_once

    def _delegates(self) -> Any:
        if (delegates := self._parent().host.registry.get_service("delegates")) is None:
            raise ExecutionError("'code' needs the plugin `delegation`, which is switched off")
        return delegates

    def delegate_for(self, agent: str | None) -> str:
        name = (agent or "").lower().replace("_", "-")
        return name if name in self._delegates().agents else "native"

    async def attempt(self, goal: str, name: str, check: str | None, caller: str | None) -> Args:
        call = current_call()
        async with self._parent().child() as session:
            delegates = self._delegates().through(session)
            if delegates.choose(name).external:
                self._say_once(f"Note: {name} runs outside elelem's sandbox, under its own rules.")
            else:
                session.provider = self._models.driver(self._agents.get(caller or ""))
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
