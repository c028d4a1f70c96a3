"""Migrates the turns that format 1 of `state.db` lists, each as pairs of snapshots."""

import contextlib
import os

from elelem.base.locks import claimed, locked
from elelem.host.store.database import Database
from elelem.workspace.disk import changed_at
from elelem.workspace.removal import remove_folder
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.from_snapshots import steps_between
from elelem.workspace.undo.history import History
from elelem.workspace.undo.records import Record, Span


def migrate(database: Database, history: History, snapshots: Snapshots) -> None:
    """A row goes only once its record is whole, so this can be interrupted and run again."""
    assert database.path
    query = (
        "SELECT id, turn, label, before, after, alive FROM changes WHERE project = ? ORDER BY id"
    )
    with locked(history.store.with_name("migrating"), create=True):
        for number, *row in database.run(query, os.fsencode(history.root)):
            with (
                contextlib.suppress(BlockingIOError),  # an older elelem is still at work on it
                claimed(database.path.with_name("locks") / f"changes-{number}"),
            ):
                _migrate(history, snapshots, f"span-{number}", *row)
                database.run("DELETE FROM changes WHERE id = ?", number)


def _migrate(
    history: History,
    snapshots: Snapshots,
    name: str,
    turn: str,
    label: str,
    before: str,
    after: str | None,
    alive: float,
) -> None:
    if not all(map(snapshots.has, filter(None, (before, after)))):
        return  # the user has deleted them
    remove_folder(history.store / name)
    record = Record.begin(history.store, turn, label, "work", name)
    try:
        contents = Contents(history.store, name)
        end = after or snapshots.take(since=before)
        span = Span(list(steps_between(history.root, snapshots, before, end, contents)))
        if after is None:  # it was killed
            paths = (step.path for step in span.steps)
            span.doubtful = [p for p in paths if changed_at(history.root / os.fsdecode(p)) > alive]
        record.append([span])
        record.finish(contents.size_on_disk(), at=int(alive * 1e9))
    except BaseException:
        record.delete()
        raise
