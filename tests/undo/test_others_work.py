"""Undo takes back the agent's work, and leaves what others saved."""

import threading
import time

import pytest

from elelem.testing import call
from elelem.workspace.snapshots import Conflict
from support.shells import eventually
from support.undoing import EVERY_WAY, WATCHED, desk_fixture, listed

desk = desk_fixture(EVERY_WAY)
watched = desk_fixture(WATCHED)
one_way = desk_fixture(WATCHED[:1])
LINES = "".join(f"line {number}\n" for number in range(9))


def test_what_the_user_saves_between_calls_stays(desk):
    result = desk.turn("echo 1 > a", lambda: desk.sh("echo mine > notes"), "echo 2 > b")
    assert listed(result.changes) == {"a": "added", "b": "added"}
    desk.changes.undo()
    assert set(desk.state()) == {"notes"}


def test_what_the_user_saves_while_a_command_runs_stays(watched):
    def save():
        eventually((watched.root / "a").exists)
        watched.sh("echo mine > notes")

    threading.Thread(target=save).start()
    result = watched.turn("echo 1 > a; until test -e notes; do sleep 0.01; done")
    assert listed(result.changes) == {"a": "added"}
    watched.changes.undo()
    assert set(watched.state()) == {"notes"}


@pytest.mark.slow
def test_a_save_on_top_of_a_running_commands_write_is_kept(watched):
    file = watched.user.write("a", "first\n")

    def save():
        eventually(lambda: file.read_text() == "agent\n")
        time.sleep(3)
        watched.sh("echo mine > a; touch saved")

    threading.Thread(target=save).start()
    watched.turn("echo agent > a; until test -e saved; do sleep 0.01; done; rm a")
    [note] = watched.changes.undo().notes
    assert file.read_text() == "mine\n" and "What they saved stays" in note


def test_lines_that_the_user_changed_between_two_edits_stay(one_way):
    file = one_way.user.write("a", LINES)
    one_way.turn(
        call("edit", path="a", old="line 0", new="first"),
        lambda: one_way.sh("sed -i 's/line 4/mine/' a"),
        call("edit", path="a", old="line 8", new="last"),
    )
    assert "mine" not in one_way.changes.diff().replace(" mine", "")
    assert one_way.changes.undo().notes == ()
    assert file.read_text() == LINES.replace("line 4", "mine")
    one_way.changes.redo()
    assert all(word in file.read_text() for word in ("first", "mine", "last"))


def test_where_the_users_lines_clash_their_version_stays_and_the_first_is_set_out(one_way):
    file = one_way.user.write("a", "first\n")
    one_way.turn("echo agent > a", lambda: one_way.sh("echo mine > a"), "rm a")
    [note] = one_way.changes.undo().notes
    assert file.read_text() == "mine\n"
    assert one_way.sh(f"cat {note.split()[-1].rstrip('.')}/a") == "first"


def test_two_agents_each_undo_their_own(one_way):
    first, second = one_way.open(), one_way.open()
    other = lambda: one_way.turn("echo 2 > theirs", session=second)  # noqa: E731
    ours = one_way.turn("echo 1 > ours", other, session=first)
    assert listed(ours.changes) == {"ours": "added"}
    first.undo()
    assert set(one_way.state()) == {"theirs"}


def test_later_work_is_overwritten_only_by_force_and_then_comes_back(one_way):
    file = one_way.user.write("a", "first")
    one_way.turn("echo agent > a; echo b > b")
    file.write_text("later")
    with pytest.raises(Conflict) as refusal:
        one_way.changes.undo()
    assert refusal.value.paths == ["a"] and set(one_way.state()) == {"a", "b"}
    assert "Overwrote later changes to a" in one_way.changes.undo(force=True).notes[0]
    assert one_way.state().keys() == {"a"} and file.read_text() == "first"
    one_way.user.write("b", "mine")
    with pytest.raises(Conflict):
        one_way.changes.redo()
    one_way.sh("rm b")
    one_way.changes.redo()
    assert file.read_text() == "later"


def test_an_ignored_file_that_changed_since_is_left_and_stops_nothing(one_way):
    one_way.sh("echo '*.db' > .gitignore; echo rows > dev.db")
    one_way.turn("rm dev.db; echo 1 > a")
    one_way.sh("echo empty > dev.db")
    [note] = one_way.changes.undo().notes
    assert one_way.state().keys() == {".gitignore", "dev.db"}
    assert one_way.sh(f"cat dev.db {note.split()[-1].rstrip('.')}/dev.db") == "empty\nrows"


def test_a_background_commands_work_between_turns_is_its_turns(watched):
    watched.sh("echo mine > held; echo mine > plain")
    waits = "until test -e go; do sleep 0.01; done"
    command = f"exec 3<> held; touch ready; {waits}; echo lost >&3; rm plain; sleep 600"
    watched.turn(
        call("shell", command=command, background=True),
        lambda: eventually((watched.root / "ready").exists),
    )
    watched.sh("touch go")
    eventually(lambda: not (watched.root / "plain").exists())
    watched.session.close()
    assert len(watched.changes.turns()) == 1
    watched.changes.undo()
    assert watched.sh("cat held plain; ls") == "mine\nmine\ngo\nheld\nplain"


def test_a_plugins_tool_is_covered_by_a_scan(one_way):
    one_way.sh("echo data > .gitignore; mkdir data; echo mine > data/a")

    def wipe() -> str:
        """Remove the data."""
        return one_way.sh("rm -r data")

    one_way.session.toolbox.add(wipe)
    assert listed(one_way.turn(call("wipe")).changes) == {"data/a": "deleted"}
    one_way.changes.undo()
    assert one_way.sh("cat data/a") == "mine"


def test_a_record_that_a_power_cut_emptied_stops_no_other(one_way):
    one_way.turn("echo 1 > a")
    one_way.turn("echo 1 > b")
    (one_way.changes.history.turns()[0].records[0].folder / "about").write_text("")
    one_way.changes.undo()
    assert set(one_way.state()) == {"a"} and one_way.changes.turns() == []
