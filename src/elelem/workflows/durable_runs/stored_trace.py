"""What a run has done so far, from its stored steps."""

import re
from collections import defaultdict
from collections.abc import Iterator

from elelem.agentlang import Trace
from elelem.agentlang.calls import TaskCall, WorkflowEvent, program_order
from elelem.workflows.durable_runs.questions import as_step
from elelem.workflows.durable_runs.records import StoredRun, StoredStep
from elelem.workflows.durable_runs.store import RunStore


def steps_of(store: RunStore, run: StoredRun) -> list[StoredStep]:
    """In the order of the program."""
    steps = {step.call.path: step for step in store.steps(run)}
    for question in store.questions(run.id):
        if question.answered and (step := as_step(question)):
            steps.setdefault(step.call.path, step)
    return [steps[path] for path in sorted(steps, key=program_order)]


def stored_trace(store: RunStore, run: StoredRun) -> Trace:
    """Tasks, and the parallel blocks around them. Calls of pipelines are not stored."""
    steps, spec = steps_of(store, run), run.spec
    events = [
        WorkflowEvent("pipeline_call", "", run.started, {"pipeline": spec.name, "args": spec.input})
    ]
    blocks: dict[str, list[tuple[str, StoredStep]]] = defaultdict(list)
    for step in steps:
        for branch in re.finditer(r"\.(\d+)/", step.call.path):
            blocks[step.call.path[: branch.start()]].append((branch[1], step))
    ends = []
    for path, inside in blocks.items():
        data = {"branch_count": len({branch for branch, _ in inside})}
        events.append(
            WorkflowEvent("parallel_start", path, min(s.started for _, s in inside), data)
        )
        ends.append(WorkflowEvent("parallel_end", path, max(s.ended for _, s in inside), data))
    events += [event for step in steps for event in _events(step)]
    for question in store.waiting(run.id):
        events.append(_start(question.call, question.asked))
    return Trace(sorted(events + ends[::-1], key=lambda event: event.timestamp))


def _start(call: TaskCall, when: float) -> WorkflowEvent:
    data = {"task": call.task, "args": call.args, "agent": call.agent}
    return WorkflowEvent("task_start", call.path, when, data)


def _events(step: StoredStep) -> Iterator[WorkflowEvent]:
    call, outcome = step.call, step.outcome
    yield _start(call, step.started)
    # Rounds from before a crash are older than the attempt that finished.
    yield from (
        WorkflowEvent(e.type, e.path, max(e.timestamp, step.started), e.data) for e in step.events
    )
    ended = max(step.ended, step.started)
    if outcome.error is None:
        yield WorkflowEvent(
            "task_end", call.path, ended, {"task": call.task, "result": outcome.value}
        )
    else:
        error = outcome.cause or outcome.error
        yield WorkflowEvent("task_error", call.path, ended, {"task": call.task, "error": error})
