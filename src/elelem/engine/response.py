"""A run that has stopped: finished, or waiting for decisions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from elelem.base.threads import run_blocking
from elelem.engine.decisions import Decision
from elelem.engine.errors import AlreadyResumed, InvalidRequest
from elelem.engine.messages import Message, ToolCall
from elelem.engine.state import RunState
from elelem.engine.usage import Usage

if TYPE_CHECKING:
    from elelem.engine.event_stream import EventStream, Listener

T = TypeVar("T")
UserInput = str | Message | Iterable[str | Message] | None


class Resumable(Protocol):
    """What a response needs of the run that it may resume."""

    def check_resumption(
        self,
        waiting: Sequence[ToolCall],
        decisions: Mapping[str, Decision],
        messages: Sequence[Message],
    ) -> None: ...

    def decide(self, decisions: Mapping[str, Decision], messages: Sequence[Message]) -> None: ...

    async def advance(self, listener: Listener | None = None) -> Response[Any]: ...


class Response(Generic[T]):
    """A run that has stopped: finished, or waiting for decisions on its `tool_calls`.

    `text`, `reasoning` and `finish_reason` are the last round's; the rest is the whole run's.

    `usage` covers the attempts that succeeded and `wasted` those in `failures`. `cost` covers both,
    and is None when there are no prices and the provider reports none.
    """

    def __init__(
        self,
        state: RunState,
        *,
        value: T,
        cost: float | None,
        tool_calls: list[ToolCall],
        dumps: Callable[[], str],
        run: Resumable | None,
    ) -> None:
        self.text, self.reasoning = state.text, state.reasoning
        self.finish_reason, self.finished = state.finish_reason, state.finished
        self.model, self.rounds, self.pause_id = state.model, state.rounds, state.pause_id
        self.usage, self.failures, self.injections = state.usage, state.failures, state.injections
        self.cost, self.tool_calls = cost, tool_calls
        self._state, self._value, self._dumps = state, value, dumps
        # Taking the run out of a list is atomic, so a race to resume has one winner.
        self._unclaimed = [run] if run else []

    @property
    def messages(self) -> list[Message]:
        """The conversation to go on with, which is a valid history unless calls are pending."""
        state = self._state
        if state.untrimmed and state.untrimmed.only_dropped:
            return [*state.messages[: state.seeded], *state.own_messages, *self._unrecorded()]
        return [*state.messages, *self._unrecorded()]

    @property
    def new_messages(self) -> list[Message]:
        """What to add to a stored history: the prompt and all that followed, without injections."""
        own = (*self._state.own_messages, *self._unrecorded())
        return [each for each in own if not each.injection]

    def _unrecorded(self) -> list[Message]:
        """A checkpoint can fall between the last call's end and the recording of the results."""
        state = self._state
        if any(each.result is None for each in state.calls):
            return []
        return [*(each.result_message() for each in state.calls), *state.queued]

    @property
    def value(self) -> T:
        """The answer of `run_into`."""
        if not self.finished:
            raise InvalidRequest("there is no value until the run has finished; resume it first")
        return self._value

    @property
    def wasted(self) -> Usage:
        """The tokens of the attempts that failed."""
        return sum((failure.usage for failure in self.failures), Usage())

    @property
    def billed(self) -> Usage:
        """The tokens of every attempt, failed or not."""
        return self.usage + self.wasted

    def dumps(self) -> str:
        """The run as versioned JSON for `request.loads`, with no key, code or `context` in it."""
        return self._dumps()

    def resume(self, decisions: Mapping[str, Decision], *, messages: UserInput = ()) -> Response[T]:
        """Decide every pending call and go on. `messages` follow the calls' results."""
        return run_blocking(self.aresume(decisions, messages=messages))

    async def aresume(
        self, decisions: Mapping[str, Decision], *, messages: UserInput = ()
    ) -> Response[T]:
        """The async form of `resume`."""
        return await self._claim(decisions, messages).advance()

    def stream(
        self, decisions: Mapping[str, Decision], *, messages: UserInput = ()
    ) -> EventStream[T]:
        """Resume, and read the events with `async for`."""
        from elelem.engine.event_stream import EventStream

        return EventStream(self._claim(decisions, messages).advance)

    def _claim(self, decisions: Mapping[str, Decision], messages: UserInput) -> Resumable:
        given = [messages] if isinstance(messages, str | Message) else messages or ()
        added = [Message.user(each) if isinstance(each, str) else each for each in given]
        try:
            self._unclaimed[0].check_resumption(self._state.waiting, decisions, added)
            run = self._unclaimed.pop()
        except IndexError:
            if self.finished:
                raise AlreadyResumed("this run has finished; go on with history=") from None
            raise AlreadyResumed("this response was already resumed, or its run failed") from None
        run.decide(decisions, added)
        return run

    def __repr__(self) -> str:
        calls = [call.name for call in self.tool_calls]
        return f"Response(text={self.text[:200]!r}, tool_calls={calls}, usage={self.usage})"
