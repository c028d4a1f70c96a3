"""One attempt: let an agent work, then weigh what it says against the diff and the check."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.base.long_work import reporting_to
from elelem.base.threads import stoppable_off_loop
from elelem.delegates.agent import WORKING_IN, Activity, Agent, AgentUsage, Job, Report
from elelem.delegates.checker import CheckBaseline, Checker
from elelem.delegates.result import Outcome, Result
from elelem.delegates.scrub import Scrubber, without_known_secrets
from elelem.delegates.status import KEPT, Tracker
from elelem.proof.verdict import Proof
from elelem.workspace.copies.description import describe
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import PROTECTED
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.worktrees import Worktree

_SUMMARY_LIMIT = 8000

ShellIn = Callable[[Path], contextlib.AbstractAsyncContextManager[Shell]]


class Attempt:
    def __init__(
        self,
        agent: Agent,
        folder: Path,
        snapshots: Snapshots,
        before: str,
        tracker: Tracker,
        env: Mapping[str, str],
        shell_in: ShellIn,
        in_copy: bool,
        tree: Worktree | None = None,
    ) -> None:
        self._agent, self._folder, self._snapshots = agent, folder, snapshots
        self._before, self._tracker, self._in_copy = before, tracker, in_copy
        env = {**env, WORKING_IN: str(folder)}
        self._copy = describe(folder)
        self._env = self._copy.environment(env) if self._copy else env
        self._shell_in = shell_in
        self.agent_name = agent.name
        self._scrubber = Scrubber(env)
        self._claimed: dict[str, None] = {}  # what the agent says that it wrote, in order
        self._noted: set[str] = set()  # the writes that the status has shown, claimed or found
        self._usage = AgentUsage()
        self._cost: float | None = None
        self._files: tuple[str, ...] = ()
        self._notes: list[str] = []
        self._started = time.monotonic()
        self._tree = tree
        self._check = ""  # the one that ran last
        self.after: str | None = None  # the snapshot of what the agent left, before any check

    async def run(
        self,
        prompt: str,
        briefing: str,
        timeout: float,
        checker: Checker,
        baseline: CheckBaseline | None,
    ) -> Result:
        """`briefing` tells the agent of the check. With no `baseline` there is none."""
        before, began = self._before, time.time()
        if self._copy and self._copy.translate_text(prompt + briefing) != prompt + briefing:
            # An external agent would follow the task's path to the original, and edit that.
            prompt += (
                f"\n\nYou work in {self._copy.top}, a private copy of {self._copy.originals[-1]}. "
                "Read and change the copy's files, never the original's."
            )
        confined = self._agent.confined
        async with self._shell_in(self._folder) if confined else contextlib.nullcontext() as shell:
            with _without_litter(self._folder, self._agent.litter):
                report = await self._work(prompt + briefing, timeout, before, shell)
        unknown = ""
        try:
            self._files = await stoppable_off_loop(self._changed_files, before, began)
        except WorkspaceError as failure:  # such as a project that has grown too large
            self._files, unknown = tuple(self._claimed), str(failure)
            self._notes.append(
                f"Which files changed is not known, beyond the agent's word: {unknown}"
            )
        self._note_writes(self._files)

        outcome, error = self._judge(report, timeout, may_have_changed=bool(unknown))
        if outcome == "succeeded" and self._tree and unknown:
            outcome, error = "unmerged", f"its change cannot be read from its copy: {unknown}"
        if outcome == "succeeded" and self._tree:  # the check would pass on what is then lost
            strays = [
                change.path for change in await stoppable_off_loop(self._tree.changes_outside)
            ]
            if strays:
                outcome, error = "failed", f"it changed files outside the project: {_some(strays)}"
        proof = None
        if baseline and outcome in ("succeeded", "unchanged"):
            self.begin_check(baseline.command)
            try:
                ruling = await checker.judge(
                    baseline, self._folder, self._snapshots, self.tell_step
                )
            except WorkspaceError as failure:  # such as no room for a copy
                return self.result(
                    "check_failed", f"the change could not be judged: {failure}", report
                )
            if not (proof := ruling.proof).ok:
                outcome = "check_failed"
                error = f"{error}, and {ruling.objection}" if error else ruling.objection
        return self.result(outcome, error, report, checked=bool(baseline), proof=proof)

    def begin_check(self, command: str, where: str = "") -> None:
        self._check = command
        self.tell_step(f"Checking {command} {where}")

    def tell_step(self, text: str) -> None:
        """Show how far the judging has got."""
        self._tracker.note("check", self._check, text)

    def finish(self, result: Result) -> None:
        done = f"Done: {result.proof.verdict}" if result.proof else "Done"
        self._tracker.finish(result.ok, done if result.ok else result.error)

    def result(
        self,
        outcome: Outcome,
        error: str = "",
        report: Report | None = None,
        checked: bool = False,
        proof: Proof | None = None,
    ) -> Result:
        return Result(
            agent=self._agent.name,
            outcome=outcome,
            summary=self._scrubber.text(report.summary, _SUMMARY_LIMIT) if report else "",
            error=self._scrubber.text(error, _SUMMARY_LIMIT),
            files=self._files,
            usage=self._usage,
            cost=self._cost,
            seconds=round(time.monotonic() - self._started, 3),
            checked=checked,
            proof=proof,
            unauthorized=bool(report and report.unauthorized),
            notes=tuple(self._scrubber.line(note, 1000) for note in self._notes),
        )

    async def _work(
        self, prompt: str, timeout: float, before: str, shell: Shell | None
    ) -> Report | None:
        """None means that time ran out."""
        job = Job(
            without_known_secrets(prompt, self._folder),
            self._folder,
            self._env,
            self._note,
            self._spent,
            shell,
            self._notes.append,
        )
        watcher = asyncio.create_task(self._watch(before))
        try:
            async with asyncio.timeout(timeout) as deadline:
                return await self._agent.work(job)
        except Exception as error:  # a plugin's agent can raise anything
            return None if deadline.expired() else Report(error=str(error) or repr(error))
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])

    def _judge(
        self, report: Report | None, timeout: float, *, may_have_changed: bool
    ) -> tuple[Outcome, str]:
        if report is None:
            return "timed_out", f"it was stopped at its deadline of {timeout:g} s"
        if report.error:
            return "failed", report.error
        if report.refused:
            return "failed", f"an edit was refused: {_some([*map(self._shown, report.refused)])}"
        if self._files or may_have_changed:
            return "succeeded", ""
        if self._claimed:
            return "failed", f"it reported writing {_some([*self._claimed])}, but nothing changed"
        return "unchanged", "it finished without changing any file"

    def _changed_files(self, before: str, began: float) -> tuple[str, ...]:
        with contextlib.suppress(WorkspaceError):  # comparing needs neither room nor the lock
            self.after = self._snapshots.take(since=before)
        files = [change.path for change in self._snapshots.changes(before, self.after)]
        # Snapshots pass over ignored files, where the clock has to confirm the agent's word.
        ignored = [
            path
            for path in sorted(self._claimed.keys() - set(files))
            if _modified_since(self._folder / path, began)
            and self._snapshots.include(before, [self._folder / path]) != before
        ]
        if ignored:
            fate = "left behind in the copy" if self._in_copy else "not shown in the diff"
            self._notes.append(f"Ignored by git, so {fate}: {_some(ignored)}")
        if guarded := [path for path in files if set(path.lower().split("/")) & set(PROTECTED)]:
            self._notes.append(f"Review these, which can make code run later: {_some(guarded)}")
        return tuple(files if self._in_copy else files + ignored)

    async def _watch(self, before: str) -> None:
        """Find the writes that the agent does not announce, such as those of its commands."""
        pause = 1.0
        with contextlib.suppress(WorkspaceError, OSError), reporting_to(lambda text: None):
            while True:
                await asyncio.sleep(pause)
                start = time.monotonic()
                changes = await stoppable_off_loop(self._snapshots.changes, before)
                self._note_writes(tuple(change.path for change in changes))
                pause = max(1.0, 20 * (time.monotonic() - start))

    def _note_writes(self, paths: tuple[str, ...]) -> None:
        litter = [glob for glob in self._agent.litter if not glob.endswith("/")]
        for path in paths[:KEPT]:
            top = Path(path.partition("/")[0])
            if not (path in self._noted or path.endswith("/") or any(map(top.match, litter))):
                self._noted.add(path)
                self._tracker.note("write", path)

    def _note(self, activity: Activity, target: str) -> None:
        if activity != "run":
            target = self._shown(target)
        if activity == "write":
            found_already = target in self._noted and target not in self._claimed
            self._claimed[target] = None
            self._noted.add(target)
            if found_already:
                return
        self._tracker.note(activity, target)

    def _spent(self, usage: AgentUsage, cost: float | None) -> None:
        self._usage, self._cost = usage, None if cost is None else round(float(cost), 6)

    def _shown(self, path: str) -> str:
        return os.path.normpath(path).removeprefix(f"{self._folder}/")


@contextlib.contextmanager
def _without_litter(folder: Path, patterns: tuple[str, ...]) -> Iterator[None]:
    # Agents drop their files at the top of the repository, which may lie above the folder.
    top = repository_top(folder) or folder

    def present() -> set[tuple[Path, str]]:
        return {(p, glob) for base in {folder, top} for glob in patterns for p in base.glob(glob)}

    theirs = present()
    try:
        yield
    finally:
        for path, glob in present() - theirs:
            if glob.endswith("/"):
                with contextlib.suppress(OSError):
                    path.rmdir()
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def _modified_since(path: Path, moment: float) -> bool:
    try:
        return path.stat().st_mtime >= moment - 0.02  # files get their time from a coarser clock
    except (OSError, ValueError):
        return False


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
