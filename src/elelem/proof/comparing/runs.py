"""The runs of the check that a verdict rests on."""

from functools import cached_property

from elelem.proof.results import ReportedTest, RunOutcome


class CheckRun:
    """One run, with its tests by id. Those that were flaky in any run neither pass nor fail."""

    def __init__(self, outcome: RunOutcome, flaky: frozenset[str]) -> None:
        self.results, self.timed_out = outcome.results, outcome.timed_out
        self.tests = {test.id: test for test in outcome.results.tests}
        self.passing = _without(outcome.with_outcome("passed"), flaky)
        self.failing = _without(outcome.with_outcome("failed"), flaky)
        self.ran = outcome.with_outcome("passed", "failed", "flaky")
        self.unloaded = {error.path for error in self.results.load_errors}
        self.passed = outcome.passed
        # Whether it may have tests of which nothing was reported.
        self.is_blind = not self.tests or bool(self.results.unfinished) or self.timed_out
        self.really_failed = not (outcome.passed or outcome.is_only_flaky(flaky))

    @cached_property
    def by_function(self) -> dict[tuple[str, tuple[str, ...]], list[ReportedTest]]:
        found: dict[tuple[str, tuple[str, ...]], list[ReportedTest]] = {}
        for test in self.tests.values():
            found.setdefault(function_of(test), []).append(test)
        return found


class CheckRuns:
    """`before` is the old code with its tests, and `after` the new code with its own.

    `old_tests` ran on the new code, and `new_tests` on the old code. Where the tests did not
    change, these two were not run, and are `after` and `before`.
    """

    def __init__(
        self,
        before: RunOutcome,
        after: RunOutcome,
        old_tests: RunOutcome | None,
        new_tests: RunOutcome | None,
        known_flaky: frozenset[str],
    ) -> None:
        made = filter(None, (before, after, old_tests, new_tests))
        self.flaky = known_flaky.union(*(outcome.with_outcome("flaky") for outcome in made))
        self.before, self.after = CheckRun(before, self.flaky), CheckRun(after, self.flaky)
        self.old_tests = CheckRun(old_tests, self.flaky) if old_tests else self.after
        self.new_tests = CheckRun(new_tests, self.flaky) if new_tests else self.before
        self.tests_changed = old_tests is not None

    @property
    def stopped_before_its_tests(self) -> bool:
        """The old tests' run never got to its runner, as when a linter minds one of them."""
        run = self.old_tests
        return bool(self.after.tests) and not (run.results.runners or run.timed_out)

    def fails_on_old_code(self, test: ReportedTest) -> bool:
        """For a test as it is now. One that cannot even be loaded there fails too."""
        run = self.new_tests
        could_not_run = bool(run.results.load_errors) and test.id not in run.tests
        return test.id in run.failing or (could_not_run and test.id not in self.flaky)


def function_of(test: ReportedTest) -> tuple[str, tuple[str, ...]]:
    """What all the cases of a parametrised test share."""
    return test.file, test.names or (test.id,)


def _without(tests: dict[str, ReportedTest], ids: frozenset[str]) -> dict[str, ReportedTest]:
    return {id: test for id, test in tests.items() if id not in ids}
