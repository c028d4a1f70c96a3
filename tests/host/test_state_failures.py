"""The state folder's disk is full, its database is locked, or it is on a network file system."""

import asyncio
import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest

from elelem.base import sqlite_files
from elelem.engine.events import RoundStarted
from elelem.engine.history_rules import units
from elelem.host.errors import HostError
from elelem.host.events import MessageSaved, Notice
from elelem.host.store.database import Database, StateUnusable
from elelem.testing import call
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.trees import scan
from support import agent as script
from support.cli import ELELEM

WRITES = ("BEGIN", "INSERT", "UPDATE", "REPLACE", "DELETE")


class Disk:
    """Lets the state's database take `writes` more writes to a conversation."""

    def __init__(self, monkeypatch):
        self.writes, real = float("inf"), Database.run

        def run(database, statement, *values):
            is_ours = statement.startswith(WRITES) and " changes " not in statement
            if database.path and is_ours:
                self.writes -= 1
                if self.writes < 0:
                    raise StateUnusable(database.path, OSError(28, "No space left on device"))
            return real(database, statement, *values)

        monkeypatch.setattr(Database, "run", run)

    def fills_in(self, session, writes):
        """Counting from the model's first reply."""
        pending = [writes]

        def count(event):
            if pending:
                self.writes = pending.pop()

        session.on(RoundStarted, count)

    def clear(self):
        self.writes = float("inf")


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


def notices(session):
    texts = []
    session.on(Notice, lambda notice: texts.append(notice.text))
    return texts


def state_db(user):
    return user.home / ".local/state/elelem/state.db"


