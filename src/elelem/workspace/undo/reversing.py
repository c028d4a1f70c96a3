"""Undo and redo. Each is recorded before it changes anything, and keeps whatever it replaces."""

import contextlib
import os
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.trees.rewrite import Conflict
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.history import History, RecordedTurn
from elelem.workspace.undo.net_change import NetChange, net_change
from elelem.workspace.undo.planning import Plan, Planner
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Record, Span
from elelem.workspace.undo.repositories.changes import carry_out, plan_undo
from elelem.workspace.undo.repositories.folders import git_folder_of, is_object, is_refs_folder
from elelem.workspace.undo.restoring import STAGING_PREFIX, Restorer, with_replaced_kept
from elelem.workspace.undo.showing import listed, shown_path
from elelem.workspace.undo.versions import Step

Direction = Literal["undo", "redo"]


class Reversed(Struct):
    steps: list[Step]  # as they were carried out
    notes: list[str]


class Reversal:
    """Of one turn. With `force`, later changes are overwritten, and kept for the way back."""

    def __init__(
        self, history: History, turn: RecordedTurn, progress: Progress, *, force: bool
    ) -> None:
        self._store, self._root = history.store, os.fsencode(history.root)
        self._turn, self._progress, self._force = turn, progress, force

    def make(self, direction: Direction) -> Reversed:
        """All of it, or else raise and change nothing. If it is cut short, `finish` goes on."""
        with self._explained(direction):
            record = Record.begin(self._store, self._turn.id, self._turn.label, direction)
            contents = Contents(self._store, record.folder.name)
            try:
                span, plan = self._prepare(direction, record, contents)
                self._restorer(record, span, contents).stage(span.steps)
                self._require_unchanged(plan, contents)
                record.append([span])
            except BaseException:
                self._restorer(record, Span([]), contents).clean_up()
                record.delete()
                raise
        return self._carry_out(record, span, span.steps, contents, span.notes)

    def finish(self, record: Record) -> Reversed | None:
        """Go on with one that was interrupted. None if it had changed nothing yet."""
        contents = Contents(self._store, record.folder.name)
        with self._explained(record.about.kind), contextlib.ExitStack() as on_failure:
            record.claim()
            on_failure.callback(record.release)
            span = record.plan()
            restorer = self._restorer(record, span, contents)
            if not record.spans():
                restorer.clean_up()
                record.delete()
                return None
            plan = self._planner(contents, is_resumed=True).plan(span.steps)
            if plan.conflicts:
                raise Conflict(map(self._name, plan.conflicts))
            plan.lost = [step for step in plan.steps if not restorer.can_supply(step)]
            steps = [step for step in plan.steps if restorer.can_supply(step)]
            if overwritten := [step for step in steps if step.path in plan.overwritten]:
                record.append([Span(with_replaced_kept(overwritten, contents, self._progress))])
            restorer.stage(steps)
            self._require_unchanged(plan, contents)
            notes = [*span.notes, *self._what_is_left(plan, record, contents)]
            on_failure.pop_all()
        return self._carry_out(record, record.plan(), steps, contents, list(dict.fromkeys(notes)))

    def _prepare(
        self, direction: Direction, record: Record, contents: Contents
    ) -> tuple[Span, Plan]:
        if direction == "undo":
            net = net_change(self._turn.spans(), contents)
        else:
            undone = self._turn.records[-1].plan()
            # Objects that came back stay, since the user's work may rest on them by now.
            steps = [step for step in undone.steps if not (step.minor and is_object(step.path))]
            net = NetChange(steps, undone.repositories, set(), [])
        wanted = _sparing_objects([step.reversed() for step in net.steps])
        plan = self._planner(contents).plan(wanted, net.doubtful)
        in_git = plan_undo(
            net.repositories, self._name, force=self._force, exactly=direction == "redo"
        )
        if doubted := plan.conflicts & net.doubtful:
            raise Conflict(
                map(self._name, plan.conflicts),
                f"That turn was killed, and {listed(map(self._name, doubted))} changed afterwards, "
                "perhaps by your hand, so nothing was changed.",
            )
        if not self._force:  # a repository that is to go may hold the user's branch or stash
            plan.conflicts.update(filter(is_refs_folder, plan.occupied))
        if plan.conflicts:
            raise Conflict(map(self._name, plan.conflicts))
        if in_git.conflicts:
            raise Conflict(in_git.conflicts, " ".join(in_git.conflicts))
        notes = self._what_is_left(plan, record, contents)
        if overtaken := [step.reversed() for step in net.overtaken]:
            notes.append(
                f"Somebody else saved {self._names(overtaken)} during the turn, on top of its "
                f"work. What they saved stays.{self._set_out(overtaken, record, contents)}"
            )
        if packages := listed(self._name(folder) + "/" for folder in net.packages):
            notes.append(f"Installed packages stay as the turn left them: {packages}")
        if overwritten := listed(map(self._name, plan.overwritten)):
            back = "redo" if direction == "undo" else "undo"
            notes.append(
                f"Overwrote later changes to {overwritten}. `elelem {back}` brings them back."
            )
        steps = with_replaced_kept(plan.steps, contents, self._progress)
        notes += in_git.notes
        if direction == "undo":
            notes = list(dict.fromkeys(notes + self._what_still_stays()))
        return Span(steps, list(in_git.changes), notes=notes), plan

    def _planner(self, contents: Contents, *, is_resumed: bool = False) -> Planner:
        return Planner(
            self._root, contents, self._progress, force=self._force, is_resumed=is_resumed
        )

    def _require_unchanged(self, plan: Plan, contents: Contents) -> None:
        """Preparing can take long, and what was saved meanwhile has not been kept."""
        if changed := self._planner(contents).changed_meanwhile(plan):
            raise Conflict(map(self._name, changed))

    def _carry_out(
        self, record: Record, span: Span, steps: list[Step], contents: Contents, notes: list[str]
    ) -> Reversed:
        restorer, kind = self._restorer(record, span, contents), record.about.kind
        try:
            restorer.apply(steps)
            notes = notes + carry_out(span.repositories, self._name)
            restorer.clean_up()
            record.finish(contents.size_on_disk())
        except OSError as error:
            raise WorkspaceError(
                f"The {kind} stopped halfway: {_cause(error)}. Put that right, and `elelem {kind}` "
                "finishes it."
            ) from error
        finally:
            record.release()
        return Reversed(span.steps, notes)

    def _what_still_stays(self) -> list[str]:
        """A commit that the first undo left is no part of the redo, but is there all the same."""
        spans = self._turn.spans_before_undo()
        changes = [replace(each, index=()) for span in spans for each in span.repositories]
        return plan_undo(changes, self._name, force=False, exactly=False).notes

    def _what_is_left(self, plan: Plan, record: Record, contents: Contents) -> list[str]:
        notes = []
        if steps := plan.changed_since:
            notes.append(
                f"Left as it is, having changed since: {self._names(steps)}."
                + self._set_out(steps, record, contents)
            )
        if steps := plan.homeless:
            notes.append(
                f"Not restored, as a file is back in the place of its folder: {self._names(steps)}."
                + self._set_out(steps, record, contents)
            )
        if steps := plan.staying:
            notes.append(
                f"Left where it is, being the only copy: {self._names(steps)}."
                + self._set_out(steps, record, contents)
            )
        if plan.lost:
            notes.append(f"Not restored, as no copy is kept: {self._names(plan.lost)}.")
        if folders := listed(self._name(path) + "/" for path in plan.occupied):
            notes.append(f"Left, for the other files in it: {folders}.")
        return notes

    def _set_out(self, steps: list[Step], record: Record, contents: Contents) -> str:
        """Put the versions that were not restored where the user can take them."""
        folder, found = record.folder / "not-restored", False
        for step in steps:
            if step.new and contents.holds(step.new):
                target = folder / self._name(step.path).lstrip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                while target.exists():  # one turn can have replaced several versions of a file
                    target = target.with_name(target.name + "~")
                with open(target, "wb") as file:
                    contents.write_out(step.new, file.fileno())
                found = True
        return f" The earlier content is in {folder}." if found else ""

    def _restorer(self, record: Record, span: Span, contents: Contents) -> Restorer:
        staging = os.path.join(self._root, STAGING_PREFIX + os.fsencode(record.folder.name))
        return Restorer(staging, span.steps, contents, self._progress)

    def _name(self, path: bytes) -> str:
        return shown_path(path, self._root)

    def _names(self, steps: list[Step]) -> str:
        return listed({self._name(step.path) for step in steps})

    @contextlib.contextmanager
    def _explained(self, direction: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WorkspaceError(
                f"The {direction} changed nothing: {_cause(error)}. Put that right and try again."
            ) from error


def _sparing_objects(steps: list[Step]) -> list[Step]:
    """A repository that stays loses no object, since a later branch or stash may rest on it."""
    gone = {step.path for step in steps if not step.new}
    folders = {p: git_folder_of(p) or b"" for p in gone if b".git/" in p and is_object(p)}
    spared = {path for path, folder in folders.items() if not {folder, folder + b"/HEAD"} & gone}
    return [step for step in steps if step.path not in spared]


def _cause(error: OSError) -> str:
    name = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    return name + (error.strerror or str(error))
