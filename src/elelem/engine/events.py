"""What a run announces as it goes. Each of these is plain data, which JSON can carry.

The events that begin and end a run are in `run_events`, as they hold a response or an error.
"""

from msgspec import Struct

from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.usage import FailedAttempt, Usage


class Event(Struct, frozen=True):
    """The base class of events. A handler for it gets them all."""


class RoundStarted(Event, frozen=True):
    """A request is about to go to the model. Rounds count from 0."""

    round: int
    model: str


class Retrying(Event, frozen=True):
    """An attempt failed, and another follows after `failure.delay` seconds."""

    failure: FailedAttempt


class ToolCallDelta(Event, frozen=True):
    """A fragment of a tool call has arrived.

    `index` counts calls. A fragment without one continues the latest call.
    """

    index: int | None = None
    id: str = ""
    name: str = ""
    arguments: str = ""


class ReasoningDelta(Event, frozen=True):
    """A piece of the model's reasoning has arrived."""

    text: str


class TextDelta(Event, frozen=True):
    """A piece of the reply's text has arrived."""

    text: str


class AssistantMessage(Event, frozen=True):
    """The model's reply is whole."""

    message: Message


class RoundFinished(Event, frozen=True):
    """A round has ended, having used these tokens.

    `usage` and `cost` are this round's, `total_usage` the run's, `model` the one that served.
    """

    round: int
    model: str
    usage: Usage
    total_usage: Usage
    cost: float | None
    call_count: int
    finish_reason: str | None


class ToolStarted(Event, frozen=True):
    """A tool call is about to be handled, even if only to be denied."""

    call: ToolCall


class ToolFinished(Event, frozen=True):
    """A tool call has its result."""

    call: ToolCall
    result: ToolResult


class MessageInjected(Event, frozen=True):
    """A tool has added a message after the round's results."""

    message: Message
