"""What the Python probe reports of the lines that tests run, and of changes that it has tried."""

import contextlib
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct

# `stopped`: its first test ran out of time, which a longer limit might change.
# `not loaded`: the code that it changes could not be found in memory.
TrialOutcome = Literal["passed", "failed", "stopped", "not loaded"]


class FailingTrace(Struct, frozen=True, tag="failing"):
    """Paths are from the project's root. `frames` end where the error was raised."""

    test: str = ""
    seconds: float = 0  # of processor time, while it was traced
    lines: dict[str, tuple[int, ...]] = {}
    modules: tuple[str, ...] = ()
    message: str = ""
    frames: tuple[tuple[str, int], ...] = ()
    statement: str = ""  # the example that failed, in a doctest
    values: dict[str, str] = {}  # of the test's own variables
    compared: tuple[str, ...] = ()  # the two sides of the assertion
    never_ends: bool = False
    waited: float = 0  # seconds on top of those, as in a sleep


class LoadingTrace(FailingTrace, frozen=True, tag="loading"):
    """What a Python ran before its first test, or all that it ran if it had no test runner."""


class PassingTrace(Struct, frozen=True, tag="passing"):
    """It has only the lines of functions that a failing test runs too."""

    test: str
    seconds: float
    lines: dict[str, tuple[int, ...]]
    passes_again: bool
    waited: float = 0


class _Trial(Struct, tag="trial"):
    number: int
    outcome: TrialOutcome


class Traces(Struct, frozen=True):
    failing: tuple[FailingTrace, ...] = ()
    passing: tuple[PassingTrace, ...] = ()
    loading: tuple[LoadingTrace, ...] = ()
    trials: dict[int, TrialOutcome] = {}


_RECORD = msgspec.json.Decoder(FailingTrace | LoadingTrace | PassingTrace | _Trial)


def read_traces(reports: Iterable[bytes]) -> Traces:
    records = []
    for line in (line for report in reports for line in report.splitlines()):
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # cut by a timeout
            records.append(_RECORD.decode(line))
    trials: dict[int, TrialOutcome] = {}
    for trial in (each for each in records if isinstance(each, _Trial)):
        if trials.get(trial.number, "passed") == "passed":  # the check may start several runners
            trials[trial.number] = trial.outcome
    return Traces(
        tuple(each for each in records if type(each) is FailingTrace),
        tuple(each for each in records if isinstance(each, PassingTrace)),
        tuple(each for each in records if isinstance(each, LoadingTrace)),
        trials,
    )
