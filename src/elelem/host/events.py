"""What a Session announces, beside the engine's events. A plugin may add kinds of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from elelem.engine.events import Event
from elelem.engine.messages import Message, ToolCall
from elelem.engine.usage import Usage
from elelem.host.access import Question, UserAnswer
from elelem.proof.verdict import Finding, Proof
from elelem.workspace.change import FileChange
from elelem.workspace.shell import CommandResult

__all__ = [
    "ApprovalAsked",
    "ApprovalDecided",
    "CheckFinished",
    "CheckJudged",
    "CheckStarted",
    "ChildEvent",
    "Compacted",
    "Finding",
    "FirstCheckFinished",
    "FirstCheckStarted",
    "JudgingStep",
    "MessageSaved",
    "Notice",
    "PlanChanged",
    "PlanStep",
    "Proof",
    "ReplyDiscarded",
    "TaskStarted",
    "ToolOutput",
    "TurnFinished",
    "TurnResult",
    "TurnStarted",
    "event_from_json",
    "event_to_json",
]

Status = Literal["done", "waiting", "check_failed", "blocked", "stopped", "interrupted", "failed"]
StepStatus = Literal["pending", "in_progress", "completed"]
_EXIT_STATUS = {"done": 0, "waiting": 3, "check_failed": 4, "interrupted": 130}


class TurnResult(Struct, frozen=True, kw_only=True):
    """How a turn ended.

    `changes` were seen on disk, whatever the model claimed, and `notes` tell of changes that they
    do not show, such as to branches or installed packages. `stopped` is by a limit, and
    `blocked` is by the model, for the `reason` that it gave. `proof` is the latest verdict
    of the check, and `check_passed` says whether that is `proven` or `unbroken`. `cost` is in US
    dollars, with broken replies, summaries and sub-agents. It is None if it is not known.
    """

    status: Status
    text: str = ""
    value: Any = None
    reason: str = ""
    waiting: tuple[Question, ...] = ()
    changes: tuple[FileChange, ...] = ()
    notes: tuple[str, ...] = ()
    check_passed: bool | None = None
    proof: Proof | None = None
    rounds: int = 0
    usage: Usage = Usage()
    cost: float | None = None
    conversation: str = ""

    @property
    def exit_status(self) -> int:
        """What `elelem ask` exits with."""
        return _EXIT_STATUS.get(self.status, 1)


class TurnStarted(Event, frozen=True):
    """A turn has begun. `prompt` is empty if it goes on from a decision."""

    prompt: str


class TurnFinished(Event, frozen=True):
    """A turn has ended, in whatever way, even if it then raises."""

    result: TurnResult


class MessageSaved(Event, frozen=True):
    """A message has joined the conversation."""

    message: Message


class ToolOutput(Event, frozen=True):
    """Live output of a command. `call` is None for the check."""

    call: ToolCall | None
    text: str


class ReplyDiscarded(Event, frozen=True):
    """The text streamed in this round broke off. It is not in the history, and is asked anew."""

    reason: str


class ApprovalAsked(Event, frozen=True):
    """A question of any kind waits for a person."""

    question: Question


class ApprovalDecided(Event, frozen=True):
    """A question has been answered or withdrawn."""

    question: Question

    @property
    def answer(self) -> UserAnswer | None:
        """The person's answer, or None if the question was withdrawn or nobody answered."""
        return self.question.answer


class FirstCheckStarted(Event, frozen=True):
    """The check runs before the model is asked, to see what fails."""

    command: str


class FirstCheckFinished(Event, frozen=True):
    """That first run has ended. However it ended, the turn goes on."""

    command: str
    result: CommandResult


class CheckStarted(Event, frozen=True):
    """The model says that it is done, so the check runs."""

    command: str


class CheckFinished(Event, frozen=True):
    """The check has ended. If it failed and `retries_left` is not 0, the model goes on."""

    command: str
    result: CommandResult
    retries_left: int


class JudgingStep(Event, frozen=True):
    """More is needed for a verdict, such as a run of the old tests on the new code."""

    text: str


class CheckJudged(Event, frozen=True):
    """The verdict is in. If it is not `ok` and `retries_left` is not 0, the model goes on."""

    proof: Proof
    retries_left: int


class Compacted(Event, frozen=True):
    """The older part of the history has been replaced by a summary."""

    tokens_before: int
    tokens_after: int


class Notice(Event, frozen=True):
    """Something that the user should be told."""

    text: str
    level: Literal["info", "warning"] = "info"


class PlanStep(Struct, frozen=True):
    """One step of the model's plan."""

    content: str
    status: StepStatus


class PlanChanged(Event, frozen=True):
    """The whole plan: after a `todo` call, or when a turn starts with another than the last."""

    steps: tuple[PlanStep, ...]


class TaskStarted(Event, frozen=True):
    """A `task` call has its sub-agent, whose events follow as `ChildEvent`s with this `child`.

    `together` is how many calls run side by side, this one included. Their labels differ.
    """

    call_id: str
    child: str
    label: str
    agent: str
    together: int


class ChildEvent(Event, frozen=True):
    """An event of a sub-agent's Session."""

    child: str
    event: Event


def event_to_json(event: Event) -> dict[str, Any]:
    """An event as the object that `--json` prints, with its class in snake case as `type`."""
    if isinstance(event, ChildEvent):
        fields = {"child": event.child, "event": event_to_json(event.event)}
    else:
        fields = msgspec.to_builtins(event, enc_hook=str)
    return {"type": _json_name(type(event).__name__), **fields}


def event_from_json(data: Mapping[str, Any]) -> Event:
    """The event that `event_to_json` was given. A plugin's own class must have been imported."""
    known = {_json_name(kind.__name__): kind for kind in _kinds_of(Event)}
    if (kind := known.get(data.get("type", ""))) is None:
        raise ValueError(f"no event of the type {data.get('type')!r} is known")
    if kind is ChildEvent:
        return ChildEvent(data["child"], event_from_json(data["event"]))
    return msgspec.convert(data, kind, dec_hook=_as_path)


@functools.cache
def _json_name(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_name).lower()


def _kinds_of(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds_of(kind)


def _as_path(kind: type, value: Any) -> Path:
    if kind is not Path:
        raise NotImplementedError(f"{kind.__name__} has no JSON form")
    return Path(value)
