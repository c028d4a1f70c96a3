"""Ask the model once: pass its deltas on, and account for what it used."""

import asyncio
from contextlib import aclosing, suppress

from elelem.engine.billing import estimated, failed_attempt
from elelem.engine.driver import Delta, Driver, Finish, ModelRequest, RawDelta
from elelem.engine.errors import ElelemError, ProviderError
from elelem.engine.events import Event, ReasoningDelta, Retrying, TextDelta, ToolCallDelta
from elelem.engine.hooks import Observers
from elelem.engine.messages import Message, well_formed
from elelem.engine.options import RunSetup
from elelem.engine.reply import ReplyDraft
from elelem.engine.transcript import RunTranscript
from elelem.engine.usage import FailedAttempt, Usage

_PIECES = (TextDelta, ReasoningDelta)
_Halves = dict[type[TextDelta | ReasoningDelta], str]


class ProviderCalls:
    """One run's calls to its driver."""

    def __init__(self, setup: RunSetup, transcript: RunTranscript, observers: Observers) -> None:
        self._driver, self._pricing = setup.driver, setup.profile.pricing
        self._max_argument_bytes = setup.options.get("max_argument_bytes", 1 << 20)
        self._transcript, self._state, self._observers = transcript, transcript.state, observers

    async def ask(self, request: ModelRequest) -> tuple[Message, Finish, float | None]:
        """The reply, how it ended, and what it cost."""
        state = self._state
        self._begin_reply()
        earlier_failures, state.finish_reason = len(state.failures), None
        try:
            await self._relay(request)
        except ProviderError as error:
            number = len(state.failures) - earlier_failures + 1
            self._record_failure(failed_attempt(error, request, self._deltas, number=number))
            raise
        except asyncio.CancelledError:
            # Unsigned reasoning and half calls are not kept.
            if said := "".join(self._draft.text).strip():
                state.text = said
                message = self._transcript.append(Message.assistant(said))
                with suppress(ElelemError):
                    await self._observers.checkpoint("message", message)
            raise
        finally:
            state.text = well_formed("".join(self._draft.text))
            state.reasoning = well_formed("".join(self._draft.reasoning))
        finish = self._draft.finish or Finish(None)
        state.rounds += 1
        state.usage += finish.usage
        state.finish_reason, state.model = finish.reason, finish.model or request.model
        billed = finish.usage
        if self._pricing and finish.cost is None and not billed.total_tokens:
            billed = estimated(request, self._deltas, billed)
        cost = self._charge(billed, finish.cost)
        return self._draft.message(self._transcript.call_ids), finish, cost

    def _begin_reply(self) -> None:
        self._draft = ReplyDraft(self._max_argument_bytes)
        self._deltas: list[Delta] = []

    async def _relay(self, request: ModelRequest) -> None:
        handlers, driver = self._observers.handlers, self._driver
        wants_raw = bool(handlers[RawDelta])
        halves: _Halves = {}
        try:
            async with aclosing(driver.stream(request)) as deltas:
                async for delta in deltas:
                    self._draft.add(delta)
                    self._deltas.append(delta)
                    kind = type(delta)
                    if kind is Retrying:
                        assert isinstance(delta, Retrying)
                        self._record_failure(delta.failure)
                        if delta.failure.streamed:  # what came so far is asked for anew
                            self._begin_reply()
                            halves.clear()
                    elif wants_raw and kind is not ToolCallDelta:
                        await handlers.emit(RawDelta(delta))
                    if handlers[kind]:
                        if isinstance(delta, _PIECES) and (halves or not delta.text.isascii()):
                            delta = _whole_characters(delta, halves)
                        assert isinstance(delta, Event)
                        await handlers.emit(delta)
                    if wants_raw and kind is ToolCallDelta:
                        await handlers.emit(RawDelta(delta))
            for piece, half in halves.items():
                await handlers.emit(piece(well_formed(half)))
        except ElelemError:
            raise
        except Exception as error:
            raise driver_fault(driver, error) from error

    def _record_failure(self, failure: FailedAttempt) -> None:
        self._state.failures += (failure,)
        if failure.usage.total_tokens or failure.cost:
            self._charge(failure.usage, failure.cost)

    def _charge(self, usage: Usage, reported: float | None) -> float | None:
        pricing, state = self._pricing, self._state
        cost = pricing.cost(usage) if pricing and reported is None else reported
        state.cost = None if cost is None or state.cost is None else state.cost + cost
        return cost


def driver_fault(driver: Driver, error: Exception) -> ProviderError:
    name = type(driver).__name__
    return ProviderError(f"the driver {name} raised {type(error).__name__}: {error}")


def _whole_characters(
    delta: TextDelta | ReasoningDelta, halves: _Halves
) -> TextDelta | ReasoningDelta:
    """A server may split a surrogate pair, and half of one can be neither printed nor encoded.

    So a first half waits in `halves` for the next piece of its kind.
    """
    kind = type(delta)
    text = halves.pop(kind, "") + delta.text
    if "\ud800" <= text[-1:] <= "\udbff":
        text, halves[kind] = text[:-1], text[-1]
    return kind(well_formed(text))
