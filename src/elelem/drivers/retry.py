"""Try a round again when it failed in a way that waiting can cure."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from elelem.drivers.decorator import Decorator
from elelem.engine.billing import failed_attempt
from elelem.engine.driver import Delta, Driver, ModelRequest
from elelem.engine.errors import InvalidRetryConfig, ProviderError
from elelem.engine.events import Retrying
from elelem.engine.retry_policy import Outage, RetryPolicy


class Retry(Decorator):
    """Retries transient failures, but never once part of the reply has been delivered.

    The wait, in seconds, doubles from `first_delay` to `max_delay`. A server's Retry-After replaces
    it in full; one above `max_retry_after` raises the error at once instead. Overload and rate
    limits are tried beyond `attempts`, until they have lasted `patience` seconds.
    """

    def __init__(
        self,
        inner: Driver,
        *,
        attempts: int = 3,
        first_delay: float = 0.25,
        max_delay: float = 5.0,
        jitter: bool = True,
        respect_retry_after: bool = True,
        max_retry_after: float = 120.0,
        patience: float = 0.0,
    ) -> None:
        if attempts < 1:
            raise InvalidRetryConfig("attempts counts the first try too, so it is at least 1")
        if not (0 <= first_delay <= max_delay and max_retry_after >= 0 and patience >= 0):
            raise InvalidRetryConfig("no delay may be negative, nor max_delay below first_delay")
        if patience and not first_delay:
            raise InvalidRetryConfig("with patience, first_delay must be above 0")
        super().__init__(inner)
        self.retry_policy = RetryPolicy(
            attempts=attempts,
            first_delay=first_delay,
            max_delay=max_delay,
            jitter=jitter,
            respect_retry_after=respect_retry_after,
            max_retry_after=max_retry_after,
            patience=patience,
        )
        self._answered = False

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        outage = Outage(self.retry_policy)
        while True:
            delivered = False
            try:
                async with aclosing(self.inner.stream(request)) as deltas:
                    async for delta in deltas:
                        if not isinstance(delta, Retrying):
                            delivered = self._answered = True
                        yield delta
                return
            except ProviderError as error:
                if delivered:
                    raise
                delay = outage.delay_after(error, answered=self._answered, streamed=False)
                if delay is None:
                    raise
                failure = failed_attempt(error, request, (), number=outage.failures, delay=delay)
            yield Retrying(failure)
            await asyncio.sleep(delay)
