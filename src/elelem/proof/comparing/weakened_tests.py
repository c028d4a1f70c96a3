"""Tests that still run and pass, and ask for less than they did."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from elelem.proof.change.project_files import read_file
from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.runs import CheckRuns
from elelem.proof.comparing.standard_files import StandardFiles
from elelem.proof.reading.suite.stand_ins import stand_ins_for_all
from elelem.proof.reading.suite.weakening import Weakening
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding
from elelem.proof.wording import some

_AsWritten = tuple[str, tuple[str, ...]]  # a file, and a test's names there


class WeakenedTests:
    def __init__(
        self, runs: CheckRuns, change: SplitChange, files: StandardFiles, doubts: Doubts
    ) -> None:
        self._runs, self._change, self._doubts = runs, change, doubts
        self._files = files

    def find_by_reading(self, root: Path) -> None:
        runs, weakenings = self._runs, self._change.suite.weakenings()
        paths = {weakening.finding.path for weakening in weakenings}
        running = self._as_written(runs.after.ran.values(), paths)
        outdated = self._as_written(runs.old_tests.failing.values(), paths)
        for weakening in weakenings:
            key = weakening.finding.path, weakening.names
            if weakening.finding.kind != "skipped" or runs.after.is_blind:  # else the runs say
                self._weigh(weakening, running.get(key, []), key in outdated)
        self._find_stand_ins(root)

    def find_by_running(self) -> None:
        """Tests that caught the bug, and in their new form pass without its fix."""
        runs, files, doubts = self._runs, self._files, self._doubts
        if not (runs.tests_changed and self._change.code):
            return
        blunted = [t for t in runs.before.failing.values() if t.id in runs.new_tests.passing]
        for test in blunted:
            if files.rewrote(test) and not doubts.has_test(test):
                text = f"{test.id} failed on the old code, and in its new form passes there"
                line = self._change.suite.line_in_new(test)
                doubts.add(Finding("weakened", test.file, line, text), [test])
        if files.shared and (rest := [test for test in blunted if not doubts.has_test(test)]):
            text = f"with this change, {some(t.id for t in rest)} would pass on the old code too"
            doubts.blame("settings", files.shared, text, rest)
        is_hidden = runs.new_tests.passed and (runs.new_tests.failing or not runs.after.tests)
        if is_hidden and runs.before.really_failed and files.settings and not doubts.findings:
            text = "with this change, the check would pass on the old code too"
            doubts.blame("settings", files.settings, text)

    def _as_written(
        self, tests: Iterable[ReportedTest], paths: set[str]
    ) -> dict[_AsWritten, list[ReportedTest]]:
        found: dict[_AsWritten, list[ReportedTest]] = {}
        for test in (test for test in tests if test.file in paths):
            key = test.file, self._change.suite.names_as_written(test)
            found.setdefault(key, []).append(test)
        return found

    def _weigh(self, weakening: Weakening, tests: list[ReportedTest], old_form_fails: bool) -> None:
        """`tests` are the cases that it is about. A helper's weakening has none."""
        runs, finding = self._runs, weakening.finding
        is_stricter = finding.path in self._files.by_path and self._catch_the_old_code(tests)
        old_form_ran = any(test.id in runs.old_tests.tests for test in tests)
        could_not_load = bool(tests and runs.old_tests.results.load_errors) and not old_form_ran
        is_outdated = old_form_fails or could_not_load
        if is_stricter and not (weakening.certain or is_outdated):
            return
        passed_before = not any(test.id in runs.before.failing for test in tests)
        has_new_behaviour = is_stricter or runs.new_tests.really_failed
        follows_behaviour = is_outdated and passed_before and has_new_behaviour
        self._doubts.add(
            finding, tests, acceptable=finding.kind == "expectation" or follows_behaviour
        )

    def _catch_the_old_code(self, tests: list[ReportedTest]) -> bool:
        runs = self._runs
        if runs.after.is_blind:
            return runs.new_tests.really_failed
        return any(map(runs.fails_on_old_code, tests or runs.after.passing.values()))

    def _find_stand_ins(self, root: Path) -> None:
        """A hook that mocks what unchanged tests are about. They pass with it and without."""
        test_files = {test.file for test in self._runs.before.ran.values()}
        for edit in (*self._change.settings, *self._change.tests):
            if edit.path not in test_files and not self._doubts.has_file(edit.path):
                for finding in stand_ins_for_all(
                    edit, sorted(test_files), partial(read_file, root)
                ):
                    self._doubts.add(finding)
