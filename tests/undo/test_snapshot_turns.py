"""Turns that format 1 stored as pairs of snapshots."""

import os
import time

import pytest

from elelem.workspace.errors import WorkspaceError
from support.undoing import WATCHED, desk_fixture, listed

one_way = desk_fixture(WATCHED[:1])


def old_turn(desk, command, *, is_killed=False):
    snapshots = desk.changes.snapshots
    before = snapshots.take()
    desk.sh(command)
    desk.session.host.database.run(
        "INSERT INTO changes (project, turn, label, before, after, alive) VALUES (?,?,?,?,?,?)",
        *(os.fsencode(desk.root), os.urandom(5).hex(), "old", before),
        *(None if is_killed else snapshots.take(since=before), time.time() + 0.02),
    )


@pytest.mark.parametrize("is_killed", [False, True])
def test_they_are_undone_and_redone_in_order(one_way, is_killed):
    one_way.sh("mkdir d empty; echo 1 > d/a; echo 2 > b; echo 3 > grown; ln -s b link")
    states = [one_way.state()]
    old_turn(one_way, "rm -r d empty; chmod 755 b; ln -sf grown link; mkdir -p n/e; echo 1 > n/a")
    states.append(one_way.state())
    old_turn(one_way, "echo more >> n/a; rm link; truncate -s 33M grown", is_killed=is_killed)
    last = one_way.state()
    for state in reversed(states):
        assert one_way.changes.undo().notes == () and one_way.state() == state
    assert one_way.changes.redo().notes == one_way.changes.redo().notes == ()
    assert one_way.state() == last


def test_an_ignored_folder_that_one_moved_stays(one_way):
    one_way.sh("echo data/ > .gitignore; mkdir data; echo mine > data/a")
    old_turn(one_way, "mv data datasets; echo 1 > b")
    one_way.changes.undo()
    assert set(one_way.state()) == {".gitignore", "datasets", "datasets/a"}


def test_damaged_snapshots_do_not_stop_new_work(one_way):
    old_turn(one_way, "echo 1 > a")
    (one_way.changes.snapshots.store / "snapshots.db").write_bytes(b"spoilt" * 1000)
    result = one_way.turn("echo 2 > b")
    assert listed(result.changes) == {"b": "added"} and not result.notes
    assert listed(one_way.changes.undo().files) == {"b": "added"}
    with pytest.raises(WorkspaceError, match="damaged"):
        one_way.changes.undo()
