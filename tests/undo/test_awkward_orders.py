"""Orders of events in which undo could lose something, or refuse for no reason."""

import os
import subprocess
import sys

import pytest

from elelem.testing import call
from elelem.workspace.undo.restoring import Restorer
from support.shells import python
from support.undoing import EVERY_WAY, WATCHED, desk_fixture, listed

desk = desk_fixture(EVERY_WAY)
one_way = desk_fixture(WATCHED[:1])
unconfined = desk_fixture(["none"])


def set_out(desk, note, name):
    return desk.sh(f"cat {note.split()[-1].rstrip('.')}/{name}")


def test_files_of_one_size_and_time_are_told_apart(desk):
    desk.sh("echo '*.db' > .gitignore; seq 300000 > a.db; seq 300000 | tr 1 2 > b.db")
    desk.sh("touch -r a.db b.db")
    before = desk.state()
    assert listed(desk.turn("mv a.db b.db").changes) == {"a.db": "deleted", "b.db": "modified"}
    desk.changes.undo()
    assert desk.state() == before


def test_a_file_that_was_moved_over_comes_back_once_the_other_is_deleted(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo first > a; echo second > b.db")
    one_way.turn("mv a b.db")
    one_way.sh("rm b.db")
    one_way.changes.undo()
    assert one_way.sh("cat b.db") == "second"


def test_a_file_that_was_moved_over_is_set_out_if_the_other_must_stay(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo first > a.db; echo second > b.db")
    one_way.turn("mv a.db b.db")
    one_way.sh("echo third > a.db")
    note = one_way.changes.undo().notes[-1]
    assert one_way.sh("cat a.db b.db") == "third\nfirst"
    assert set_out(one_way, note, "b.db") == "second"


def test_a_moved_file_that_changed_since_goes_back_and_forth(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo first > a")
    one_way.turn("mv a b.db")
    one_way.sh("echo more >> b.db")
    later = one_way.state()
    one_way.changes.undo(force=True)
    assert one_way.sh("cat a") == "first\nmore"
    one_way.changes.redo()
    assert one_way.state() == later


def test_a_file_that_a_later_undo_restored_has_not_changed_since(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo first > a")
    before = one_way.state()
    one_way.turn("mv a small.db; seq 300000 > large.db")
    edits = {"small.db": "first", "large.db": "299999"}
    assert one_way.turn(*(call("edit", path=p, old=o, new="x") for p, o in edits.items())).changes
    assert one_way.changes.undo().notes == one_way.changes.undo().notes == ()
    assert one_way.state() == before


def test_a_later_branch_keeps_its_commits_when_a_repository_is_replaced_again(one_way):
    one_way.sh("git init -q; echo 1 > a; git add a; git commit -qm mine")
    one_way.turn("rm -rf .git; git init -q")
    one_way.changes.undo()
    one_way.sh("git branch later")
    one_way.changes.redo()
    assert one_way.sh("git log --format=%s later") == "mine"


KILLED_IN_A_WRITE = """
import asyncio, os, signal
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.testing import ScriptedDriver, call
from elelem.workspace.writing.draft import Draft

Draft.close = lambda _: os.kill(os.getpid(), signal.SIGKILL)
session = Session(Host(os.getcwd(), yes=True))
session.provider = ScriptedDriver(call("edit", path="a", old="mine", new="theirs"))
asyncio.run(session.aturn("go"))
"""


def test_the_draft_of_a_killed_write_goes_with_its_turn(one_way):
    one_way.sh("echo mine > a")
    before = one_way.state()
    subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE])
    assert len(one_way.state()) == 2
    one_way.changes.undo()
    assert one_way.state() == before


def test_a_write_that_landed_as_its_turn_was_killed_is_the_turns(one_way):
    one_way.sh("echo mine > a")
    landing = "(time.sleep(0.3), open('a', 'w', 1).write('theirs\\n'))"
    script = KILLED_IN_A_WRITE.replace("lambda _:", f"lambda _: {landing} and")
    subprocess.run([sys.executable, "-c", f"import time{script}"])
    assert one_way.sh("cat a") == "theirs"
    one_way.changes.undo()
    assert one_way.sh("cat a") == "mine"


def test_python_does_not_run_the_bytecode_of_what_was_undone(one_way):
    one_way.sh("echo 'print(1)' > m.py")
    one_way.turn("echo 'print(2)' > m.py")
    one_way.sh(python("import m"))
    one_way.changes.undo()
    assert not list(one_way.root.glob("__pycache__/m.*"))
    assert one_way.sh(python("import m")) == "1"


def test_stashing_untracked_files_does_not_count_as_replacing_the_repository(one_way):
    one_way.sh("git init -q; echo 1 > a; git add a; git commit -qm mine; echo 2 > b")
    assert one_way.turn("git stash -u").notes == ("Made 1 stash.",)
    one_way.sh("git commit -q --allow-empty -m later")
    one_way.changes.undo()
    assert one_way.sh("cat b; git log -1 --format=%s") == "2\nlater"


def test_the_users_file_comes_back_into_a_folder_that_the_turn_made(one_way):
    one_way.turn("mkdir d", lambda: one_way.sh("echo mine > d/a"), "rm d/a")
    one_way.changes.undo()
    assert one_way.sh("cat d/a") == "mine"


def test_the_users_file_is_set_out_if_its_folder_becomes_a_file_again(one_way):
    one_way.sh("echo first > d")
    one_way.turn("rm d; mkdir d", lambda: one_way.sh("echo mine > d/a"), "rm d/a")
    [note] = one_way.changes.undo().notes
    assert (one_way.sh("cat d"), set_out(one_way, note, "d/a")) == ("first", "mine")


def test_a_failed_move_does_not_count_as_replacing_the_repository(one_way):
    one_way.sh("git init -q inner; git -C inner commit -q --allow-empty -m mine; echo 1 > a")
    result = one_way.turn("mv inner a; git -C inner branch idea")
    assert len(result.notes) == 1 and "made the branch idea" in result.notes[0]


def test_git_does_not_see_what_an_interrupted_undo_has_prepared(one_way, monkeypatch):
    one_way.sh("git init -q; echo mine > a")
    one_way.turn("rm a")
    monkeypatch.setattr(Restorer, "apply", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        one_way.changes.undo()
    assert one_way.sh("ls -A").startswith(".elelem-undo") and one_way.sh("git status -s") == ""


def test_a_new_mode_is_reported_for_each_name_of_a_file(one_way):
    one_way.sh("echo mine > a; ln a b")
    before = one_way.state()
    assert listed(one_way.turn("chmod 700 a").changes) == {"a": "modified", "b": "modified"}
    one_way.changes.undo()
    assert one_way.state() == before and os.path.samefile(one_way.root / "a", one_way.root / "b")


def test_a_file_that_was_moved_and_made_again_is_not_reported_as_changed(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo mine > a")
    before = one_way.state()
    assert listed(one_way.turn("mv a b.db", "cp b.db a").changes) == {"b.db": "added"}
    one_way.changes.undo()
    assert one_way.state() == before
    one_way.changes.redo()
    one_way.sh("echo later > a")
    one_way.changes.undo(force=True)
    assert one_way.sh("ls; cat a") == "a\nlater"


def test_the_removal_of_a_damaged_repository_is_redone(unconfined):
    unconfined.sh("git init -q d; git -C d commit -q --allow-empty -m mine; rm d/.git/HEAD")
    unconfined.turn("rm -rf d; echo 1 > d")
    after = unconfined.state()
    unconfined.changes.undo()
    unconfined.changes.redo()
    assert unconfined.state() == after


def test_force_takes_a_new_repository_whole_and_redo_brings_it_back_whole(one_way):
    one_way.turn("git init -q; echo 1 > a; git add a; git commit -qm theirs")
    one_way.sh("git switch -qc idea; git commit -q --allow-empty -m mine")
    later = one_way.state()
    one_way.changes.undo(force=True)
    assert one_way.state() == {}
    one_way.changes.redo()
    assert one_way.state() == later


def test_each_version_that_a_turn_replaced_is_set_out(one_way):
    one_way.sh("echo first > a")
    second, third = (lambda word=word: one_way.sh(f"echo {word} > a") for word in ("2nd", "3rd"))
    one_way.turn("rm a", second, "rm a", third, "rm a")
    [note] = one_way.changes.undo().notes
    assert (one_way.sh("cat a"), set_out(one_way, note, "a*")) == ("3rd", "2nd\nfirst")


def test_a_commit_that_a_forced_undo_took_comes_back_with_all_its_history(one_way):
    commit = "git -C {0} add -A; git -C {0} commit -qm {0}"
    one_way.sh(f"git init -q old; echo 1 > old/a; {commit.format('old')}")
    one_way.turn("mv old new")
    one_way.sh(f"echo 2 > new/b; {commit.format('new')}")
    one_way.changes.undo(force=True)
    one_way.sh("rm -rf old")
    one_way.changes.redo(force=True)
    assert one_way.sh("git -C new log --format=%s") == "new\nold"
