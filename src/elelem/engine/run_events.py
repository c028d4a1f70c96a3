"""The events that begin and end a run."""

from typing import Any

from elelem.engine.driver import ToolSpec
from elelem.engine.errors import ElelemError
from elelem.engine.events import Event
from elelem.engine.messages import Message
from elelem.engine.response import Response


class RunStarted(Event, frozen=True):
    """A run is about to send its first request, with these messages and tools."""

    model: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]


class RunFinished(Event, frozen=True):
    """A run has ended with an answer. A pause does not send this."""

    response: Response[Any]


class RunFailed(Event, frozen=True):
    """A run has ended with an error, whose `partial` is the run so far."""

    error: ElelemError
