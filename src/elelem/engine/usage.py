"""Token counts, and what they cost."""

from __future__ import annotations

from operator import add

from msgspec import Struct
from msgspec.structs import astuple, force_setattr

from elelem.engine.messages import well_formed


class Usage(Struct, frozen=True, omit_defaults=True):
    """The tokens that one or more rounds used.

    Cache counts are part of the input, long writes of the writes, reasoning of the output.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_long_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(add, astuple(self), astuple(other)))


class Pricing(Struct, frozen=True, kw_only=True):
    """Prices per million tokens, in any one currency."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_long: float | None = None
    long_context_threshold: int | None = None
    long_context_input: float | None = None
    long_context_output: float | None = None

    def cost(self, usage: Usage) -> float:
        """The cost of one round. Summed usage would cross the long-context threshold wrongly."""
        input_rate, output_rate = self.input, self.output
        threshold = self.long_context_threshold
        if threshold is not None and usage.input_tokens > threshold:
            input_rate = _rate(self.long_context_input, input_rate)
            output_rate = _rate(self.long_context_output, output_rate)
        write_rate = _rate(self.cache_write, input_rate)
        return (
            (usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens) * input_rate
            + usage.cache_read_tokens * _rate(self.cache_read, input_rate)
            + (usage.cache_write_tokens - usage.cache_write_long_tokens) * write_rate
            + usage.cache_write_long_tokens * _rate(self.cache_write_long, write_rate)
            + usage.output_tokens * output_rate
        ) / 1_000_000


def _rate(given: float | None, fallback: float) -> float:
    return fallback if given is None else given


class FailedAttempt(Struct, frozen=True, kw_only=True):
    """A call to the provider that failed.

    `delay` is the wait before the next attempt, and 0 if none followed. `usage` is estimated if the
    reply broke off. `cost` is what the provider reported; in a Session, any cost that is at hand.
    """

    number: int
    reason: str | None
    error: str
    status: int | None = None
    delay: float = 0.0
    streamed: bool = False
    usage: Usage = Usage()
    cost: float | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "error", well_formed(self.error))
