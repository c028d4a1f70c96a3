"""Call the caller's code. Whatever it raises ends the run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from inspect import isawaitable
from typing import Any, Literal

from elelem.engine.errors import ElelemError, HookFailed
from elelem.engine.events import Event
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.state import RunState
from elelem.engine.state_json import encode
from elelem.engine.steps import Step

Handler = Callable[[Any], object]
Stage = Literal["message", "tool_start", "tool_end"]
_UNWRAPPED = nullcontext()


def hook_failure(name: str, error: BaseException) -> ElelemError:
    if isinstance(error, ElelemError):
        return error
    failure = HookFailed(f"the {name} hook raised {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure


async def call_hook(name: str, hook: Callable[..., Any], *args: Any) -> Any:
    try:
        value = hook(*args)
        if value is not None and isawaitable(value):  # None is usual, and the quicker test
            return await value
        return value
    except Exception as error:
        raise hook_failure(name, error)  # noqa: B904


class Handlers(dict[type, tuple[Handler, ...]]):
    """Each type of event's handlers, in the order in which they were registered."""

    def __init__(self, registered: tuple[tuple[type[Event], Handler], ...] = ()) -> None:
        self.registered = registered

    def __missing__(self, kind: type) -> tuple[Handler, ...]:
        self[kind] = tuple(handler for base, handler in self.registered if issubclass(kind, base))
        return self[kind]

    async def emit(self, event: Event) -> None:
        for handler in self[type(event)]:
            await call_hook(type(event).__name__, handler, event)


class Checkpoint:
    """A moment at which to save a run, as the `checkpoint` hook gets it.

    `message` is the one added, or the call's result.
    """

    def __init__(
        self, stage: Stage, state: RunState, message: Message | None, call: ToolCall | None
    ) -> None:
        self.stage, self.message, self.call, self._state = stage, message, call, state

    @property
    def result(self) -> ToolResult | None:
        """At `tool_end`, the result with its metadata."""
        calls = self._state.calls if self.call else ()
        return next((each.result for each in calls if self.call == each.call), None)

    def dumps(self) -> str:
        """The run at this moment, for `request.loads`. Call it before the hook returns."""
        return encode(self._state)


class Observers:
    """Whatever watches one run: its event handlers, and its `checkpoint` and `around` hooks."""

    def __init__(
        self,
        state: RunState,
        handlers: Handlers,
        checkpoint: Callable[[Checkpoint], object] | None,
        around: Callable[[Step], AbstractContextManager[object]] | None,
    ) -> None:
        self.handlers = handlers
        self._state, self._checkpoint, self._around = state, checkpoint, around

    async def checkpoint(
        self, stage: Stage, message: Message | None = None, call: ToolCall | None = None
    ) -> None:
        if self._checkpoint:
            moment = Checkpoint(stage, self._state, message, call and call.copy())
            await call_hook("checkpoint", self._checkpoint, moment)

    def around(self, step: Step) -> AbstractContextManager[object]:
        return self._around(step) if self._around else _UNWRAPPED