@contextlib.contextmanager
def locking(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield db


@pytest.mark.parametrize("writes", range(8))
def test_the_reply_comes_and_the_history_is_true_whenever_the_disk_fills(agent, user, disk, writes):
    user.write("a", "content")
    session = agent(call("read", path="a"), "The reply.")
    told = notices(session)
    disk.fills_in(session, writes)
    assert session.turn("Read a") == "The reply."
    assert len(told) == 1 and told[0].startswith("Not saved: ") and "No space" in told[0]

    disk.clear()
    later = agent("Again.", conversation=session.conversation.id)
    assert later.turn("Go on") == "Again."
    sent = later.provider.requests[0].messages
    assert all(len(results) == len(head.tool_calls) for head, *results in units(sent))
    assert not any("Not run" in message.text for message in sent)
    assert ("message" in told[0]) == all(message.text != "The reply." for message in sent)


def test_all_is_saved_in_order_once_there_is_room_again(agent, user, disk):
    user.write("a", "content")
    session = agent(call("read", path="a"), call("read", path="a"), "The reply.")
    told = notices(session)
    disk.fills_in(session, 0)
    session.on(MessageSaved, lambda saved: saved.message.text == "The reply." and disk.clear())
    session.turn("Read a")
    roles = [message.role for message in session.conversation.everything()]
    assert roles == ["user", "assistant", "tool", "assistant", "tool", "assistant"] and not told


def test_a_pause_that_cannot_be_saved_says_that_nothing_waits(agent, user, disk):
    session = agent(call("write", path="a", content="x"))
    disk.fills_in(session, 1)
    with pytest.raises(HostError, match=r"approval of write, but could not be saved.*No space"):
        session.turn("Write a")
    disk.clear()
    later = agent("Again.", conversation=session.conversation.id)
    assert not later.waiting and later.turn("Go on") == "Again."
    assert not (user.project / "a").exists()


@pytest.mark.slow
def test_a_lock_in_mid_turn_is_waited_for_with_the_loop_free(agent, user):
    session = agent("The reply.")
    told, lock = notices(session), contextlib.ExitStack()

    session.on(RoundStarted, lambda _: lock.enter_context(locking(state_db(user))))
    session.on(Notice, lambda _: asyncio.get_running_loop().call_soon(lock.close))
    assert session.turn("Hi") == "The reply."
    assert told == [f"Waiting for another program to release {state_db(user)}"]
    assert session.conversation.everything()[-1].text == "The reply."


@pytest.mark.parametrize(
    "verb",
    [("ask", "-p", "stub", "hi"), pytest.param(("trust", "--revoke"), marks=pytest.mark.slow)],
)
def test_ctrl_c_ends_the_wait_for_a_lock(user, verb):
    Database(state_db(user)).run("SELECT 1")
    with locking(state_db(user)):
        process = user.start(*verb)
        assert "Waiting for another program" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(15) == 130  # far less than the wait would last
        process.communicate()


def test_a_project_that_outgrows_snapshots_keeps_its_reply(agent, user, monkeypatch):
    monkeypatch.setattr(scan, "MAX_BYTES", 1000)
    session = agent("Grown.", yes=True, check="true")
    told = notices(session)
    session.on(
        MessageSaved,
        lambda saved: saved.message.text == "Grown." and user.write("bulk", "x" * 2000),
    )
    result = asyncio.run(session.aturn("Grow"))
    assert (result.exit_status, result.text) == (0, "Grown.")
    assert any("too much for a snapshot" in text for text in told)


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """Say what kind of file system `tmp_path / "a share"` is on."""

    def as_kind(kind):
        point = str(tmp_path.resolve() / "a share").replace(" ", "\\040")
        (tmp_path / "mounts").write_text(f"/dev/x / ext4 rw 0 0\nhost:/ {point} {kind} rw 0 0\n")
        monkeypatch.setattr(sqlite_files, "MOUNT_TABLE", tmp_path / "mounts")
        return tmp_path / "a share"

    return as_kind


def uses_wal(path):
    return path.read_bytes()[18] == 2


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs", "9p", "unheard-of", "xfs"])
def test_only_a_local_file_system_gets_a_write_ahead_log(mount, tmp_path, kind):
    share = mount(kind)
    with contextlib.closing(Database(share / "state.db")) as database:
        database.run("SELECT 1")
    (tmp_path / "project").mkdir()
    Snapshots(tmp_path / "project", share).take()
    assert uses_wal(share / "state.db") == uses_wal(share / "snapshots.db") == (kind == "xfs")
    assert sqlite_files.is_local(tmp_path / "a share too")


def test_a_database_that_is_moved_to_a_share_keeps_what_its_log_held(mount, tmp_path):
    share = mount("nfs")
    share.mkdir()
    with contextlib.closing(Database(tmp_path / "state.db")) as original:
        original.run("INSERT INTO trust VALUES ('p', 'a', 'only in the log')")
        for name in ("state.db", "state.db-wal"):
            shutil.copy(tmp_path / name, share)
    one, other = Database(share / "state.db"), Database(share / "state.db")
    with contextlib.closing(one), contextlib.closing(other):
        assert one.run("SELECT digest FROM trust") == [("only in the log",)]
        other.run("DELETE FROM trust")
        assert one.run("SELECT digest FROM trust") == [] and os.listdir(share) == ["state.db"]
    assert not uses_wal(share / "state.db")


@pytest.mark.slow
@pytest.mark.parametrize("was_local", [False, True])
def test_durable_runs_on_a_share_use_no_write_ahead_log(mount, was_local, monkeypatch):
    from elelem.durable import open_database

    monkeypatch.delenv("ELELEM_DATABASE_URL", raising=False)
    if was_local:
        with open_database(share := mount("ext4")):
            pass
        assert uses_wal(share / "runs.db")
    with open_database(share := mount("nfs")):
        assert not uses_wal(share / "runs.db")


FILL = """
import contextlib, os
from elelem.engine.events import RoundStarted

def fill(event):
    path = os.environ["XDG_STATE_HOME"] + "/fill"
    with contextlib.suppress(OSError), open(path, "ab", 0) as file:
        while True:
            file.write(bytes(4096))

def register(registry):
    if os.environ.get("FILL"):
        registry.setup("fill", lambda session: session.on(RoundStarted, fill) and None)
"""


@pytest.mark.slow
@pytest.mark.parametrize("check", ["", "--check true"])
def test_a_real_disk_that_fills_costs_no_reply(user, model, tmp_path, check):
    model(script.call("read", path="a"), script.say("The reply."), script.say("Again."))
    user.write("a", "content")
    user.write("~/.agents/plugins/fill.py", FILL)
    (state := tmp_path / "state").mkdir()
    mount, unshare = shutil.which("mount"), shutil.which("unshare")
    steps = f"""{mount} -t tmpfs -o size=2m none {state} || exit 77
        FILL=1 {ELELEM} ask --yes {check} hi && rm {state}/fill && {ELELEM} ask -c --yes again"""
    done = subprocess.run(
        [unshare, "-rm", "sh", "-c", steps],
        env=user.env | {"XDG_STATE_HOME": str(state)},
        cwd=user.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("no file system can be mounted here")
    assert (done.returncode, done.stdout) == (0, "The reply.\nAgain.\n"), done.stderr
    assert done.stderr.count("Not saved: the last 3 messages") == 1, done.stderr


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_the_durable_runs(user):
    user.write("w.agent", 'pipeline main() -> String { return "done"; }')
    assert user.run("run", "w.agent", "main", "--run-id", "one").returncode == 0
    with locking(state_db(user).with_name("runs.db")):
        process = user.start("runs", "delete", "one")
        assert "Waiting for another program" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(15) == 130
        process.communicate()


@pytest.mark.slow
def test_kept_files_leave_room_for_the_record_and_its_undo(user, model, tmp_path):
    model(script.call("shell", command="rm -r d"), script.say("The reply."))
    for number in range(60):
        user.write(f"d/{number}", os.urandom(50_000).hex())
    (state := tmp_path / "state").mkdir()
    steps = f"""{shutil.which("mount")} -t tmpfs -o size=4m none {state} || exit 77
        {ELELEM} ask --yes hi && {ELELEM} undo"""
    done = subprocess.run(
        [shutil.which("unshare"), "-rm", "sh", "-c", steps],
        env=user.env | {"XDG_STATE_HOME": str(state)},
        cwd=user.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("no file system can be mounted here")
    assert done.returncode == 0 and done.stdout.startswith("The reply.\n"), done.stderr
    assert len(os.listdir(user.project / "d")) == 60
