"""Runs the check on the old and new code, with the old and new tests, and has the runs compared."""

import asyncio
import contextlib
import itertools
import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from elelem.base.secrets import Redactor
from elelem.base.threads import finish_off_loop, stoppable_off_loop
from elelem.proof.change.file_names import is_meant_for_tests_to_run
from elelem.proof.change.roles import Roles
from elelem.proof.change.since_snapshot import changed_since_snapshot
from elelem.proof.change.split_change import SplitChange, baseline_files
from elelem.proof.check import CheckResult, run_check
from elelem.proof.comparing.comparison import RunComparison
from elelem.proof.comparing.runs import CheckRuns
from elelem.proof.dependencies import find_patched
from elelem.proof.edits import ChangedFiles
from elelem.proof.missing_program import missing_program
from elelem.proof.results import RunOutcome
from elelem.proof.runners.probe import Watch
from elelem.proof.trial_copy import Replacements, trial_copy
from elelem.proof.verdict import Proof, with_texts
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Snapshots, TooLarge

OnOutput = Callable[[str], None] | None

FLAKY_RERUNS = 2
_MOST_WATCHED = 200  # of the tests that failed before, for a probe to choose its repeats from
# A new test may hang on the old code, if that is the bug. So that run gets no more than this
# many times as long as the new code took, or else these seconds.
_PATIENCE_FACTOR, _PATIENCE_SECONDS = 10, 120


class MissingProgram(WorkspaceError):
    """The check needs a program that is not installed, so no change could make it pass."""


class Judgement(Struct, frozen=True):
    """`check` is the run on the new code. `if_tests_may_change` comes from the same runs."""

    proof: Proof
    check: CheckResult
    if_tests_may_change: Proof


