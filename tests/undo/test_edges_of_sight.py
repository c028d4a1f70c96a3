"""Files that come from, or go to, places where changes are not kept; and the store's growth."""

import asyncio
import errno
import os

import pytest

from elelem.workspace.sandbox import listener
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts
from elelem.workspace.undo import scanning
from elelem.workspace.undo.records import Record, Span
from support.shells import eventually, python
from support.undoing import WATCHED, desk_fixture, listed

watched = desk_fixture(WATCHED)
one_way = desk_fixture(WATCHED[:1])
scanned = desk_fixture(["none"])


def test_a_folder_that_is_moved_in_from_scratch_goes_again(watched):
    result = watched.turn('mkdir -p "$TMPDIR/d/e"; echo 1 > "$TMPDIR/d/e/a"; mv "$TMPDIR/d" .')
    assert listed(result.changes) == {"d/e/a": "added"}
    assert watched.changes.undo().notes == () and watched.state() == {}


def test_files_that_a_move_made_look_like_packages_are_kept(one_way):
    one_way.sh("mkdir vendor; echo mine > vendor/a.js")
    before = one_way.state()
    one_way.turn("mv vendor node_modules", "rm -r node_modules")
    one_way.changes.undo()
    assert one_way.state() == before


def test_a_call_whose_path_cannot_be_read_is_refused(one_way, monkeypatch):
    def out_of_descriptors(*_):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    one_way.sh("echo mine > a")
    one_way.turn("true")
    monkeypatch.setattr(listener, "intent", out_of_descriptors)
    one_way.turn("rm a")
    assert one_way.sh("cat a") == "mine" and "Too many open files" in one_way.outputs[-1]


def test_a_path_too_long_to_keep_is_not_removed_unasked(one_way):
    descend = (
        "import os\nfor _ in range(17): os.makedirs('d' * 250, exist_ok=True); os.chdir('d' * 250)"
    )
    one_way.sh(python(f"{descend}\nopen('a', 'w').write('mine')"))
    one_way.turn("rm -r ddd*")
    assert one_way.sh(python(f"{descend}\nprint(open('a').read())")) == "mine"
    assert "could not be undone" in one_way.outputs[-1]


def test_a_failure_while_git_is_judged_leaves_no_command_waiting(one_way, monkeypatch):
    def fail(*_, **__):
        raise FileNotFoundError(errno.ENOENT, "gone")

    with monkeypatch.context() as patch:
        patch.setattr(WholeCheckouts, "allows", fail)
        one_way.turn("timeout -s KILL 5 mkdir a; echo $?")
    assert "137" not in one_way.outputs[-1]
    assert listed(one_way.turn("echo 1 > b").changes) == {"b": "added"}


def test_a_full_disk_does_not_make_an_open_file_look_deleted(one_way, monkeypatch):
    append, failures = Record.append, [OSError(errno.ENOSPC, "No space left on device")]

    def fail_once(record, entries):
        entries = list(entries)
        if failures and isinstance(entries[0], Span):
            raise failures.pop()
        append(record, entries)

    monkeypatch.setattr(Record, "append", fail_once)
    one_way.sh("echo mine > log")
    result = one_way.turn("exec 3>> log; echo more >&3; sleep 60 > /dev/null 2>&1 &")
    assert listed(result.changes) == {"log": "modified"} and not failures


def test_a_linked_file_that_was_written_and_removed_is_not_called_restored(scanned, monkeypatch):
    monkeypatch.setattr(scanning, "COPIED_BYTES", 0)
    scanned.sh("seq 300000 > large")
    result = scanned.turn("echo spoilt > large; rm large")
    assert result.notes == ("No copy was kept, so undo cannot restore: large",)


@pytest.mark.slow
def test_a_file_that_is_written_again_and_again_does_not_fill_the_store(one_way):
    one_way.settings = "undo_limit = 0.003\n"
    one_way.sh("seq 150000 > log; seq 150001 > other")
    one_way.turn("for n in 1 2 3 4; do echo $n >> log; sleep 0.5; done; rm other")
    assert not (one_way.root / "other").exists(), one_way.outputs


@pytest.mark.slow
def test_a_command_that_writes_now_and_then_makes_few_records(one_way):
    one_way.turn(
        "(for n in 1 2 3 4 5 6; do echo $n >> log; sleep 1.4; done; touch end) &>/dev/null &"
    )
    eventually((one_way.root / "end").exists)
    assert len(os.listdir(one_way.changes.history.store)) <= 4


def test_a_record_that_cannot_be_finished_costs_no_reply(one_way, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Record, "finish", fail)
        result = one_way.turn("echo 1 > a")
    assert (result.text, result.notes) == ("Done.", ("Which files changed is not known.",))
    assert listed(one_way.changes.undo().files) == {"a": "added"}


@pytest.mark.slow
def test_slow_writes_of_another_agent_or_a_hook_are_the_turns(watched):
    async def work():
        async with session.recording("work"), session.changing(scan=False):
            with session.shell.apart("agent", env=dict(os.environ)) as shell:
                await shell.run("exec 3>>log; echo a >&3; sleep 1; echo b >&3", timeout=60)

    watched.sh("echo mine >log")
    session, before = watched.session, watched.state()
    asyncio.run(work())
    assert watched.sh("cat log").split() == ["mine", "a", "b"]
    watched.changes.undo()
    assert watched.state() == before
