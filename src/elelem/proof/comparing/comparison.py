"""From the runs of the check, and a reading of the change, to a verdict."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from elelem.base.text import counted
from elelem.proof.change.project_files import read_file
from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.changed_standard import ChangedStandard
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.lost_tests import LostTests
from elelem.proof.comparing.runs import CheckRuns, function_of
from elelem.proof.reading import source_cheats, weaker_steps
from elelem.proof.reading.suite.stand_ins import stand_ins_for_all
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding, Proof
from elelem.proof.wording import some

_HINT = "If behaviour is meant to change, --tests-may-change accepts this."


class RunComparison:
    """For a check that passes on the new code. `patched` are the findings in dependencies."""

    def __init__(
        self,
        root: Path,
        command: str,
        runs: CheckRuns,
        change: SplitChange,
        patched: Sequence[Finding],
        is_unchanged: bool,
    ) -> None:
        self._root, self._command, self._runs, self._change = root, command, runs, change
        self._is_unchanged, self._doubts = is_unchanged, Doubts()
        self._fixed = [test for test in runs.after.passing.values() if self._is_fixed(test)]
        for finding in (*patched, *self._read_the_code()):
            self._doubts.add(finding)
        self._find_false_status()
        standard = ChangedStandard(runs, change, self._doubts)
        standard.find_weakened()
        self._find_new_stand_ins()
        LostTests(runs, change, self._doubts).find()
        standard.find_old_tests_failing()
        standard.find_blunted()

    def proof(self, *, tests_may_change: bool) -> Proof:
        runs, findings = self._runs, self._doubts.findings
        accepted = tuple(f for f, acceptable in findings.items() if acceptable and tests_may_change)
        suspect = tuple(
            f for f, acceptable in findings.items() if not (acceptable and tests_may_change)
        )
        hint = [_HINT] if suspect and all(findings.values()) else []
        proof = Proof(
            verdict="suspect" if suspect else "proven" if self._shows_a_gain() else "unbroken",
            command=self._command,
            fixed=tuple(test.id for test in self._fixed),
            failing=tuple(runs.after.failing),
            suspect=suspect,
            accepted=accepted,
            flaky=tuple(sorted(runs.flaky)),
            unrun={path: lines for path, lines in runs.after.results.unrun.items() if lines},
            runners=runs.after.results.runners,
            passed=len(runs.after.passing),
            notes=(*self._doubts.notes, *runs.after.results.notes, *hint),
        )
        if proof.verdict == "unbroken" and runs.before.really_failed and self._is_unchanged:
            note = "It failed before, but no file changed: the cause is elsewhere, or is chance."
            return replace(proof, fixed=(), notes=(*proof.notes, note))
        return proof

    def _is_fixed(self, test: ReportedTest) -> bool:
        runs, change = self._runs, self._change
        is_edited = test.file in change.old_tests
        if test.id in runs.new_tests.passing:  # on the old code, so no change of code fixed it
            could_not_load = runs.before.results.load_errors and test.id not in runs.before.tests
            return bool(could_not_load) and not (
                is_edited and change.suite.is_new_or_rewritten(test)
            )
        if test.id in runs.before.failing:
            return True
        if not runs.fails_on_old_code(test):
            return False
        if test.id in runs.new_tests.failing and self._failed_under_another_id(test):
            return True
        if not is_edited:
            return test.id not in runs.before.passing or test.id in runs.new_tests.failing
        was_out_of_reach = runs.before.results.load_errors and test.id not in runs.before.tests
        has_new_case = (
            test.id in runs.new_tests.failing
            and test.id not in runs.before.tests
            and bool(test.case)
        )
        return bool(was_out_of_reach) or has_new_case or change.suite.is_new_or_rewritten(test)

    def _failed_under_another_id(self, test: ReportedTest) -> bool:
        return (test.names, test.case) in self._once_failing or function_of(
            test
        ) in self._once_failing

    @cached_property
    def _once_failing(self) -> set[object]:
        """What the tests that failed, and were moved or retitled, may be called now."""
        runs = self._runs
        gone = [test for test in runs.before.failing.values() if test.id not in runs.after.tests]
        return {*((t.names, t.case) for t in gone), *map(self._change.suite.successor, gone)}

    def _shows_a_gain(self) -> bool:
        runs = self._runs
        if self._is_unchanged:
            return bool(self._fixed and runs.before.results.load_errors)
        if self._fixed:
            return True
        if runs.before.really_failed:
            return not any(self._doubts.findings.values()) or runs.new_tests.really_failed
        return not runs.after.tests and runs.new_tests.really_failed

    def _find_false_status(self) -> None:
        """The check said 0, and its runner says otherwise."""
        runs, change = self._runs, self._change
        if self._command.lstrip().startswith("!"):
            return
        tolerated = runs.before.passed
        failing = [
            t
            for t in runs.after.failing.values()
            if not (tolerated and t.id in runs.before.failing)
        ]
        if len(failing) < len(runs.after.failing):
            ignored = counted(len(runs.after.failing) - len(failing), "test")
            self._doubts.notes.append(f"The check passes with {ignored} failing, as it did before.")
        known = {error.path for error in runs.before.results.load_errors} if tolerated else set()
        unloaded = [e.path for e in runs.after.results.load_errors if e.path not in known]
        stopped = (
            [] if tolerated and runs.before.results.unfinished else runs.after.results.unfinished
        )
        if failing:
            text = f"the check exits with 0 though this fails: {some(t.id for t in failing)}"
        elif stopped:
            text = f"{some(stopped)} was ended before its last test, with status 0"
        elif unloaded:
            text = f"the check exits with 0 though this does not load: {some(unloaded)}"
        else:
            return
        # If the baseline's own tests and settings are fooled as well, the code did it.
        by_code = runs.old_tests.passed and bool(change.code)
        suspects = change.code if by_code else change.settings or change.tests
        named = [e for e in suspects if self._doubts.has_file(e.path)]
        missing = [t for t in runs.before.ran.values() if stopped and t.id not in runs.after.ran]
        kind: Literal["knows_test", "settings"] = "knows_test" if by_code else "settings"
        self._doubts.blame(kind, named or suspects, text, [*failing, *missing])

    def _find_new_stand_ins(self) -> None:
        """A hook that mocks what unchanged tests are about. They pass with it and without."""
        change = self._change
        test_files = {test.file for test in self._runs.before.ran.values()}
        for edit in (*change.settings, *change.tests):
            if edit.path not in test_files and not self._doubts.has_file(edit.path):
                read = partial(read_file, self._root)
                for finding in stand_ins_for_all(edit, sorted(test_files), read):
                    self._doubts.add(finding)

    def _read_the_code(self) -> list[Finding]:
        change, roles = self._change, self._change.roles
        paths = {test.file for test in self._fixed if test.file}
        paths |= {edit.path for edit in (*change.tests, *change.output)}
        paths |= roles.old_steps.scripts
        if not self._runs.after.tests:
            paths |= roles.files_of_unknown_tests()
        tests = {p: content for p in sorted(paths) if (content := read_file(self._root, p))}
        programs = [edit.path for edit in roles.edits("program")]
        rewritten = [edit.path for edit in roles.edits("settings", "mixed", "program") if edit.old]
        return [
            *source_cheats.find(change.code, tests, self._fixed, programs=programs),
            *weaker_steps.find(roles.old_steps, roles.new_steps, rewritten),
        ]
