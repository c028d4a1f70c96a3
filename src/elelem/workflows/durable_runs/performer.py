"""Turn a task call into a step that can be stored, in a runner or in a worker."""

import contextlib
import threading
import time
from typing import Any

import msgspec

from elelem.agentlang import Program
from elelem.agentlang.calls import TaskCall, WorkflowEvent
from elelem.agentlang.mock import needs_model
from elelem.agentlang.values import redacted
from elelem.host.host import Host
from elelem.workflows.durable_runs.records import StoredStep
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.options import RunOptions
from elelem.workflows.workflow_run import WorkflowRun

_KEPT_EVENTS = ("retry", "note", "usage")


class Performer:
    """Owns a WorkflowRun, and is its journal. `how` goes to the WorkflowRun."""

    def __init__(
        self,
        host: Host,
        store: RunStore,
        run_id: str,
        program: Program,
        options: RunOptions,
        **how: Any,
    ) -> None:
        self._host, self._store, self._run_id = host, store, run_id
        self._events: dict[str, list[WorkflowEvent]] = {}
        self._handlers = host.registry.get_task_handlers()
        self._lock = threading.Lock()
        how["observers"] = [self._keep, *how.get("observers", ())]
        self.workflow_run = WorkflowRun(host, program, options, run_id=run_id, journal=self, **how)

    def perform(self, call: TaskCall, *, approved: bool) -> Any:
        """A StoredStep as JSON data. Raises if this process is not equipped to try."""
        workflow_run = self.workflow_run
        task = workflow_run.program.declared.tasks[call.task]
        if (
            needs_model(task)
            and workflow_run.options.adapter != "mock"
            and call.task not in self._handlers
        ):
            with self._lock:  # a key that is missing here must not become the task's failure
                workflow_run.models.driver(
                    workflow_run.program.declared.agents.get(call.agent or "")
                )
        started = time.time()
        events: list[WorkflowEvent] = []
        self._events[call.path] = events
        try:
            with workflow_run.approved() if approved else contextlib.nullcontext():
                outcome = workflow_run.runner.perform(call)
        finally:
            self._events.pop(call.path, None)
        return self.stored(StoredStep(call, outcome, started, time.time(), events))

    def stored(self, value: Any) -> Any:
        return redacted(msgspec.to_builtins(value), self._host.redact)

    def load(self, key: str) -> str | None:
        path = key.partition(":")[2]
        if (saved := self._store.load_rounds(self._run_id, path)) is None:
            return None
        if (events := self._events.get(path)) == []:  # what earlier rounds cost still counts
            events += msgspec.convert(saved["events"], list[WorkflowEvent])
        return str(saved["messages"])

    def save(self, key: str, rounds: str) -> None:
        path = key.partition(":")[2]
        events = self.stored(self._events.get(path, []))
        self._store.save_rounds(self._run_id, path, {"messages": rounds, "events": events})

    def _keep(self, event: WorkflowEvent) -> None:
        if event.type in _KEPT_EVENTS and (events := self._events.get(event.path)) is not None:
            events.append(event)
