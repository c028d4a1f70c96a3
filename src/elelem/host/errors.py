"""The errors with which a plugin ends a verb."""

from elelem.engine.errors import ElelemError

__all__ = ["HostError", "UsageError"]


class HostError(ElelemError):
    """An error that ends a verb with status 1 and one line, naming the cause and the way out."""


class UsageError(HostError):
    """A mistake in the command line, which ends a verb with status 2."""


class LimitReached(HostError):
    """The turn stops between rounds, so the conversation can go on from there."""
