"""Brings a change from its private copy into the project, where it is judged again."""

from msgspec.structs import replace

from elelem.base.threads import finish_off_loop, stoppable_off_loop
from elelem.delegates.attempt import Attempt
from elelem.delegates.checker import CheckBaseline, Checker, Ruling
from elelem.delegates.result import Result
from elelem.delegates.series import AcceptedCheck, Series, is_unchanged
from elelem.delegates.shared_project import SharedProject
from elelem.delegates.tentative_merge import TentativeMerge, marked_as_unjudged
from elelem.proof.results import RunOutcome
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict
from elelem.workspace.worktrees import Worktree

_BROKEN_BY_ANOTHER = (
    "The check fails in the project, as it did before this merge: another attempt broke it."
)


class Merger:
    """`start` is the project's baseline from when the copies were made, if there is a check.

    `displaced` says that another attempt was then at work in the project itself.
    """

    def __init__(
        self,
        project: SharedProject,
        checker: Checker,
        series: Series,
        start: CheckBaseline | None,
        *,
        began: float,
        displaced: bool,
    ) -> None:
        self._project, self._checker, self._series = project, checker, series
        self._start, self._began, self._displaced = start, began, displaced

    async def merge(self, attempt: Attempt, tree: Worktree, result: Result) -> Result:
        """`result` has succeeded in `tree`, and names its saved diff.

        The result that this returns names the diff only if the change is not in the project.
        """
        own = None
        if self._start:
            litter = await stoppable_off_loop(tree.snapshots.changes, attempt.after)
            own = AcceptedCheck(self._start.command, tuple(change.path for change in litter))
        changes = await finish_off_loop(tree.changes, attempt.after)
        paths = [self._project.root / each.path for each in changes]
        async with self._project.merging(paths) as written:
            others = {check.command: check for check in self._series.accepted_alongside()}
            if own:
                others.pop(own.command, None)
            try:
                before = await stoppable_off_loop(self._project.snapshots.take)
            except WorkspaceError as error:
                return replace(result, outcome="unmerged", error=str(error))
            merge = TentativeMerge(self._project.root, self._project.snapshots, before)
            with marked_as_unjudged(self._project.private, result.diff or ""):
                try:
                    if problem := await _apply(merge, tree, attempt.after):
                        return replace(result, outcome="unmerged", error=problem)
                    await written()
                    result = await self._judge(attempt, merge, result, own, [*others.values()])
                except WorkspaceError as error:  # such as a project that has grown too large
                    why = f"the merge could not be judged: {error}"
                    result = replace(
                        result, outcome="check_failed" if own else "unmerged", error=why
                    )
                    if (
                        merge.after == merge.before
                    ):  # with no snapshot of it, it cannot be taken back
                        return _left_unjudged(result, is_needed=bool(own or others))
                except BaseException:
                    await finish_off_loop(self._give_up, merge, result.diff)
                    raise
                return await finish_off_loop(self._settle, merge, result, own)

    async def _judge(
        self,
        attempt: Attempt,
        merge: TentativeMerge,
        result: Result,
        own: AcceptedCheck | None,
        others: list[AcceptedCheck],
    ) -> Result:
        if own:
            ruling = await self._run(own, attempt, merge)
            if ruling.proof.ok:
                result = replace(result, proof=ruling.proof)
            elif self._was_broken_by_another(ruling):
                result = replace(result, notes=(*result.notes, _BROKEN_BY_ANOTHER))
            else:
                return _refused(result, ruling, "it passed in its copy, but not once merged")
        for check in others:
            ruling = await self._run(check, attempt, merge)
            if not ruling.proof.ok and not _failed_like_that_before(ruling):
                return _refused(result, ruling, "merging it broke the check of another branch")
        return result

    async def _run(self, check: AcceptedCheck, attempt: Attempt, merge: TentativeMerge) -> Ruling:
        project, command = self._project, check.command
        attempt.begin_check(command, "on the merged project")
        outcome = await finish_off_loop(self._known_outcome, command, merge.before)
        baseline = CheckBaseline(command, merge.before, self._began, outcome)
        try:
            ruling = await self._checker.judge(
                baseline, project.root, project.snapshots, attempt.tell_step
            )
        finally:
            await finish_off_loop(merge.remove_litter, check.litter)
        if ruling.proof.ok:
            self._series.outcomes.add(command, merge.after, ruling.after)
        elif ruling.before:
            self._series.outcomes.add(command, merge.before, ruling.before)
        return ruling

    def _known_outcome(self, command: str, now: str) -> RunOutcome | None:
        start, snapshots = self._start, self._project.snapshots
        if start and start.command == command and is_unchanged(snapshots, start.snapshot, now):
            return start.outcome
        return self._series.outcomes.at(command, snapshots, now)

    def _was_broken_by_another(self, ruling: Ruling) -> bool:
        """An attempt that fails in the project leaves its change there, which is no fault here."""
        at_start = self._start and self._start.outcome
        if not (self._displaced and at_start and _failed_like_that_before(ruling)):
            return False
        failures = _failures(ruling.after)
        return at_start.passed or bool(failures and failures.isdisjoint(_failures(at_start)))

    def _settle(self, merge: TentativeMerge, result: Result, own: AcceptedCheck | None) -> Result:
        if result.ok:
            merge.let_the_clock_move_on()
            if own:
                self._series.accept(own)
            return replace(result, diff=None)
        if problem := _take_back(merge):
            return replace(result, diff=None, notes=(*result.notes, problem))
        return replace(result, notes=(*result.notes, "The merge was taken back."))

    def _give_up(self, merge: TentativeMerge, diff: str | None) -> None:
        if merge.is_applied:
            fate = _take_back(merge) or "It was taken back."
            self._project.notice(f"A merge could not be judged to the end. {fate} Its diff: {diff}")


async def _apply(merge: TentativeMerge, tree: Worktree, end: str | None) -> str:
    """Returns why nothing was merged, or else nothing."""
    try:
        await finish_off_loop(merge.apply, tree, end)
    except Conflict as clash:
        paths = ", ".join(clash.paths)
        return f"it clashes with other changes to {paths}, so none of it was merged"
    except WorkspaceError as error:
        if merge.is_applied:
            raise
        return str(error)
    return ""


def _take_back(merge: TentativeMerge) -> str:
    """Returns why the merge stays, or else nothing."""
    try:
        merge.take_back()
    except Conflict as clash:
        paths = ", ".join(clash.paths)
        return f"The merge is still in the project, because {paths} changed again meanwhile."
    except WorkspaceError as error:
        return f"The merge is still in the project. {error}"
    return ""


def _left_unjudged(result: Result, *, is_needed: bool) -> Result:
    if is_needed:
        note = "The merge is still in the project."
        return replace(result, outcome="check_failed", diff=None, notes=(*result.notes, note))
    return replace(
        result, outcome="succeeded", error="", diff=None, notes=(*result.notes, result.error)
    )


def _refused(result: Result, ruling: Ruling, why: str) -> Result:
    error = f"{why}: {ruling.objection}"
    return replace(result, outcome="check_failed", error=error, proof=ruling.proof)


def _failed_like_that_before(ruling: Ruling) -> bool:
    before = ruling.before
    if ruling.proof.verdict != "failed" or before is None or before.passed:
        return False
    return _failures(ruling.after) <= _failures(before)


def _failures(outcome: RunOutcome) -> set[str]:
    tests = set(outcome.with_outcome("failed"))
    return tests | {error.path for error in outcome.results.load_errors}
