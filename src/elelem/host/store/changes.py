"""What each turn changed: the door to `diff`, `undo` and `redo`."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from elelem.base.locks import claimed
from elelem.host.errors import HostError
from elelem.host.store.database import Database
from elelem.workspace.change import FileChange
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.workspace.snapshots import Snapshots
    from elelem.workspace.undo.contents import Contents
    from elelem.workspace.undo.history import History, RecordedTurn, Usage
    from elelem.workspace.undo.net_change import NetChange
    from elelem.workspace.undo.reversing import Direction, Reversed
    from elelem.workspace.undo.showing import FileStat

KEPT_BASELINES = 100
Say = Callable[[str], None]


class TurnChanges(Struct, frozen=True):
    """`notes` are sentences on what the files do not show, such as a commit that stays."""

    turn: str
    label: str
    files: tuple[FileChange, ...]
    notes: tuple[str, ...] = ()


class Changes:
    """One project's turns, in every conversation. `limit()` is the store's size in GiB."""

    def __init__(
        self,
        database: Database,
        root: Path,
        folder: Path,
        private: Sequence[Path],
        limit: Callable[[], float],
    ) -> None:
        self._database, self._root, self._project = database, root, os.fsencode(root)
        self._folder, self._private, self._limit = folder, private, limit
        self._not_migrated: Exception | None = None

    @property
    def limit(self) -> int:
        return int(self._limit() * 2**30)

    @cached_property
    def history(self) -> History:
        from elelem.workspace.undo.history import History

        history = History(self._root, self._folder / "undo", self._left_alone(self._root))
        if self._has_old_turns():
            from elelem.host.store.snapshot_turns import migrate

            try:
                migrate(self._database, history, self.snapshots)
            except (OSError, WorkspaceError) as error:  # new turns do not depend on the old
                self._not_migrated = error
        return history

    @cached_property
    def snapshots(self) -> Snapshots:
        return self.snapshots_of(self._root)

    def snapshots_of(self, root: Path) -> Snapshots:
        """Of the project or of a private copy. They share a store, as they share most files."""
        from elelem.workspace.snapshots import Snapshots

        return Snapshots(root, self._folder / "snapshots", exclude=self._left_alone(root))

    def turns(self) -> list[str]:
        """Those that can be undone, the next to undo last."""
        return [turn.id for turn in self._next("undo")]

    def undone(self) -> list[str]:
        """Those that can be redone, the next to redo last."""
        from elelem.workspace.undo.records import records_in

        with self._explained():  # every later turn of a conversation asks, so it must load little
            if all(record.about.kind != "undo" for record in records_in(self._folder / "undo")):
                return []
        return [turn.id for turn in self._next("redo")]

    def raise_if_turns_are_unread(self) -> None:
        """Where no turn is left to undo: raise if older ones exist, but could not be read."""
        if self._not_migrated:
            with self._explained():
                raise self._not_migrated

    def has(self, turn: str) -> bool:
        return turn in self.turns()

    def latest(self, turn: str | None = None) -> TurnChanges | None:
        """The last turn that changed files and has not been undone, or the one named."""
        from elelem.workspace.undo.net_change import net_change
        from elelem.workspace.undo.showing import file_changes, notes_on

        found = self._find("undo", turn) or (self._find("redo", turn) if turn else None)
        if not found:
            return None
        with self._explained():
            if found.is_undone:
                steps = [step.reversed() for step in found.records[-1].plan().steps]
                return TurnChanges(found.id, found.label, tuple(file_changes(steps, self._project)))
            net = net_change(found.spans())
        files, notes = file_changes(net.steps, self._project), notes_on(net, self._project)
        return TurnChanges(found.id, found.label, tuple(files), tuple(notes))

    def diff(self, turn: str | None = None) -> str:
        """Bytes that are not UTF-8 are shown as escapes."""
        found = self._find("undo", turn)
        return self.patch([found.id]).decode(errors="backslashreplace") if found else ""

    def patch(self, turns: Sequence[str], *, exact: bool = False) -> bytes:
        """What these turns come to. With `exact`, binary files are written out for `git apply`."""
        from elelem.workspace.undo.showing import patch

        with self._explained():
            net, contents = self._net(turns)
            return patch(net.steps, self._project, contents, exact=exact)

    def stat(self, turns: Sequence[str]) -> list[FileStat]:
        from elelem.workspace.undo.showing import stats

        with self._explained():
            net, contents = self._net(turns)
            return stats(net.steps, self._project, contents)

    def undo(
        self, turn: str | None = None, *, force: bool = False, progress: Say | None = None
    ) -> TurnChanges | None:
        """Take back a turn's changes, or raise `Conflict` and take back none.

        With `force`, later changes to the same files are taken back too, and `redo` restores them.
        """
        return self._reverse("undo", turn, force, progress)

    def redo(
        self, turn: str | None = None, *, force: bool = False, progress: Say | None = None
    ) -> TurnChanges | None:
        """Take back an `undo`, in the same way."""
        return self._reverse("redo", turn, force, progress)

    def skip(self) -> str | None:
        """Keep the last turn's changes for good, so that `undo` reaches the turn before it."""
        if found := self._find("undo", None):
            self.forget(found.id)
        return found.label if found else None

    def forget(self, turn: str) -> None:
        """Delete a turn's record, and the contents that it kept."""
        with self._explained():
            if found := self.history.find(turn):
                self._require_ended(found)
                self.history.forget(found)

    def usage(self) -> Usage:
        with self._explained():
            return self.history.usage(self.limit)

    def prune(self) -> None:
        """Turns go oldest first. Daily, or when too large, so do snapshots that nothing needs."""
        with self._explained():
            self.history.prune(self.limit)
            if not (self._folder / "snapshots").exists():
                return
            from elelem.host.store.baselines import snapshots_in_use
            from elelem.workspace.snapshots import STORE_LIMIT

            marker = self._folder / "pruned"
            if not marker.exists():
                marker.touch()
            is_due = time.time() - marker.stat().st_mtime > 86_400
            if (is_due or self.snapshots.size() > STORE_LIMIT) and not self._has_old_turns():
                marker.touch()
                in_use = snapshots_in_use(self._database, self._project, KEPT_BASELINES)
                self.snapshots.prune(in_use, limit=STORE_LIMIT)

    def _has_old_turns(self) -> bool:
        query = "SELECT 1 FROM changes WHERE project = ? LIMIT 1"
        return bool(self._database.run(query, self._project))

    def _left_alone(self, root: Path) -> list[Path]:
        return [*self._private, root / ".plugin-code"]

    def _next(self, direction: Direction) -> list[RecordedTurn]:
        """One that was interrupted comes last, to be finished or else reversed."""
        with self._explained():
            turns = self.history.turns()
        ready = [t for t in turns if t.is_undone == (direction == "redo") and not t.interrupted]
        return ready + [turn for turn in turns if turn.interrupted]

    def _find(self, direction: Direction, turn: str | None) -> RecordedTurn | None:
        found = (each for each in reversed(self._next(direction)) if turn in (None, each.id))
        return next(found, None)

    def _net(self, turns: Sequence[str]) -> tuple[NetChange, Contents]:
        from elelem.workspace.undo.contents import Contents
        from elelem.workspace.undo.net_change import net_change

        contents = Contents(self.history.store)
        spans = (span for t in self._next("undo") if t.id in turns for span in t.spans())
        return net_change(spans, contents), contents

    def _reverse(
        self, direction: Direction, turn: str | None, force: bool, say: Say | None
    ) -> TurnChanges | None:
        from elelem.workspace.undo.progress import Progress
        from elelem.workspace.undo.reversing import Reversal

        refusal = HostError("another elelem is undoing or redoing a turn here; wait for it")
        with self._explained(), claimed(self._folder / "undoing", refusal):
            for each in self.history.turns():
                if record := each.interrupted:
                    done = Reversal(self.history, each, Progress(say), force=force).finish(record)
                    if done and record.about.kind == direction and turn in (None, each.id):
                        return self._told(each, direction, done)
            if not (found := self._find(direction, turn)):
                if direction == "undo":
                    self.raise_if_turns_are_unread()
                return None
            self._require_ended(found)
            done = Reversal(self.history, found, Progress(say), force=force).make(direction)
            return self._told(found, direction, done)

    def _told(self, turn: RecordedTurn, direction: Direction, done: Reversed) -> TurnChanges:
        from elelem.workspace.undo.showing import file_changes

        steps = [step.reversed() for step in done.steps] if direction == "undo" else done.steps
        files = file_changes(steps, self._project)
        return TurnChanges(turn.id, turn.label, tuple(files), tuple(done.notes))

    def _require_ended(self, turn: RecordedTurn) -> None:
        if turn.is_running:
            raise HostError(
                f'"{turn.label}" is still running in another elelem; stop it or wait for it'
            )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HostError(
                f"cannot use the record of turns in {self._folder}: {error}; check free space and "
                "permissions, or go past this turn with `elelem undo --skip`"
            ) from error
