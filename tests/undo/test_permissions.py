"""Files and folders that their owner has closed, met without root's leave to ignore modes."""

import ctypes
import os
import sys

import pytest

from support.undoing import EVERY_WAY, WATCHED, desk_fixture, listed

desk = desk_fixture(EVERY_WAY)
one_way = desk_fixture(WATCHED[:1])
PROJECT = "mkdir -p d/e; echo one > d/e/a; echo two > b; seq 300000 > large"


@pytest.fixture(autouse=True)
def _modes_count():
    """Root gives up overriding them, in this thread and those that it starts."""
    if os.geteuid() or sys.platform != "linux":
        yield
        return
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0)
    had = (ctypes.c_uint32 * 6)()
    assert libc.capget(header, had) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(had[0] & ~0b110, *had[1:])) == 0
    yield
    libc.capset(header, had)


def test_work_in_a_folder_that_the_turn_closed_is_undone(one_way):
    one_way.sh(PROJECT)
    before = one_way.state()
    result = one_way.turn("echo new > d/e/a; echo new > d/c; chmod 0 d/e d")
    assert listed(result.changes).items() >= {"d/e/a": "modified", "d/c": "added"}.items()
    assert one_way.sh("stat -c %a d") == "0"
    for method in ("undo", "redo", "undo"):
        assert getattr(one_way.changes, method)().notes == ()
        assert method == "undo" or one_way.sh("stat -c %a d") == "0"
    assert one_way.state() == before


def test_closing_and_opening_a_folder_changes_nothing_in_it(desk):
    desk.sh(PROJECT)
    before = desk.state()
    for command in ("chmod 0 d", "chmod 700 d"):
        assert listed(desk.turn(command).changes) == {"d/": "modified"}
    assert desk.changes.undo().notes == desk.changes.undo().notes == ()
    assert desk.state() == before


def test_a_file_that_its_owner_cannot_read_is_kept_all_the_same(desk):
    desk.sh(f"{PROJECT}; chmod 0 b large; chmod 200 d/e/a")
    result = desk.turn("rm -f b large && echo new > d/e/a && echo done")
    assert desk.outputs[-1].strip() == "done" and not result.notes
    assert desk.changes.undo().notes == ()
    assert desk.sh("stat -c %a b large d/e/a").split() == ["0", "0", "200"]
    assert desk.sh("chmod 600 b large d/e/a; cat b d/e/a; tail -1 large") == "two\none\n300000"


def test_a_folder_moves_with_a_closed_folder_in_it(one_way):
    one_way.sh(f"{PROJECT}; chmod 0 d/e")
    one_way.turn("mv d moved && echo done")
    assert one_way.outputs[-1].strip() == "done"
    assert one_way.changes.undo().notes == ()
    assert one_way.sh("ls; stat -c %a d/e; chmod 700 d/e; cat d/e/a") == "b\nd\nlarge\n0\none"


def test_what_the_system_forbids_is_not_blamed_on_undo(one_way):
    one_way.sh(f"{PROJECT}; chmod 0 d b")
    result = one_way.turn("echo x > d/new; echo x > b; mkdir d/f")
    assert one_way.outputs[-1].count("Permission denied") == 3 and not result.changes
    assert "undone" not in one_way.outputs[-1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_closed_files_stay_and_only_a_loss_is_blamed_on_undo(one_way):
    one_way.sh(f"{PROJECT}; chmod 700 d b")
    for name in "db":
        os.chown(one_way.root / name, 4321, -1)
    one_way.turn("echo x > d/new; echo x > b; rm d/e/a; echo 1 > c")
    assert one_way.outputs[-1].count("Permission denied") == 3
    assert "undone" not in one_way.outputs[-1]
    assert not one_way.turn("rm -f b").changes and "could not be undone" in one_way.outputs[-1]
    assert listed(one_way.changes.undo().files) == {"c": "added"}


def test_a_project_that_was_made_read_only_is_undone(one_way):
    one_way.sh(PROJECT)
    before = one_way.state()
    one_way.turn("echo new > b; chmod -R a-w .")
    after = one_way.state()
    for method, expected in (("undo", before), ("redo", after), ("undo", before)):
        assert getattr(one_way.changes, method)().notes == ()
        assert one_way.state() == expected
