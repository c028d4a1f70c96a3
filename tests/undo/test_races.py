"""What happens between a look at a file and the change to it."""

import asyncio
import os
import sys
import time

import pytest

from elelem.testing import ScriptedDriver, call
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts
from elelem.workspace.snapshots import Conflict
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.restoring import Restorer
from support.shells import eventually
from support.undoing import WATCHED, desk_fixture

one_way = desk_fixture(WATCHED[:1])


def test_a_call_that_is_under_way_as_the_turn_ends_is_recorded(one_way, monkeypatch):
    allows, is_paused = WholeCheckouts.allows, []

    def slowly(self, thread, act, *more, **named):
        if act == "remove":
            is_paused.append(True)
            time.sleep(0.1)
        return allows(self, thread, act, *more, **named)

    monkeypatch.setattr(WholeCheckouts, "allows", slowly)
    one_way.sh("echo mine > a")
    one_way.turn(
        "(until test -e go; do sleep 0.01; done; rm a) > /dev/null 2>&1 &",
        lambda: (one_way.sh("touch go"), eventually(lambda: is_paused)),
    )
    eventually(lambda: not (one_way.root / "a").exists())
    one_way.changes.undo()
    assert one_way.sh("cat a") == "mine"


@pytest.mark.parametrize(
    "save", ["echo mine >> a", "echo mine > b", "mkdir d/e; echo mine > d/e/f"]
)
def test_a_save_while_undo_prepares_its_files_stays(one_way, monkeypatch, save):
    one_way.sh("echo 1 > a; echo 2 > b")
    one_way.turn("echo agent > a; rm b; mkdir d")
    stage, saved = Restorer.stage, []

    def stage_and_save(*arguments):
        stage(*arguments)
        one_way.sh(save)
        saved.append({k: v for k, v in one_way.state().items() if not k.startswith(".elelem")})

    monkeypatch.setattr(Restorer, "stage", stage_and_save)
    with pytest.raises(Conflict):
        one_way.changes.undo()
    assert [one_way.state()] == saved


def interrupt_undo(desk, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Restorer, "apply", interrupt)
        desk.changes.undo()


def test_a_save_after_an_interrupted_undo_stays(one_way, monkeypatch):
    one_way.sh("echo first > a")
    one_way.turn("echo agent > a")
    interrupt_undo(one_way, monkeypatch)
    one_way.sh("echo mine > a")
    with pytest.raises(Conflict):
        one_way.changes.undo()
    assert one_way.sh("cat a") == "mine"


def test_a_hard_link_that_undo_left_half_written_is_finished(one_way, monkeypatch):
    one_way.sh("echo first > a; ln a b")
    one_way.turn("echo agent > a")
    interrupt_undo(one_way, monkeypatch)
    one_way.sh("printf fir > a")
    one_way.changes.undo()
    assert one_way.sh("cat a b") == "first\nfirst"


@pytest.mark.slow
def test_a_removal_that_was_slow_to_keep_is_still_the_agents(one_way, monkeypatch):
    def slowly(function, seconds):
        return lambda *given, **named: time.sleep(seconds) or function(*given, **named)

    one_way.sh("echo first > a")
    before = one_way.state()
    monkeypatch.setattr(Contents, "keep_copy", slowly(Contents.keep_copy, 0.4))
    monkeypatch.setattr(WholeCheckouts, "allows", slowly(WholeCheckouts.allows, 0.05))
    one_way.turn("chmod 600 a; rm a")
    one_way.changes.undo()
    assert one_way.state() == before


def test_an_interrupt_does_not_stop_what_background_commands_write_later(one_way):
    async def interrupt():
        turn = asyncio.ensure_future(one_way.session.aturn("go"))
        await asyncio.to_thread(eventually, (one_way.root / "began").exists)
        turn.cancel()
        await asyncio.wait([turn])

    one_way.sh("seq 300000 > big")
    one_way.turn("(until test -e go; do sleep 0.01; done; echo x >> big; touch end) &> /dev/null &")
    one_way.session.provider = ScriptedDriver(call("shell", command="touch began; sleep 60"))
    asyncio.run(interrupt())
    one_way.sh("touch go")
    eventually((one_way.root / "end").exists)
    assert one_way.sh("tail -1 big") == "x"


@pytest.mark.slow
def test_a_file_is_not_looked_at_while_the_work_that_named_it_goes_on(one_way):
    async def write_slowly():
        async with one_way.session.recording("slow"), one_way.session.changing([file], scan=False):
            file.write_text("half")
            await asyncio.sleep(0.6)
            file.write_text("whole")

    file = one_way.user.write("a", "mine")
    asyncio.run(write_slowly())
    assert "+whole" in one_way.changes.diff()
    one_way.changes.undo()
    assert file.read_text() == "mine"


KILLED_AFTER_A_LOOK = """
import asyncio, os, signal
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.testing import ScriptedDriver, call
from elelem.workspace.undo.journal import Journal

see = Journal.see
Journal.see = lambda *given: see(*given) or os.kill(os.getpid(), signal.SIGKILL)
session = Session(Host(os.getcwd(), yes=True))
session.provider = ScriptedDriver(call("shell", command=": >> a; sleep 60"))
asyncio.run(session.aturn("go"))
"""


@pytest.mark.slow
def test_a_file_that_a_killed_turn_only_opened_is_not_reverted_unasked(one_way):
    one_way.sh("echo first > a")
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", KILLED_AFTER_A_LOOK])
    time.sleep(0.3)
    one_way.sh("echo mine > a")
    with pytest.raises(Conflict, match="killed"):
        one_way.changes.undo()
    assert one_way.sh("cat a") == "mine"
