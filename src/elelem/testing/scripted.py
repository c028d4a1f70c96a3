"""A driver that says what it is told to."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, ClassVar, Literal

from msgspec import Struct

from elelem.engine.capabilities import check_content, check_params
from elelem.engine.driver import Delta, Driver, Finish, FinishReason, ModelRequest, TokenCounter
from elelem.engine.errors import ProviderError
from elelem.engine.events import ReasoningDelta, TextDelta, ToolCallDelta
from elelem.engine.history_rules import validate
from elelem.engine.messages import ToolCall
from elelem.engine.profile import ModelProfile
from elelem.engine.usage import Usage


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script. The driver numbers it: call_1, call_2 and so on."""
    return ToolCall("", name, arguments)


class Turn(Struct, frozen=True):
    """One scripted reply.

    `deltas` go out as they are, after the rest. `error` is raised after those.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    deltas: Sequence[Delta] = ()
    usage: Usage = Usage()
    finish: FinishReason | Literal["auto"] | None = "auto"
    error: BaseException | None = None
    delay: float = 0.0


TurnLike = Turn | str | ToolCall | Sequence[ToolCall] | BaseException


class ScriptedDriver(Driver):
    """A driver that gives scripted replies, one turn a round, and keeps its `requests`.

    A turn is a `Turn`, text, a call, a list of calls, an exception to raise, or a function that
    makes one of those from the request.
    """

    current: ClassVar[ScriptedDriver | None] = None

    def __init__(
        self,
        *turns: TurnLike | Callable[[ModelRequest], TurnLike],
        model: str = "mock-model",
        models: Sequence[str] | None = None,
        profile: ModelProfile | None = None,
        token_counter: TokenCounter | None = None,
    ) -> None:
        self.model, self.token_counter = model, token_counter
        self.turns = deque(turns)
        self.requests: list[ModelRequest] = []
        self.streamed: list[bool] = []
        self._models = [model] if models is None else list(models)
        self._profile = profile or ModelProfile(images=False, audio=False, documents=False)
        self._serials = count(1)

    @contextmanager
    def installed(self) -> Iterator[ScriptedDriver]:
        """Be `ScriptedDriver.current` for a while, where an application's wiring can find it."""
        previous, ScriptedDriver.current = ScriptedDriver.current, self
        try:
            yield self
        finally:
            ScriptedDriver.current = previous

    def profile(self, model: str) -> ModelProfile:
        """The profile that it was given, which by default allows everything but media."""
        return self._profile

    async def list_models(self) -> list[str]:
        """The `models` that it was given, or else its one model."""
        return list(self._models)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        """Yield the script's next turn."""
        await asyncio.sleep(0)  # a cancellation lands here, as it would on a socket
        validate(request.messages)
        check_params(request.model, self._profile, request.params, request.tools)
        check_content(request.model, self._profile, request.messages)
        self.requests.append(request)
        self.streamed.append(request.streaming is not False and self._profile.streaming)
        if not self.turns:
            raise ProviderError(f"the script has no turn left for request {len(self.requests)}")
        step = self.turns.popleft()
        turn = _turn(step(request) if callable(step) else step)
        if turn.delay:
            await asyncio.sleep(turn.delay)
        if turn.reasoning:
            yield ReasoningDelta(turn.reasoning)
        if turn.text:
            yield TextDelta(turn.text)
        for index, made in enumerate(turn.calls):
            call_id = made.id or f"call_{next(self._serials)}"
            yield ToolCallDelta(index, call_id, made.name, json.dumps(made.arguments))
        for delta in turn.deltas:
            yield delta
        if turn.error:
            raise turn.error
        if not any(isinstance(delta, Finish) for delta in turn.deltas):
            called = turn.calls or any(isinstance(d, ToolCallDelta) for d in turn.deltas)
            natural: FinishReason = "tool_calls" if called else "stop"
            yield Finish(natural if turn.finish == "auto" else turn.finish, turn.usage)


def _turn(step: TurnLike) -> Turn:
    match step:
        case Turn():
            return step
        case str():
            return Turn(step)
        case ToolCall():
            return Turn(calls=[step])
        case BaseException():
            return Turn(error=step)
    return Turn(calls=step)
