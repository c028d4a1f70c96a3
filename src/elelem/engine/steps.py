"""What the `around` hook wraps. A step's outcome is filled in before its block ends."""

from typing import Any

from msgspec import Struct

from elelem.engine.driver import Finish, ModelRequest
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.response import Response


class RunStep(Struct):
    """A run, from its start or a resumption to its end or next pause."""

    model: str
    response: Response[Any] | None = None


class RoundStep(Struct):
    """One request to the model, and its reply."""

    request: ModelRequest
    reply: Message | None = None
    finish: Finish | None = None


class ToolStep(Struct):
    """One tool call, and its result.

    `name` is the tool's own, whatever alias was called. A call that pauses has no result.
    """

    name: str
    call: ToolCall
    result: ToolResult | None = None


Step = RunStep | RoundStep | ToolStep
