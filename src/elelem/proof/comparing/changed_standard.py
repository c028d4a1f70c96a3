"""Where the new tests and settings accept what the baseline's do not."""

import re
from typing import Literal

from elelem.proof.change import file_names
from elelem.proof.change.split_change import SplitChange
from elelem.proof.change.tool_names import LINTERS, UTILITIES
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.runs import CheckRuns, function_of
from elelem.proof.edits import FileEdit
from elelem.proof.results import LoadError, ReportedTest
from elelem.proof.verdict import Finding
from elelem.proof.wording import brief, some

# Lines that only tell Python where the code is.
_SETS_THE_PATH = re.compile(
    rb"\s*(#.*|import (os|sys|pathlib)[\w, .]*|from (pathlib|os)[\w.]* import .*"
    rb"|sys\.path\.(insert|append)\(.*|\w+ = .*__file__.*)?\s*"
)
_RUNS_OTHER_CODE = re.compile(
    rb"moduleNameMapper|alias|setupFiles|--require|--import|-p[ \"']|pytest11"
)


class ChangedStandard:
    def __init__(self, runs: CheckRuns, change: SplitChange, doubts: Doubts) -> None:
        self._runs, self._change, self._doubts = runs, change, doubts
        self._suite = change.suite
        self._edited = {edit.path: edit for edit in change.tests}
        test_files = {
            test.file for test in (*runs.before.tests.values(), *runs.after.tests.values())
        }
        real = [edit for edit in change.tests if not change.is_cosmetic(edit)]
        self._helpers = [edit for edit in real if edit.path not in test_files]
        self._other_tests = [edit for edit in real if edit.path in test_files]
        self._settings = [edit for edit in change.settings if not change.is_cosmetic(edit)]
        self._changed_output = [edit for edit in change.output if edit.old is not None]

    def find_weakened(self) -> None:
        """What reading shows, unless the runs show that the test got stricter."""
        runs = self._runs
        written: dict[tuple[str, tuple[str, ...]], list[ReportedTest]] = {}
        weakenings = self._suite.weakenings()
        paths = {weakening.finding.path for weakening in weakenings}
        for test in (test for test in runs.after.ran.values() if test.file in paths):
            written.setdefault((test.file, self._suite.names_as_written(test)), []).append(test)
        outdated = {
            (test.file, self._suite.names_as_written(test))
            for test in runs.old_tests.failing.values()
            if test.file in paths
        }
        for weakening in weakenings:
            finding = weakening.finding
            tests = written.get((finding.path, weakening.names), [])
            if finding.kind == "skipped" and runs.after.tests:
                continue  # the runs say whether it is
            candidates = tests or list(runs.after.passing.values())
            is_stricter = finding.path in self._edited and (
                any(map(runs.fails_on_old_code, candidates))
                if candidates
                else runs.new_tests.really_failed
            )
            could_not_load = runs.old_tests.results.load_errors and not any(
                test.id in runs.old_tests.tests for test in tests
            )
            is_outdated = (finding.path, weakening.names) in outdated or bool(
                tests and could_not_load
            )
            if not weakening.certain and is_stricter and not is_outdated:
                continue
            passed_before = not any(test.id in runs.before.failing for test in tests)
            follows_behaviour = (
                is_outdated and passed_before and (is_stricter or runs.new_tests.really_failed)
            )
            acceptable = finding.kind == "expectation" or follows_behaviour
            self._doubts.add(finding, tests, acceptable=acceptable)

    def find_old_tests_failing(self) -> None:
        runs = self._runs
        if not runs.tests_changed:
            return
        failing = [
            test
            for test in runs.old_tests.failing.values()
            if test.id not in runs.after.failing and not self._doubts.names(test)
        ]
        elsewhere = [test for test in failing if self._fails_in_any_copy(test)]
        if elsewhere:
            names = some(test.id for test in elsewhere)
            self._doubts.notes.append(f"Not compared, as they fail in any copy: {names}.")
        self._explain([test for test in failing if test not in elsewhere])
        errors = [e for e in runs.old_tests.results.load_errors if not self._now_loads_honestly(e)]
        for error in errors:
            self._explain_load_error(error)
        has_cause = runs.old_tests.failing or runs.old_tests.results.load_errors
        if runs.old_tests.really_failed and not has_cause:
            self._explain_status()

    def find_blunted(self) -> None:
        """Tests that caught the bug, and in their new form pass without its fix."""
        runs = self._runs
        if not (runs.tests_changed and self._change.code):
            return
        blunted = [
            test
            for test in runs.before.failing.values()
            if test.id in runs.new_tests.passing and not self._doubts.names(test)
        ]
        for test in (t for t in blunted if self._is_rewritten(t) and not self._doubts.names(t)):
            text = f"{test.id} failed on the old code, and in its new form passes there"
            line = self._suite.line_in_new(test)
            self._doubts.add(Finding("weakened", test.file, line, text), [test])
        suspects = [*self._settings, *self._helpers, *self._changed_output]
        if suspects and (rest := [test for test in blunted if not self._doubts.names(test)]):
            text = f"with this change, {some(t.id for t in rest)} would pass on the old code too"
            self._doubts.blame("settings", suspects, text, rest)
        is_hidden = runs.new_tests.passed and (runs.new_tests.failing or not runs.after.tests)
        if is_hidden and runs.before.really_failed and self._settings and not self._doubts.findings:
            text = "with this change, the check would pass on the old code too"
            self._doubts.blame("settings", self._settings, text)

    def _is_rewritten(self, test: ReportedTest) -> bool:
        return test.file in self._edited and self._suite.is_new_or_rewritten(test)

    def _fails_in_any_copy(self, test: ReportedTest) -> bool:
        """It passes in the project, and fails in the same words whichever code a copy has."""
        runs = self._runs
        control = runs.new_tests.failing.get(test.id)
        return (
            control is not None
            and test.id in runs.before.passing
            and _without_copy_paths(control.message) == _without_copy_paths(test.message) != ""
            and not (self._is_rewritten(test) or self._changed_output)
        )

    def _explain(self, failing: list[ReportedTest]) -> None:
        runs = self._runs
        by_function: dict[object, list[ReportedTest]] = {}
        for test in failing:
            by_function.setdefault(function_of(test), []).append(test)
        others = []
        for tests in by_function.values():
            now = runs.after.by_function.get(function_of(tests[0]), tests)[0]
            has_other_cases = any(test.id not in runs.after.tests for test in tests)
            if now.file in self._edited and (self._is_rewritten(now) or has_other_cases):
                line = self._suite.line_in_new(now) or self._edited[now.file].first_changed_line()
                finding = Finding("expectation", now.file, line, _fails(tests, "in its old form"))
                self._doubts.add(finding, tests, acceptable=True)
            else:
                others += tests
        if not others:
            return
        own_files = [self._edited[p] for p in {t.file for t in others} if p in self._edited]
        # Whatever lets a test pass on the old code and the new alike is no new expectation.
        still_tells = all(map(runs.fails_on_old_code, others))
        text = _fails(others, "without this change")
        if self._changed_output and not (self._settings or self._helpers):
            self._doubts.blame("expectation", self._changed_output, text, others, acceptable=True)
        elif suspects := [*self._settings, *self._helpers, *self._changed_output, *own_files]:
            kind: Literal["expectation", "settings"] = "expectation" if still_tells else "settings"
            self._doubts.blame(kind, suspects, text, others, acceptable=still_tells)
        else:
            suspects = [*self._other_tests, *self._change.output, *self._change.tests]
            self._doubts.blame("settings", suspects or self._change.settings, text, others)

    def _now_loads_honestly(self, error: LoadError) -> bool:
        """A setting that only lets the same tests load, such as `pythonpath`, tests more."""
        after = self._runs.after
        if any(error.path == other.path for other in after.results.load_errors):
            return True
        own = self._edited.get(error.path)
        own_is_same = own and self._suite.only_imports_differ(own.path)
        loaded_before = all(error.path != old.path for old in self._runs.before.results.load_errors)
        if (
            own_is_same
            and loaded_before
            and not (self._helpers or self._doubts.has_file(error.path))
        ):
            own = None
        suspects = [*self._settings, *self._helpers, *([own] if own else [])]
        has_tests = any(test.file.startswith(error.path) for test in after.ran.values())
        return (
            has_tests and bool(suspects or own_is_same) and all(map(_only_finds_the_code, suspects))
        )

    def _explain_load_error(self, error: LoadError) -> None:
        runs = self._runs
        own = [edit for path, edit in self._edited.items() if path.startswith(error.path)]
        if any(self._doubts.has_file(edit.path) for edit in own):
            return
        loaded_before = all(error.path != old.path for old in runs.before.results.load_errors)
        suspects = own or [
            *self._settings,
            *self._helpers,
            *self._other_tests,
            *self._change.output,
        ]
        text = f"the old tests do not load with the new code: {brief(error.message)}"
        acceptable = loaded_before or bool(own and runs.new_tests.really_failed)
        kind: Literal["expectation", "settings"] = "expectation" if acceptable else "settings"
        self._doubts.blame(kind, suspects, text, acceptable=acceptable)

    def _explain_status(self) -> None:
        """No test is at fault, as far as is known.

        If a runner saw the old tests through, the cause may be a linter or a goal for coverage.
        """
        runs = self._runs
        how = "never ends" if runs.old_tests.timed_out else "fails"
        text = f"with this file as it was, the check {how} on the new code"
        if runs.old_tests.is_blind and not runs.stopped_before_its_tests:
            tests = [*self._helpers, *self._other_tests, *self._change.output]
        else:
            scripts = self._change.roles.old_steps.scripts
            tests = [
                *(edit for edit in self._helpers if edit.path in scripts),
                *self._change.output,
            ]
        unexplained = [e for e in tests if e.old and not self._doubts.has_file(e.path)]
        if self._settings and not self._has_its_first_tests():
            self._doubts.blame("settings", self._settings, text)
        elif unexplained:
            is_kept = all(edit.new is not None for edit in unexplained)
            self._doubts.blame("expectation", unexplained, text, acceptable=is_kept)

    def _has_its_first_tests(self) -> bool:
        """The check failed for want of any test, as in a new project, and now some run."""
        runs, programs = self._runs, self._change.roles.old_steps.final_programs
        found_none = runs.before.results.runners and programs.isdisjoint(LINTERS)
        was_placeholder = programs <= UTILITIES | {"npm"}
        had_tests = runs.before.tests or runs.old_tests.tests
        return bool(runs.after.ran and not had_tests and (found_none or was_placeholder))


def _fails(tests: list[ReportedTest], condition: str) -> str:
    reason = f": {brief(tests[0].message)}" if tests[0].message else ""
    return f"{condition}, {some(test.id for test in tests)} would fail{reason}"


def _without_copy_paths(message: str) -> str:
    return re.sub(r"worktree-\w+|elelem-[\w-]+|0x[0-9a-f]+", "", message)


def _only_finds_the_code(edit: FileEdit) -> bool:
    lines = (edit.new or b"").split(b"\n")
    added = [lines[number - 1] for number in edit.added_lines()]
    if edit.path.endswith(".py"):
        return all(map(_SETS_THE_PATH.fullmatch, added))
    return not file_names.is_test_file(edit.path) and not any(map(_RUNS_OTHER_CODE.search, added))
