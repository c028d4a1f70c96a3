"""What the test runners inside one run of the check reported."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

# `flaky` both failed and passed on the same code. `expected_failure` is marked so, however it ran.
TestOutcome = Literal["passed", "failed", "flaky", "skipped", "expected_failure"]


class ReportedTest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Nothing here depends on where the project lies, so runs in different copies compare."""

    id: str  # as its runner spells it, and unique within a run
    outcome: TestOutcome
    file: str = ""  # from the folder in which the check runs; empty if the runner cannot tell
    names: tuple[str, ...] = ()  # its classes, modules or suites in that file, then its own name
    case: str = ""  # which of a parametrised test's cases, or which subtest
    line: int | None = None
    message: str = ""  # why it failed or was skipped, in a line or two


class LoadError(Struct, frozen=True):
    """Tests that could not be imported or compiled, and so have no results."""

    path: str  # a file, or a package's folder, or empty for all of them
    message: str


class RunResults(Struct, frozen=True, kw_only=True):
    runners: tuple[str, ...] = ()  # such as "pytest" and "go test"; none if no test runner ran
    tests: tuple[ReportedTest, ...] = ()
    load_errors: tuple[LoadError, ...] = ()
    unfinished: tuple[str, ...] = ()  # runners that began their tests and never reached the end
    unrun: dict[str, tuple[int, ...]] = {}  # for each watched file that a runner could follow
    notes: tuple[str, ...] = ()


def joined(parts: Iterable[RunResults]) -> RunResults:
    """The results of several runners, or of one that ran several times, as `tox` has it."""
    parts = list(parts)
    tests: dict[str, ReportedTest] = {}
    for test in (test for part in parts for test in part.tests):
        earlier = tests.get(test.id)
        if not earlier or _SEVERITY[test.outcome] > _SEVERITY[earlier.outcome]:
            tests[test.id] = test
    unrun: dict[str, tuple[int, ...]] = {}
    for path, lines in (item for part in parts for item in part.unrun.items()):
        unrun[path] = tuple(sorted(set(unrun.get(path, lines)).intersection(lines)))
    return RunResults(
        runners=tuple(dict.fromkeys(name for part in parts for name in part.runners)),
        tests=tuple(tests.values()),
        load_errors=tuple(dict.fromkeys(e for part in parts for e in part.load_errors)),
        unfinished=tuple(dict.fromkeys(name for part in parts for name in part.unfinished)),
        unrun=unrun,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


_SEVERITY = {"skipped": 0, "expected_failure": 1, "passed": 2, "flaky": 3, "failed": 4}


class RunOutcome(Struct, frozen=True):
    """One run of the check without its output, which makes it safe and small enough to keep."""

    passed: bool
    results: RunResults = RunResults()
    timed_out: bool = False

    def with_outcome(self, *outcomes: TestOutcome) -> dict[str, ReportedTest]:
        return {test.id: test for test in self.results.tests if test.outcome in outcomes}

    def is_only_flaky(self, known: frozenset[str] = frozenset()) -> bool:
        """Whether it failed, and flaky tests are all that there is to blame."""
        failing = self.with_outcome("failed", "flaky")
        is_steady = any(t.outcome == "failed" and id not in known for id, t in failing.items())
        is_broken = is_steady or self.results.load_errors or self.timed_out
        return bool(failing) and not (self.passed or is_broken)
