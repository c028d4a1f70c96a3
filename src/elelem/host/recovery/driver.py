"""The driver that a turn's engine sees: it sends less when the server will not take it all."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.engine.driver import Delta, Driver, Finish, ModelRequest
from elelem.engine.errors import ElelemError, ProviderError
from elelem.engine.events import Retrying
from elelem.engine.profile import ModelProfile
from elelem.engine.usage import FailedAttempt
from elelem.host.recovery.left_out import LeftOut
from elelem.host.recovery.refusals import FILTERED, may_be_the_history

if TYPE_CHECKING:
    from collections.abc import Awaitable

    Mend = Callable[[Driver, ModelRequest, ElelemError], Awaitable[list[Delta] | None]]

_GATEWAY_STATUSES = (502, 503, 504)
_GATEWAY_FAILURES_BEFORE_A_LOOK = 4


class RecoveringDriver(Driver):
    """`mend` gives the whole reply to a smaller request, or None. `accepted` hears of a reply."""

    def __init__(
        self, inner: Driver, left_out: LeftOut, mend: Mend, accepted: Callable[[], Awaitable[None]]
    ) -> None:
        self.inner, self._left_out, self._mend, self._accepted = inner, left_out, mend, accepted
        self.model, self.token_counter = inner.model, inner.token_counter
        self.known_refusal: ProviderError | None = None  # of the next request, so it is not sent

    def profile(self, model: str) -> ModelProfile:
        """The history keeps its media, for a model that reads them."""
        return replace(self.inner.profile(model), images=True, audio=True, documents=True)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        messages = self._left_out.for_sending(request.messages)
        sent = request if messages is request.messages else replace(request, messages=(*messages,))
        has_output, reply = False, None
        refusal: ElelemError | None = None
        finish: Finish | None = None
        known, self.known_refusal = self.known_refusal, None
        try:
            if known:
                raise known
            async with aclosing(self.inner.stream(sent)) as deltas:
                async for delta in deltas:
                    if isinstance(delta, Finish):
                        finish = delta
                        continue
                    has_output = not isinstance(delta, Retrying)
                    yield delta
                    if isinstance(delta, Retrying) and _may_be_no_overload(delta.failure, sent):
                        refusal = _error_of(delta.failure)
                        if reply := await self._mend(self.inner, request, refusal):
                            break
        except ElelemError as error:
            refusal = error
            reply = (
                await self._mend(self.inner, request, error) if may_be_the_history(error) else None
            )
            if reply is None:
                raise
        if finish and finish.reason == FILTERED:
            refusal = ProviderError(
                "the provider's content filter stopped the reply", code=FILTERED
            )
            reply = await self._mend(self.inner, request, refusal)
        if reply and has_output:  # what was shown is void
            yield Retrying(FailedAttempt(number=1, reason=None, error=str(refusal), streamed=True))
        await self._accepted()
        for delta in reply or ([finish] if finish else []):
            yield delta


def _may_be_no_overload(failure: FailedAttempt, request: ModelRequest) -> bool:
    """A gateway says the same when an image brings its server down, and waiting takes minutes."""
    if failure.status not in _GATEWAY_STATUSES or failure.number != _GATEWAY_FAILURES_BEFORE_A_LOOK:
        return False
    return any(message.parts for message in request.messages)


def _error_of(failure: FailedAttempt) -> ProviderError:
    return ProviderError(failure.error, status=failure.status, transient="server_error")
