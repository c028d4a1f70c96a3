"""What an attempt owes to the earlier attempts of the same piece of work, such as a workflow."""

from msgspec import Struct
from msgspec.structs import replace

from elelem.delegates.checker import CheckBaseline
from elelem.delegates.result import Result
from elelem.delegates.shared_project import SharedProject
from elelem.proof.results import RunOutcome
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Snapshots


class AcceptedCheck(Struct, frozen=True):
    """The check by which a change was merged, and the paths that running it leaves behind."""

    command: str
    litter: tuple[str, ...] = ()


class OpenBaseline(Struct, frozen=True):
    """The baseline of attempts in the project, of which none has been accepted yet.

    What they changed is still there. A fresh baseline would take that for the user's standard.
    """

    snapshot: str
    began: float
    left: str | None = None  # the snapshot of what the last one left, unless it was cut short

    def was_abandoned(self, snapshots: Snapshots, now: str) -> bool:
        """Whether nothing that they changed is still as they left it."""
        theirs = {change.path for change in snapshots.changes(self.snapshot, self.left or now)}
        return theirs <= {change.path for change in snapshots.changes(self.left or now, now)}


class KnownOutcomes:
    """How each check ended when it last ran, to be used for as long as the project is the same."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, RunOutcome]] = {}

    def add(self, command: str, snapshot: str, outcome: RunOutcome) -> None:
        self._latest[command] = snapshot, outcome

    def at(self, command: str, snapshots: Snapshots, now: str) -> RunOutcome | None:
        then, outcome = self._latest.get(command, (now, None))
        return outcome if is_unchanged(snapshots, then, now) else None


class Series:
    """This one is for an attempt that stands alone, so it remembers no other."""

    def __init__(self, outcomes: KnownOutcomes | None = None) -> None:
        self.outcomes = outcomes or KnownOutcomes()

    def accepted_alongside(self) -> list[AcceptedCheck]:
        """The checks of the changes that were made in parallel with this one, and are merged."""
        return []

    def accept(self, check: AcceptedCheck) -> None:
        """This attempt's change was merged. Called before any other merge can begin."""

    def load_baseline(self, command: str) -> OpenBaseline | None:
        return None

    def save_baseline(self, command: str, baseline: OpenBaseline | None) -> None:
        """None forgets it."""

    def open(self, fresh: CheckBaseline, project: SharedProject) -> CheckBaseline:
        """The baseline for an attempt in the project, which is `fresh` unless one is open."""
        command, baseline, kept = fresh.command, fresh, self.load_baseline(fresh.command)
        try:
            if kept and kept.was_abandoned(project.snapshots, fresh.snapshot):
                baseline = replace(fresh, began=kept.began)  # a patched dependency may remain
            elif kept:
                outcome = self.outcomes.at(command, project.snapshots, kept.snapshot)
                baseline = CheckBaseline(command, kept.snapshot, kept.began, outcome)
        except WorkspaceError:
            project.notice(
                "The project as it was before the last attempt is no longer kept, so what that "
                "attempt left is taken as given."
            )
        if baseline.outcome:
            self.outcomes.add(command, baseline.snapshot, baseline.outcome)
        self.save_baseline(command, OpenBaseline(baseline.snapshot, baseline.began))
        return baseline

    def conclude(self, baseline: CheckBaseline, result: Result, left: str | None) -> None:
        """An attempt in the project has ended, and left the snapshot `left`."""
        is_sound = result.proof and result.proof.ok
        still_open = None if is_sound else OpenBaseline(baseline.snapshot, baseline.began, left)
        self.save_baseline(baseline.command, still_open)


def is_unchanged(snapshots: Snapshots, then: str, now: str) -> bool:
    try:
        return then == now or not snapshots.changes(then, now)
    except WorkspaceError:  # `then` is no longer kept
        return False
