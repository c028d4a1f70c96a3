"""What a run announces as it goes. Each of these is plain data, which JSON can carry.

The events that begin and end a run are in `run_events`, as they hold a response or an error.
"""

from msgspec import Struct

from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.usage import FailedAttempt, Usage


class Event(Struct, frozen=True):
    """The base class: a handler for it gets every event."""


class RoundStarted(Event, frozen=True):
    round: int
    model: str


class Retrying(Event, frozen=True):
    """An attempt failed, and another follows after `failure.delay` seconds."""

    failure: FailedAttempt


class ToolCallDelta(Event, frozen=True):
    """A fragment of a call. `index` counts calls; without one it continues the latest call."""

    index: int | None = None
    id: str = ""
    name: str = ""
    arguments: str = ""


class ReasoningDelta(Event, frozen=True):
    text: str


class TextDelta(Event, frozen=True):
    text: str


class AssistantMessage(Event, frozen=True):
    message: Message


class RoundFinished(Event, frozen=True):
    """`usage` and `cost` are this round's, `total_usage` the run's, `model` the one that served."""

    round: int
    model: str
    usage: Usage
    total_usage: Usage
    cost: float | None
    call_count: int
    finish_reason: str | None


class ToolStarted(Event, frozen=True):
    call: ToolCall


class ToolFinished(Event, frozen=True):
    call: ToolCall
    result: ToolResult


class MessageInjected(Event, frozen=True):
    message: Message
