"""What is stored of a run. A change to any of it, or to the order of steps, is a new FORMAT.

That number is in `durable/database.py`.
"""

from typing import Any, Literal

from msgspec import Struct

from elelem.agentlang.calls import Outcome, TaskCall, WorkflowEvent
from elelem.host.access import Question

State = Literal["running", "waiting", "stopped", "done", "failed", "cancelled"]


class Spec(Struct, frozen=True):
    """All that another process needs in order to go on with a run."""

    file: str
    text: str
    name: str
    input: dict[str, Any]
    adapter: str | None
    workers: int
    queue: bool
    root: str
    token: str  # tells this run from a deleted one of the same id
    directory: str  # the working directory
    flags: dict[str, Any]
    handled: list[str]  # the tasks that plugins answer, which no stand-in may answer later

    @property
    def turn(self) -> str:
        """Names all that the run changes, in whichever process, for `diff` and `undo`."""
        return f"run {self.token}"


class StoredRun(Struct, frozen=True):
    id: str
    spec: Spec
    started: float
    outcome: Outcome | None
    cancelled: bool


class StoredStep(Struct, frozen=True):
    """A finished task call. `events` are its notes, failed attempts and usage."""

    call: TaskCall
    outcome: Outcome
    started: float
    ended: float
    events: list[WorkflowEvent] = []


class Order(Struct, frozen=True):
    """A task call, as a worker gets it."""

    run_id: str
    token: str
    call: TaskCall
    flags: dict[str, Any]
    adapter: str | None
    approved: bool


class StoredQuestion(Struct, frozen=True):
    """A `Question`, with the task call that it holds up and the times of asking and answering."""

    question: Question
    call: TaskCall
    asked: float
    answered: float | None
