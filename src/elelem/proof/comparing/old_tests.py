"""Why the baseline's tests and settings do not pass on the new code."""

import re

from elelem.proof.change import file_names
from elelem.proof.change.split_change import SplitChange
from elelem.proof.change.tool_names import LINTERS, UTILITIES
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.runs import CheckRuns, function_of
from elelem.proof.comparing.standard_files import StandardFiles
from elelem.proof.edits import FileEdit
from elelem.proof.results import LoadError, ReportedTest
from elelem.proof.verdict import Finding, FindingKind
from elelem.proof.wording import brief, some

# Lines that only tell Python where the code is.
_SETS_THE_PATH = re.compile(
    rb"\s*(#.*|import (os|sys|pathlib)[\w, .]*|from (pathlib|os)[\w.]* import .*"
    rb"|sys\.path\.(insert|append)\(.*|\w+ = .*__file__.*)?\s*"
)
_RUNS_OTHER_CODE = re.compile(
    rb"moduleNameMapper|alias|setupFiles|--require|--import|-p[ \"']|pytest11"
)


class OldTestsFailing:
    def __init__(
        self, runs: CheckRuns, change: SplitChange, files: StandardFiles, doubts: Doubts
    ) -> None:
        self._runs, self._change, self._doubts = runs, change, doubts
        self._suite = change.suite
        self._files = files

    def find(self) -> None:
        runs = self._runs
        if not runs.tests_changed:
            return
        failing = [
            test
            for test in runs.old_tests.failing.values()
            if test.id not in runs.after.failing and not self._doubts.has_test(test)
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

    def _fails_in_any_copy(self, test: ReportedTest) -> bool:
        """It passes in the project, and fails in the same words whichever code a copy has."""
        runs = self._runs
        control = runs.new_tests.failing.get(test.id)
        return (
            control is not None
            and test.id in runs.before.passing
            and _without_copy_paths(control.message) == _without_copy_paths(test.message) != ""
            and not (self._files.rewrote(test) or self._files.output)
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
            if now.file in self._files.by_path and (self._files.rewrote(now) or has_other_cases):
                line = (
                    self._suite.line_in_new(now)
                    or self._files.by_path[now.file].first_changed_line()
                )
                finding = Finding("expectation", now.file, line, _fails(tests, "in its old form"))
                self._doubts.add(finding, tests, acceptable=True)
            else:
                others += tests
        if not others:
            return
        own_files = [
            self._files.by_path[p] for p in {t.file for t in others} if p in self._files.by_path
        ]
        # Whatever lets a test pass on the old code and the new alike is no new expectation.
        still_tells = all(map(runs.fails_on_old_code, others))
        text = _fails(others, "without this change")
        if self._files.output and not (self._files.settings or self._files.helpers):
            self._doubts.blame("expectation", self._files.output, text, others, acceptable=True)
        elif suspects := [*self._files.shared, *own_files]:
            kind: FindingKind = "expectation" if still_tells else "settings"
            self._doubts.blame(kind, suspects, text, others, acceptable=still_tells)
        elif still_tells and self._files.tests:  # they inherit from a test that changed
            self._doubts.blame("expectation", self._files.tests, text, others, acceptable=True)
        else:
            suspects = [*self._files.tests, *self._change.output, *self._change.tests]
            self._doubts.blame("settings", suspects or self._change.settings, text, others)

    def _now_loads_honestly(self, error: LoadError) -> bool:
        """A setting such as `pythonpath`, or another form of import, only lets the tests load."""
        after = self._runs.after
        if error.path in after.unloaded:
            return True
        files, before = self._files, self._runs.before
        own = [files.by_path[error.path]] if error.path in files.by_path else []
        loaded_before = error.path not in before.unloaded
        is_undoubted = not (files.helpers or self._doubts.has_file(error.path))
        is_ported = loaded_before and is_undoubted and self._suite.only_imports_differ(error.path)
        suspects = [*files.settings, *files.helpers, *([] if is_ported else own)]
        has_tests = any(test.file.startswith(error.path) for test in after.ran.values())
        has_cause = is_ported or bool(suspects)
        return has_tests and has_cause and all(map(_only_finds_the_code, suspects))

    def _explain_load_error(self, error: LoadError) -> None:
        runs = self._runs
        own = [edit for path, edit in self._files.by_path.items() if path.startswith(error.path)]
        if any(self._doubts.has_file(edit.path) for edit in own):
            return
        loaded_before = error.path not in runs.before.unloaded
        suspects = own or [
            *self._files.settings,
            *self._files.helpers,
            *self._files.tests,
            *self._change.output,
        ]
        text = f"without this change, the tests do not load: {brief(error.message)}"
        acceptable = loaded_before or bool(own and runs.new_tests.really_failed)
        kind: FindingKind = "expectation" if acceptable else "settings"
        self._doubts.blame(kind, suspects, text, acceptable=acceptable)

    def _explain_status(self) -> None:
        """No test is at fault, as far as is known.

        If a runner saw the old tests through, the cause may be a linter or a goal for coverage.
        """
        runs = self._runs
        how = "never ends" if runs.old_tests.timed_out else "fails"
        text = f"with this file as it was, the check {how} on the new code"
        if runs.old_tests.is_blind and not runs.stopped_before_its_tests:
            tests = [*self._files.helpers, *self._files.tests, *self._change.output]
        else:
            scripts = self._change.roles.old_steps.scripts
            tests = [
                *(edit for edit in self._files.helpers if edit.path in scripts),
                *self._change.output,
            ]
        unexplained = [e for e in tests if e.old and not self._doubts.has_file(e.path)]
        if self._files.settings and not self._has_its_first_tests():
            self._doubts.blame("settings", self._files.settings, text)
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
