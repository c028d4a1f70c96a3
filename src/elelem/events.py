"""What a run announces. Subscribe with `request.on`, or read `request.stream`."""

from elelem.engine.driver import RawDelta
from elelem.engine.events import (
    AssistantMessage,
    Event,
    MessageInjected,
    ReasoningDelta,
    Retrying,
    RoundFinished,
    RoundStarted,
    TextDelta,
    ToolCallDelta,
    ToolFinished,
    ToolStarted,
)
from elelem.engine.run_events import RunFailed, RunFinished, RunStarted

__all__ = [
    "AssistantMessage",
    "Event",
    "MessageInjected",
    "RawDelta",
    "ReasoningDelta",
    "Retrying",
    "RoundFinished",
    "RoundStarted",
    "RunFailed",
    "RunFinished",
    "RunStarted",
    "TextDelta",
    "ToolCallDelta",
    "ToolFinished",
    "ToolStarted",
]
