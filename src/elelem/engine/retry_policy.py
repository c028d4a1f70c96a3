"""Whether a failed round is tried again, and after how long."""

import time

from msgspec import Struct

from elelem.engine.errors import ProviderError
from elelem.engine.log import note

OVERLOAD_CODES = (
    *("overloaded", "overloaded_error", "server_is_overloaded", "server_overloaded", "slow_down"),
    *("service_unavailable", "service_unavailable_error", "UNAVAILABLE"),
    "serviceUnavailableException",
)
_QUICK_RETRIES = 3  # after these, a server that asks for no wait gets one all the same
_SHARE_AFTER_A_CUT = 0.2  # of the back-off: a server that was just replying is probably still up


class RetryPolicy(Struct, frozen=True, kw_only=True):
    """The options of `Retry`. The defaults here are the agent's."""

    attempts: int = 4
    first_delay: float = 0.5
    max_delay: float = 15.0
    jitter: bool = True
    respect_retry_after: bool = True
    max_retry_after: float = 600.0
    patience: float = 600.0


class Outage:
    """The failures of one round so far."""

    def __init__(self, policy: RetryPolicy) -> None:
        self.failures = 0
        self._policy, self._backoff = policy, policy.first_delay
        self._in_a_row = 0  # of the failures that were no overload
        self._began = self._waited = 0.0

    def delay_after(self, error: ProviderError, *, answered: bool, streamed: bool) -> float | None:
        """The seconds to wait, or None to give up. `answered`: the server has replied before."""
        policy, overloaded = self._policy, is_overload(error, answered=answered)
        self._in_a_row = 0 if overloaded else self._in_a_row + 1
        asked = error.retry_after if policy.respect_retry_after else None
        if not error.transient or self._in_a_row >= policy.attempts:
            return None
        if asked is None:
            delay = self._jittered() * (_SHARE_AFTER_A_CUT if streamed and not overloaded else 1)
        elif asked > policy.max_retry_after:
            note("retry_after_too_long", f"the server asked for {asked:g} s")
            return None
        else:
            delay = asked if self.failures < _QUICK_RETRIES else max(asked, min(self._backoff, 1))
        return delay if self.goes_on_after(delay) else None

    def goes_on_after(self, delay: float) -> bool:
        """Count a failure and its wait. False if the attempts and the patience are both used up."""
        policy, now = self._policy, time.monotonic()
        self._began = self._began or now
        lasted = max(self._waited, now - self._began)
        self.failures += 1
        self._waited += delay
        self._backoff = min(self._backoff * 2, policy.max_delay)
        return self.failures < policy.attempts or lasted < policy.patience

    def _jittered(self) -> float:
        import random

        return self._backoff * (1 + random.random()) / 2 if self._policy.jitter else self._backoff


def is_overload(error: ProviderError, *, answered: bool) -> bool:
    """A gateway's 502 or 504 may just as well mean a wrong address, until a reply has come."""
    statuses = (502, 503, 504, 529) if answered else (503, 529)
    is_busy = error.status in statuses or error.code in OVERLOAD_CODES
    return is_busy or error.transient == "rate_limited"
