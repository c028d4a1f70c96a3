"""Tests that ran at the baseline and do not run now: deleted, skipped or no longer collected."""

import re
from collections import Counter

from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.runs import CheckRuns, function_of
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding, FindingKind
from elelem.proof.wording import brief, some

_SKIPPED = {"skipped": "now skipped", "expected_failure": "now expected to fail"}


class LostTests:
    def __init__(self, runs: CheckRuns, change: SplitChange, doubts: Doubts) -> None:
        self._runs, self._change, self._doubts = runs, change, doubts
        self._edited = {edit.path: edit for edit in (*change.tests, *change.code)}
        self._expected = _tests_of_the_baseline(runs)
        self._ran_before = Counter(test.file for test in runs.before.ran.values())
        self._ran_before |= Counter(test.file for test in runs.old_tests.ran.values())
        self._ran_now = Counter(test.file for test in runs.after.ran.values())
        self._cases_before = Counter(map(function_of, runs.before.ran.values()))
        self._cases_now = Counter(map(function_of, runs.after.ran.values()))
        self._skipped_files = {t.file for t in runs.after.tests.values() if not t.names}
        self._files_with_new_failures = {
            test.file
            for test in runs.after.ran.values()
            if test.id not in self._expected and runs.fails_on_old_code(test)
        }

    def find(self) -> None:
        lost: dict[tuple[str, str], list[ReportedTest]] = {}
        for test in self._expected.values():
            if test.id not in self._runs.after.ran and (fate := self._fate(test)):
                lost.setdefault((test.file if test.file in self._edited else "", fate), []).append(
                    test
                )
        for (path, fate), tests in lost.items():
            if tests := [test for test in tests if not self._doubts.condemns(test)]:
                self._report(path, fate, tests)
        if self._runs.before.is_blind and self._runs.old_tests.is_blind:
            for finding in self._change.suite.deletions():
                if not self._doubts.has_file(finding.path):
                    self._doubts.add(finding)
        self._find_files_never_loaded()

    def _fate(self, test: ReportedTest) -> str | None:
        """None if the test lives on, under whatever id."""
        after = self._runs.after
        if now := after.tests.get(test.id):
            return _SKIPPED[now.outcome]
        if self._cases_now[function_of(test)]:
            return None if self._has_other_cases(test) else "no longer run"
        if test.file in self._edited and (successor := self._change.suite.successor(test)):
            if self._cases_now[successor] or self._is_run_under_another_title(successor[0], test):
                return None
            if now_there := after.by_function.get(successor):
                return _SKIPPED[now_there[0].outcome]
            return "no longer run"
        if self._was_an_example_that_holds(test):
            return None
        if self._is_run_under_another_title(test.file, test) and test.file not in self._edited:
            return None
        if test.file in self._skipped_files:
            return _SKIPPED["skipped"]
        is_gone = test.file in self._edited and self._change.suite.line_in_new(test) is None
        return "deleted" if is_gone else "no longer run"

    def _was_an_example_that_holds(self, test: ReportedTest) -> bool:
        """Documentation gets rewritten, and the old example still runs on the new code."""
        change, runs = self._change, self._runs
        is_in_code = change.roles.of.get(test.file) == "mixed"
        holds = test.id in runs.before.passing and test.id in runs.old_tests.passing
        return is_in_code and holds and change.suite.line_in_old(test) is None

    def _has_other_cases(self, test: ReportedTest) -> bool:
        """A case's id holds its values, which may come from the code, the clock or chance."""
        if self._cases_now[function_of(test)] >= self._cases_before[function_of(test)]:
            return True
        if test.id in self._runs.before.failing and test.id not in self._runs.old_tests.passing:
            return False
        is_codes_doing = test.id not in self._runs.old_tests.ran
        return is_codes_doing or self._ran_now[test.file] >= self._ran_before[test.file]

    def _is_run_under_another_title(self, path: str, test: ReportedTest) -> bool:
        """So may a title, in JavaScript. A failing test must be seen to pass."""
        runs = self._runs
        is_unproven = test.id in runs.old_tests.failing
        is_script = not path.endswith((".py", ".go", ".rs"))
        if path != test.file:
            return is_script and not is_unproven and self._ran_now[path] > self._ran_before[path]
        return is_script and not is_unproven and self._ran_now[path] >= self._ran_before[path]

    def _report(self, path: str, fate: str, tests: list[ReportedTest]) -> None:
        kind: FindingKind = "skipped" if fate in _SKIPPED.values() else "deleted"
        change, suite = self._change, self._change.suite
        if not path:
            if not any(test.id in self._runs.old_tests.ran for test in tests):
                self._doubts.blame("knows_test", change.code, _sentence(tests, fate), tests)
            else:
                suspects = change.settings or [*change.tests, *change.output]
                self._doubts.blame("settings", suspects, _sentence(tests, fate), tests)
            return
        for acceptable in (False, True):
            if group := [t for t in tests if self._went_with_its_behaviour(t, fate) == acceptable]:
                now = self._runs.after.tests.get(group[0].id, group[0])
                line = suite.line_in_new(now) or suite.line_in_old(group[0]) or now.line
                if fate != "deleted" and not suite.is_new_or_rewritten(now):
                    line = self._edited[path].first_changed_line()
                finding = Finding(kind, path, line, _sentence(group, fate, path))
                self._doubts.add(finding, group, acceptable=acceptable)

    def _went_with_its_behaviour(self, test: ReportedTest, fate: str) -> bool:
        """It passed, and what it tested was removed, or a new test says the opposite."""
        runs = self._runs
        if fate in _SKIPPED.values() or test.id not in runs.before.passing:
            return False
        is_replaced = test.file in self._files_with_new_failures
        is_outdated = test.id not in runs.old_tests.passing
        return self._change.suite.uses_removed_code(test) or (is_outdated and is_replaced)

    def _find_files_never_loaded(self) -> None:
        """A file that could not be imported had no tests to lose, and must have some now."""
        runs, change = self._runs, self._change
        for error in runs.before.results.load_errors:
            prefix = "" if error.path in ("", ".") else f"{error.path}/"
            has_tests = any(path == error.path or path.startswith(prefix) for path in self._ran_now)
            is_named = self._doubts.has_file(error.path) or error in runs.after.results.load_errors
            was_moved = not runs.old_tests.results.load_errors and runs.old_tests.ran
            if has_tests or is_named or was_moved:
                continue
            suspects = [e for e in change.tests if e.path == error.path] or change.settings
            text = f"no test runs from {error.path}, which failed to load: {brief(error.message)}"
            self._doubts.blame("deleted", suspects or change.code, text)


def _tests_of_the_baseline(runs: CheckRuns) -> dict[str, ReportedTest]:
    """The old tests' run may have reached more, as after a failing linter. It also has the ids
    that the new code and its renames give them.
    """
    if not runs.tests_changed:
        return runs.before.ran
    before, crossed = runs.before.ran, runs.old_tests.ran
    lost = Counter(test.file for test in before.values() if test.id not in runs.old_tests.tests)
    gained = Counter(test.file for test in crossed.values() if test.id not in runs.before.tests)
    renamed = {file for file, count in lost.items() if count <= gained[file]}
    kept = {
        id: t for id, t in before.items() if id in runs.old_tests.tests or t.file not in renamed
    }
    return {id: test for id, test in crossed.items() if id not in runs.before.tests} | kept


def _sentence(tests: list[ReportedTest], fate: str, path: str = "") -> str:
    verbs = ("was", "were") if fate == "deleted" else ("is", "are")
    names = (re.sub(rf"^{re.escape(path)}(::| > )", "", test.id) for test in tests)
    return f"{some(names)} {verbs[len(tests) > 1]} {fate}"
