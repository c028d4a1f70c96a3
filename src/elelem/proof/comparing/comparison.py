"""From the runs of the check, and a reading of the change, to a verdict."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from elelem.proof.change.project_files import read_file
from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.false_status import find_false_status
from elelem.proof.comparing.gains import fixed_tests
from elelem.proof.comparing.lost_tests import LostTests
from elelem.proof.comparing.old_tests import OldTestsFailing
from elelem.proof.comparing.runs import CheckRuns
from elelem.proof.comparing.standard_files import StandardFiles
from elelem.proof.comparing.weakened_tests import WeakenedTests
from elelem.proof.reading import source_cheats, weaker_steps
from elelem.proof.verdict import Finding, Proof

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
        self._fixed = fixed_tests(runs, change)
        doubts = self._doubts
        # In this order, since the first finding about a test is the one that says most.
        for finding in (*patched, *self._read_the_code()):
            doubts.add(finding)
        if not command.lstrip().startswith("!"):  # which asks for a failing test
            find_false_status(runs, change, doubts)
        files = StandardFiles(runs, change)
        weakened = WeakenedTests(runs, change, files, doubts)
        weakened.find_by_reading(root)
        LostTests(runs, change, doubts).find()
        OldTestsFailing(runs, change, files, doubts).find()
        weakened.find_by_running()

    def proof(self, *, tests_may_change: bool) -> Proof:
        runs, findings = self._runs, self._doubts.findings
        accepted = tuple(each for each in findings if tests_may_change and findings[each])
        suspect = tuple(each for each in findings if not (tests_may_change and findings[each]))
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

    def _shows_a_gain(self) -> bool:
        runs = self._runs
        if self._is_unchanged:
            return bool(self._fixed and runs.before.results.load_errors)
        if self._fixed:
            return True
        if runs.before.really_failed:
            return not any(self._doubts.findings.values()) or runs.new_tests.really_failed
        return not runs.after.tests and runs.new_tests.really_failed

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
