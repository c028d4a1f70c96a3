"""Asks a model for one function at a time, and makes candidates of what it changes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Awaitable, Callable, Iterator
from difflib import SequenceMatcher

from msgspec import Struct

from elelem.proof.locating.project_code import ProjectCode
from elelem.repair import prompts
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis
from elelem.repair.prompts import Excerpt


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
