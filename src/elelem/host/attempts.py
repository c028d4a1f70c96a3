"""An agent's attempts at one round: each is paid for, and one that failed may be made again."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from elelem.engine.billing import estimated, failed_attempt, has_output
from elelem.engine.driver import Delta, Driver, Finish, ModelRequest
from elelem.engine.errors import ElelemError, ProviderError
from elelem.engine.events import Retrying
from elelem.engine.profile import ModelProfile
from elelem.engine.provider_call import driver_fault
from elelem.engine.retry_policy import Outage, RetryPolicy
from elelem.engine.usage import FailedAttempt, Usage
from elelem.host.spending import Charge

# Servers have finish reasons of their own for an ordinary end. Only one like these means a cut.
_TROUBLE = (
    "abort|block|cancel|compact|cut|deadline|disconnect|error|exceed|exhaust|fail|filter|guardrail"
    "|incomplete|insufficient|interrupt|length|limit|malformed|max|other|overload|partial|paus"
    "|progress|prohibit|queue|recitation|refus|repetition|time|truncat|unexpected"
)


class Attempts(Driver):
    """What stands between the engine and a Session's driver.

    A `Retry` never repeats what it has delivered. An agent may, so this asks again for a reply that
    broke off, under that `Retry`'s policy. For a driver with no `Retry`, it does all the retrying.
    `pay` takes each attempt's charge, and gives its cost if that is at hand.
    """

    def __init__(self, inner: Driver, pay: Callable[[Charge], float | None]) -> None:
        self.inner, self._pay = inner, pay
        self.model, self.token_counter = inner.model, inner.token_counter
        self._answered = False

    def profile(self, model: str) -> ModelProfile:
        return self.inner.profile(model)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        own_policy = _policy_of(self.inner)
        outage = Outage(own_policy or RetryPolicy())
        while True:
            reply: list[Delta] = []
            is_paid = False
            try:
                async with aclosing(self.inner.stream(request)) as deltas:
                    async for delta in deltas:
                        if isinstance(delta, Retrying):
                            is_paid = True
                            delta = self._retried_within(request, delta.failure, outage)
                        elif isinstance(delta, Finish):
                            is_paid = self._answered = True
                            delta = self._finished(request, reply, delta)
                        else:
                            is_paid = False
                            reply.append(delta)
                        yield delta
                if not is_paid:
                    yield self._finished(request, reply, Finish(None))
                return
            except (asyncio.CancelledError, GeneratorExit):
                if not is_paid:
                    usage = estimated(request, reply, Usage())
                    self._pay(Charge(request.model, usage, is_whole=False))
                raise
            except _GivenUp:
                raise
            except ProviderError as error:
                streamed, delay = has_output(reply), None
                self._answered |= streamed
                if streamed or not own_policy:
                    delay = outage.delay_after(error, answered=self._answered, streamed=streamed)
                failure = failed_attempt(
                    error, request, reply, number=outage.failures, delay=delay or 0.0
                )
                failure = self._failed(request, failure)
                if delay is None:
                    raise
            except ElelemError:
                raise
            except Exception as error:
                raise driver_fault(self.inner, error) from error
            yield Retrying(failure)
            await asyncio.sleep(delay)

    def _retried_within(
        self, request: ModelRequest, failure: FailedAttempt, outage: Outage
    ) -> Retrying:
        """The `Retry` counts anew each time that it is asked, so the whole count is kept here."""
        failure, is_anew = self._failed(request, failure), failure.number <= outage.failures
        if not outage.goes_on_after(failure.delay) and is_anew:
            raise _GivenUp(failure.error, status=failure.status)
        return Retrying(replace(failure, number=outage.failures))

    def _failed(self, request: ModelRequest, failure: FailedAttempt) -> FailedAttempt:
        if not (failure.usage.total_tokens or failure.cost):
            return failure
        charge = Charge(request.model, failure.usage, failure.cost, is_whole=False)
        return replace(failure, cost=self._pay(charge))

    def _finished(self, request: ModelRequest, reply: list[Delta], finish: Finish) -> Finish:
        guess = None if finish.usage.total_tokens else estimated(request, reply, finish.usage)
        charge = Charge(request.model, finish.usage, finish.cost, guess=guess, served=finish.model)
        if finish.unknown_reason and not re.search(_TROUBLE, finish.unknown_reason.lower()):
            finish = replace(finish, reason="stop")
        return replace(finish, cost=self._pay(charge))


class _GivenUp(ProviderError):
    """The last failure, which has been paid for."""


def _policy_of(driver: object) -> RetryPolicy | None:
    """That of the outermost `Retry` among the drivers that wrap each other."""
    while driver is not None:
        if isinstance(policy := getattr(driver, "retry_policy", None), RetryPolicy):
            return policy
        driver = getattr(driver, "inner", None)
    return None
