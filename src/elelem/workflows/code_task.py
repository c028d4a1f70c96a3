"""The work of the built-in task `code`: one attempt, in a private copy if it runs in parallel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from elelem.agentlang import ExecutionError, Program, current_call
from elelem.agentlang.types import Obj, OptionOf, Type
from elelem.workflows.models import Models
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.host.session import Session
    from elelem.proof.verdict import Proof
    from elelem.workflows.code_history import CodeHistory
    from elelem.workflows.journal import Journal

Args = dict[str, Any]


class CodeTask:
    """`parent` gives the run's Session, which is not made until a task needs it."""

    def __init__(
        self,
        program: Program,
        models: Models,
        parent: Callable[[], Session],
        say_once: Callable[[str], None],
        journal: Journal | None,
    ) -> None:
        self._agents, self._models = program.declared.agents, models
        self._parent, self._say_once = parent, say_once
        self._journal = journal
        self._history: CodeHistory | None = None

    def _delegates(self) -> Any:
        if (delegates := self._parent().host.registry.get_service("delegates")) is None:
            raise ExecutionError("'code' needs the plugin `delegation`, which is switched off")
        return delegates

    def delegate_for(self, agent: str | None) -> str:
        name = (agent or "").lower().replace("_", "-")
        return name if name in self._delegates().agents else "native"

    async def attempt(self, goal: str, name: str, check: str | None, caller: str | None) -> Args:
        from elelem.workflows.code_history import CallSeries, CodeHistory

        call = current_call()
        if self._history is None:  # every branch's attempt runs on the same event loop
            self._history = CodeHistory(self._journal, call.log.run_id, self._parent().host.redact)
        async with self._parent().child() as session:
            delegates = self._delegates().through(session)
            if (agent := delegates.choose(name)).external:
                self._say_once(f"Note: {delegates.warning(agent)}")
            else:
                session.provider = self._models.driver(self._agents.get(caller or ""))
            announce = delegates.on_status

            def on_status(status: Any) -> None:
                call.note(f"{name}: {status.detail}")
                announce(status)

            delegates.on_status = on_status
            delegates.series = CallSeries(self._history, call.path)
            limit = {"timeout": call.timeout + 1} if call.timeout else {}
            result = await delegates.arun(
                goal, agent=name, check=check, in_copy=call.in_parallel, **limit
            )
            call.add_usage(result.usage.input_tokens, result.usage.output_tokens, result.cost)
        kept = f"Its diff is in {result.diff}" if result.diff else ""
        if result.outcome == "unmerged":
            raise WorkspaceError(f"this branch succeeded, but {result.error}. {kept}".strip())
        notes = () if result.ok else result.notes
        summary = "\n".join(filter(None, (result.summary, result.error, *notes, kept)))
        files = [] if result.diff else list(result.files)
        outcome = {"ok": result.ok, "summary": summary, "files": files}
        return outcome | _verdict_fields(call.task.result, result.proof)


def _verdict_fields(declared: Type, proof: Proof | None) -> Args:
    """Only those that the task's type asks for, since a result keeps every field it is given."""
    from elelem.proof.report import report_lines

    asked = declared.fields if isinstance(declared, Obj) else {}
    no_verdict = None if isinstance(asked.get("verdict"), OptionOf) else "unchecked"
    known = {
        "verdict": proof.verdict if proof else no_verdict,
        "report": "\n".join(report_lines(proof)) if proof else "",
    }
    return {name: value for name, value in known.items() if name in asked}
