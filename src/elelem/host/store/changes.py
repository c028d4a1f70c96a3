"""Which snapshots each turn began and ended with: the record behind `diff` and `undo`."""

from __future__ import annotations

import contextlib
import os
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from elelem.base.locks import claimed
from elelem.host.errors import HostError
from elelem.host.store.database import Database

if TYPE_CHECKING:
    from elelem.workspace.snapshots import FileChange, Snapshots

KEPT_SPANS = 100
KEPT_BASELINES = 100


class Span(Struct):
    """A stretch of one turn's work. A turn that waited for approval has several.

    `after` is None while it runs, or if its process was killed. `alive` is its last sign of life.
    """

    id: int
    turn: str
    label: str
    before: str
    after: str | None
    alive: float


class TurnChanges(Struct, frozen=True):
    turn: str
    label: str
    files: tuple[FileChange, ...]


class Changes:
    """One project's undoable turns, in every conversation."""

    def __init__(
        self, database: Database, root: Path, folder: Path, state_dir: Path, cache_dir: Path
    ) -> None:
        self._database, self._root, self._project = database, root, os.fsencode(root)
        self._folder, self._state_dir, self._cache_dir = folder, state_dir, cache_dir

    @cached_property
    def snapshots(self) -> Snapshots:
        return self.snapshots_of(self._root)

    def snapshots_of(self, root: Path) -> Snapshots:
        """Of the project or of a private copy. They share a store, as they share most files."""
        from elelem.workspace.snapshots import Snapshots

        exclude = [self._state_dir, self._cache_dir, root / ".plugin-code"]
        return Snapshots(root, self._folder / "snapshots", exclude=exclude)

    def latest(self, turn: str | None = None) -> TurnChanges | None:
        """The last turn that changed files and has not been undone, or the one named."""
        spans = self._spans(turn)
        if not spans:
            return None
        files: dict[str, FileChange] = {}
        for span in spans:
            for change in self.snapshots.changes(span.before, span.after):
                earlier = files.pop(change.path, None)
                if not earlier or earlier.kind != "added":
                    files[change.path] = change
                elif change.kind != "deleted":
                    files[change.path] = earlier
        return TurnChanges(spans[0].turn, spans[0].label, tuple(files[p] for p in sorted(files)))

    def diff(self, turn: str | None = None) -> str:
        return "".join(self.snapshots.diff(span.before, span.after) for span in self._spans(turn))

    def undo(self, turn: str | None = None, *, force: bool = False) -> TurnChanges | None:
        """Take back all of a turn's changes, or raise and take back none.

        `force` is only for a turn that was killed: it takes back what may be later work too.
        """
        spans, undone = self._spans(turn), self.latest(turn)
        ends = [span.after or self._end_of_killed(span, force) for span in spans]
        with contextlib.ExitStack() as redo:
            for span, end in reversed(list(zip(spans, ends, strict=True))):
                self.snapshots.revert(span.before, end)
                redo.callback(self.snapshots.revert, end, span.before)
            redo.pop_all()
        if undone:
            self.forget(undone.turn)
        return undone

    def skip(self) -> str | None:
        """`forget` the last turn, even if its snapshots are gone. Gives its label."""
        spans = self._spans(None)
        if not spans:
            return None
        self.forget(spans[0].turn)
        return spans[0].label

    def forget(self, turn: str) -> None:
        """Keep a turn's changes for good, so that `undo` reaches the turn before it."""
        self._database.run(
            "DELETE FROM changes WHERE project = ? AND turn = ?", self._project, turn
        )

    def has(self, turn: str) -> bool:
        return bool(self._spans(turn))

    def begin_span(self, turn: str, label: str, before: str) -> Span:
        row = turn, label, before, None, time.time()
        with self._database.transaction() as run:
            run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", self._project, *row)
            return Span(run("SELECT last_insert_rowid()")[0][0], *row)

    def save_span(self, span: Span) -> None:
        query = "UPDATE changes SET before = ?, after = ?, alive = ? WHERE id = ?"
        self._database.run(query, span.before, span.after, span.alive, span.id)

    def save_sign_of_life(self, span: Span) -> None:
        self._database.run("UPDATE changes SET alive = ? WHERE id = ?", span.alive, span.id)

    def drop_span(self, span: Span) -> None:
        self._database.run("DELETE FROM changes WHERE id = ?", span.id)

    def prune(self) -> None:
        """Once there are twice `KEPT_SPANS`, forget the older half."""
        query = "SELECT id, before, after FROM changes WHERE project = ? ORDER BY id DESC"
        rows = self._database.run(query, self._project)
        if len(rows) >= 2 * KEPT_SPANS:
            oldest = rows[KEPT_SPANS - 1][0]
            self._database.run(
                "DELETE FROM changes WHERE project = ?1 AND turn NOT IN"  # never half of a turn
                " (SELECT turn FROM changes WHERE project = ?1 AND id >= ?2)",
                self._project,
                oldest,
            )
        marker = self._folder / "pruned"
        if not marker.exists():
            marker.touch()
        elif len(rows) >= 2 * KEPT_SPANS or time.time() - marker.stat().st_mtime > 86_400:
            marker.touch()
            kept = self._database.run(query, self._project)
            kept += self._database.run(
                "SELECT conversation, snapshot, left_snapshot FROM baselines WHERE project = ?"
                " ORDER BY used DESC LIMIT ?",
                *(self._project, KEPT_BASELINES),
            )
            self.snapshots.prune({snapshot for row in kept for snapshot in row[1:] if snapshot})

    def lock(self, span: int) -> contextlib.AbstractContextManager[None]:
        refusal = "the last turn is still running in another elelem; stop it or wait for it"
        return claimed(self._state_dir / "locks" / f"changes-{span}", HostError(refusal))

    def _spans(self, turn: str | None) -> list[Span]:
        rows = self._database.run(
            "SELECT id, turn, label, before, after, alive FROM changes"
            " WHERE project = ?1 AND turn ="
            " coalesce(?2, (SELECT turn FROM changes WHERE project = ?1 ORDER BY id DESC LIMIT 1))"
            " ORDER BY id",
            self._project,
            turn,
        )
        return [Span(*row) for row in rows]

    def _end_of_killed(self, span: Span, force: bool) -> str:
        with self.lock(span.id):
            now = self.snapshots.take(since=span.before)
        later = [
            change.path
            for change in self.snapshots.changes(span.before, now)
            if changed_at(self._root / change.path) > span.alive
        ]
        if later and not force:
            raise HostError(
                f"that turn was killed, and {', '.join(later[:10])} changed afterwards, perhaps by "
                "your hand; see `elelem diff`; `elelem undo --force` takes it all back"
            )
        return now


def changed_at(path: Path) -> float:
    """For a file that is gone, when its folder last changed."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