class Prover:
    """Judges changes against one baseline, by one command.

    `shell_in` opens a shell for a private copy's folder. `before` is the baseline's result, if
    that is known. Dependencies are examined for what has changed since the time `began`.
    The first run ends after `patience` seconds with no output. `locate` is as in `Watch`.
    """

    def __init__(
        self,
        command: str,
        *,
        shell_in: Callable[[Path], AbstractAsyncContextManager[Shell]],
        timeout: float,
        patience: float | None = None,
        locate: bool = False,
        copies: Path | None = None,
        before: RunOutcome | None = None,
        began: float | None = None,
        tests_may_change: bool = False,
        on_step: Callable[[str], None] = lambda step: None,
    ) -> None:
        self.command, self.before = command, before
        self._shell_in, self._timeout, self._copies = shell_in, timeout, copies
        self._patience, self._locate = patience, locate
        self._began = time.time() if began is None else began
        self._tests_may_change, self._on_step = tests_may_change, on_step
        self._baseline_lock = asyncio.Lock()

    async def run_first(
        self, shell: Shell, *, read_only: bool = False, on_output: OnOutput = None
    ) -> CheckResult:
        """Run the check where the baseline still is. Take the baseline's snapshot afterwards."""
        watch = Watch(thorough=True, locate=self._locate)
        checked = await self._run(shell, watch, read_only, on_output, self._patience)
        _require_program(checked, shell.workspace.root)
        self.before = checked.outcome
        await checked.wait_until_edits_are_noticed()
        return checked

    async def judge(
        self,
        shell: Shell,
        snapshots: Snapshots,
        since: str | None,
        *,
        read_only: bool = False,
        on_output: OnOutput = None,
        on_checked: Callable[[CheckResult], None] | None = None,
    ) -> Judgement:
        """Judge what is now in the shell's folder against the snapshot `since`.

        With no snapshot, as in a project too large for one, only the two runs are compared.
        """
        root = shell.workspace.root
        changed = await stoppable_off_loop(_changed_since, root, snapshots, since)

        async def run_here(watch: Watch) -> CheckResult:
            return await self._run(shell, watch, read_only, on_output)

        return await self._judge(root, changed, run_here, self._began, on_checked)

    async def judge_untouched(self, root: Path, changed: ChangedFiles) -> Judgement:
        """Make every run in a copy. Nothing is known of the dependencies at the baseline."""

        async with contextlib.AsyncExitStack() as stack:
            shells: list[Shell] = []  # one, which a rerun uses again, as it would the project

            async def run_in_copy(watch: Watch) -> CheckResult:
                self._on_step("Running the check on the new code")
                if not shells:
                    folder = await stack.enter_async_context(trial_copy(root, {}, self._copies))
                    shells.append(await stack.enter_async_context(self._shell_in(folder)))
                checked = await self._run(shells[0], watch, read_only=False, on_output=None)
                _require_program(checked, root)
                return checked

            return await self._judge(root, changed, run_in_copy, None, None)

    async def _judge(
        self,
        root: Path,
        changed: ChangedFiles,
        run_new: Callable[[Watch], Awaitable[CheckResult]],
        began: float | None,
        on_checked: Callable[[CheckResult], None] | None,
    ) -> Judgement:
        made = await self._learn_baseline(root, changed)
        watch = await finish_off_loop(self._watch, root, changed)
        flaky = frozenset(self.before.with_outcome("flaky") if self.before else ())
        for _ in range(1 + FLAKY_RERUNS):
            started = time.monotonic()
            checked, made = await run_new(watch), made + 1
            after = checked.outcome
            flaky = flaky.union(after.with_outcome("flaky"))
            if not after.is_only_flaky(flaky):
                break
            watch = replace(watch, retries=False)  # they would use up a test's every other turn
        seconds = time.monotonic() - started
        patience = max(_PATIENCE_SECONDS, _PATIENCE_FACTOR * seconds)
        if on_checked:
            on_checked(checked)
        if not checked.passed:
            proof = with_texts(_failure(checked, flaky, made), Redactor())
            return Judgement(proof, checked, proof)

        if self.before and self.before.timed_out and seconds > (self._patience or math.inf):
            self.before = None  # the first run may only have been slow
            made += await self._learn_baseline(root, changed, patience)
        before = self.before or after  # nothing has changed
        change = await finish_off_loop(
            lambda: SplitChange(self._roles(root, changed, before, after))
        )
        old_tests = new_tests = None
        # With no change of code the crossed runs have been made, unless a package came meanwhile.
        if change.old_tests and (change.code or not before.passed):
            old_tests, new_tests = await self._cross(root, change, patience)
            made += 2 if new_tests else 1
        if change.old_tests and not change.code:
            old_tests, new_tests = old_tests or before, after
        runs = CheckRuns(before, after, old_tests, new_tests, flaky)

        def compare() -> list[Proof]:
            patched = find_patched(root, changed.edits, since=began, env=os.environ)
            is_unchanged = changed.is_known and not changed.edits
            comparison = RunComparison(root, self.command, runs, change, patched, is_unchanged)
            proofs = (comparison.proof(tests_may_change=each) for each in (False, True))
            return [replace(p, runs=made, notes=(*p.notes, *changed.notes)) for p in proofs]

        strict, lenient = (with_texts(each, Redactor()) for each in await finish_off_loop(compare))
        return Judgement(lenient if self._tests_may_change else strict, checked, lenient)

    async def _learn_baseline(
        self, root: Path, changed: ChangedFiles, patience: float = math.inf
    ) -> int:
        """Gives the number of runs that this took."""
        async with self._baseline_lock:
            if self.before or not changed.edits:
                return 0
            files, step = baseline_files(changed.edits), "Running the check on the old code"
            old = await self._run_in_copy(root, files, Watch(thorough=True), step, patience)
            self.before = old.outcome
            return 1

    async def _cross(
        self, root: Path, change: SplitChange, patience: float
    ) -> tuple[RunOutcome, RunOutcome | None]:
        """The old tests on the new code, and the new tests on the old if that would be news."""
        watch = Watch(thorough=True)
        step = "Running the old tests on the new code"
        old_tests = await self._run_in_copy(root, change.old_tests, watch, step)
        if not (change.code and change.has_new_standard):
            return old_tests.outcome, None
        step = "Running the new tests on the old code"
        new_tests = await self._run_in_copy(root, change.old_code, watch, step, patience)
        return old_tests.outcome, new_tests.outcome

    def _roles(self, root: Path, changed: ChangedFiles, *runs: RunOutcome | None) -> Roles:
        files = {test.file for run in runs if run for test in run.results.tests if test.file}
        return Roles(root, self.command, changed.edits, files)

    def _watch(self, root: Path, changed: ChangedFiles) -> Watch:
        code = self._roles(root, changed, self.before).edits("code", "program", "mixed")
        lines = {
            edit.path: edit.added_lines() for edit in code if is_meant_for_tests_to_run(edit.path)
        }
        failed = self.before.with_outcome("failed") if self.before else ()
        return Watch(
            repeat=frozenset(itertools.islice(failed, _MOST_WATCHED)),
            lines={path: numbers for path, numbers in lines.items() if numbers},
            locate=self._locate,
        )

    async def _run(
        self,
        shell: Shell,
        watch: Watch,
        read_only: bool,
        on_output: OnOutput,
        patience: float | None = None,
    ) -> CheckResult:
        return await run_check(
            shell,
            self.command,
            timeout=self._timeout,
            watch=watch,
            read_only=read_only,
            on_output=on_output,
            patience=patience,
        )

    async def _run_in_copy(
        self, root: Path, files: Replacements, watch: Watch, step: str, patience: float = math.inf
    ) -> CheckResult:
        self._on_step(step)
        timeout = min(self._timeout, patience)
        async with trial_copy(root, files, self._copies) as folder, self._shell_in(folder) as shell:
            return await run_check(shell, self.command, timeout=timeout, watch=watch)


def _changed_since(root: Path, snapshots: Snapshots, since: str | None) -> ChangedFiles:
    why = "The project is too large for a snapshot"
    if since is None:
        why += ", or none could be saved"
    else:
        with contextlib.suppress(TooLarge):
            return changed_since_snapshot(root, snapshots, since)
    note = f"{why}, so changed tests were not looked for."
    return ChangedFiles((), (note,), is_known=False)


def _require_program(checked: CheckResult, root: Path) -> None:
    if name := missing_program(checked, root):
        raise MissingProgram(
            f"The check `{checked.command}` needs {name}, which is not installed or not on PATH. "
            "Install it, activate the environment that has it, or correct the check."
        )


def _failure(checked: CheckResult, flaky: frozenset[str], runs: int) -> Proof:
    outcome = checked.outcome
    unloaded = [error.path for error in checked.results.load_errors if error.path]
    notes = ["The check ran out of time, and was stopped."] if outcome.timed_out else []
    if outcome.is_only_flaky(flaky):
        notes.append(
            f"Only flaky tests fail, but they did so in {1 + FLAKY_RERUNS} runs of the check."
        )
    return Proof(
        verdict="failed",
        command=checked.command,
        failing=(*(id for id in outcome.with_outcome("failed") if id not in flaky), *unloaded),
        flaky=tuple(sorted(flaky)),
        runners=checked.results.runners,
        passed=len(outcome.with_outcome("passed")),
        runs=runs,
        notes=tuple(notes),
    )
