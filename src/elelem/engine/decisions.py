"""What can be decided about a tool call."""

from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from elelem.engine.messages import ToolResult


class Allow(Struct, frozen=True, tag="allow"):
    """The decision to run a call, with other `arguments` if they are given."""

    arguments: dict[str, Any] | None = None


class Deny(Struct, frozen=True, tag="deny"):
    """The decision not to run a call. The model gets `reason` as an error result."""

    reason: str = "tool call denied"


class Answer(Struct, frozen=True, tag="answer"):
    """The decision to give a call this result, without running it.

    `result` is anything that a tool could return.
    """

    result: Any

    def __post_init__(self) -> None:
        force_setattr(self, "result", ToolResult.of(self.result))


class Ask(Struct, frozen=True):
    """A `review` hook's decision to pause the run for a call, showing it with these `arguments`."""

    arguments: dict[str, Any] | None = None


Decision = Allow | Deny | Answer
