"""What `doctor` finds in the state folder."""

import contextlib
import os
import shutil
import sqlite3

import pytest

from elelem.doctor.stores import examine_state
from elelem.durable import open_database
from elelem.host.host import Host
from elelem.testing import call


def run_sql(statement):
    def damage(path):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript(statement)

    return damage


def overwrite_a_page(path):
    with open(path, "r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(b"\xff" * 4096)


def make_a_folder(path):
    path.unlink()
    path.mkdir()


DAMAGE = {
    "not a database": (lambda path: path.write_bytes(b"junk" * 500), "afresh"),
    "truncated": (lambda path: os.truncate(path, 5000), "afresh"),
    "a bad page": (overwrite_a_page, "afresh"),
    "a missing table": (
        run_sql("DROP TABLE IF EXISTS trust; DROP TABLE IF EXISTS folders"),
        "afresh",
    ),
    "newer": (run_sql("PRAGMA user_version = 99"), "upgrade"),
    "a folder": (make_a_folder, "a file which you may write"),
}


@pytest.fixture
def files(agent):
    session = agent("Hello.")
    session.turn("Hi")
    snapshots = session.host.changes.snapshots
    snapshots.take()
    session.host.database.close()
    return {
        "conversations": session.host.database.path,
        "snapshots": snapshots.store / "snapshots.db",
    }


def examined():
    with Host() as host:
        return {found.name: found for found in examine_state(host)}


@pytest.mark.parametrize("name", ["conversations", "snapshots"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_with_the_way_out(files, name, kind):
    damage, way_out = DAMAGE[kind]
    assert examined()[name].verdict == "sound"
    damage(files[name])
    found = examined()[name]
    assert (
        found.verdict == "unusable" and str(files[name]) in found.detail and way_out in found.detail
    )


@pytest.mark.slow
def test_damage_is_the_last_word_and_the_status(user, files):
    files["conversations"].write_bytes(b"junk" * 500)
    run = user.run("doctor")
    assert (
        run.returncode == 1
        and "state.db: file is not a database; move it" in run.stdout.splitlines()[-1]
    )


@pytest.mark.slow
@pytest.mark.parametrize("damage", [overwrite_a_page, run_sql("UPDATE run_format SET version = 9")])
def test_the_database_of_durable_runs_is_examined(files, damage):
    state = files["conversations"].parent
    with open_database(state):
        pass
    assert examined()["durable runs"].verdict == "sound"
    damage(state / "runs.db")
    assert examined()["durable runs"].verdict == "unusable"


def test_the_stores_of_projects_that_are_gone_are_counted(files, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    with Host(gone) as host:
        host.trust.grant()
        (host.project_state_dir / "bulk").write_bytes(bytes(2 << 20))
    shutil.rmtree(gone)
    found = examined()["other projects"]
    assert found.verdict == "2 MiB" and f"no longer exist: {host.project_key}" in found.detail


def test_the_record_for_undo_is_shown(agent):
    agent(call("write", path="a", content="x"), "Done.", yes=True).turn("Write a")
    found = examined()["undo"]
    assert found.verdict == "1 turn" and "of at most" in found.detail and "oldest" in found.detail
