"""Asks a model for one function at a time, and makes candidates of what it changes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from msgspec import Struct


class Sample(Struct, frozen=True):
    """One request. The reply is to begin with `opening`, and to end at `stop`."""

    prompt: str
    opening: str
    stop: str
    temperature: float
    seed: int
    max_tokens: int


Model = Callable[[Sample], Awaitable[str]]


class Sampler:
    def __init__(self, model, diagnosis, code, task):
        pass
