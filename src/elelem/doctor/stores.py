"""Whether each database in the state folder can be used, and what the stores hold."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from elelem.base import sqlite_files
from elelem.base.folders import size_of
from elelem.base.long_work import LockWait
from elelem.base.secrets import DATABASE_URL
from elelem.base.text import counted
from elelem.doctor.trials import TrialResult
from elelem.durable import open_database
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.project import key_of
from elelem.host.store import database
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.sandbox import listener
from elelem.workspace.snapshots import STORE_LIMIT
from elelem.workspace.trees import store

UNUSABLE = "unusable"
_WAIT_SECONDS = 3
_LEAST_ROOM = 1 << 20
_STATE_TABLES = ("conversations", "messages", "started_calls", "seen_files", "trust")


class _Unsound(Exception):
    """Says why, and the way out."""


def examine_state(host: Host) -> list[TrialResult]:
    """A database that does not exist yet is not listed."""
    snapshots = host.state_dir / "projects" / host.project_key / "snapshots"
    state = _database(
        "conversations",
        host.state_dir / "state.db",
        newest=len(database.MIGRATIONS),
        tables=_STATE_TABLES,
        if_damaged=database.IF_DAMAGED,
    )
    return [
        _folder(host.state_dir),
        *state,
        *_database(
            "snapshots",
            snapshots / store.FILE_NAME,
            newest=store.FORMAT,
            tables=("objects", "snapshots", "folders"),
            if_damaged="delete its folder to start afresh, without the baselines of checks",
            remark=f", pruned to {_size(STORE_LIMIT)}",
        ),
        *_durable_runs(host.state_dir),
        *(_holdings(host) if state and state[0].verdict != UNUSABLE else ()),
        _watching(),
    ]


def _folder(folder: Path) -> TrialResult:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    elsewhere = "or set XDG_STATE_HOME to another folder"
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        why = f"{nearest} is not a folder that can be written to; make it one, {elsewhere}"
        return TrialResult("state folder", UNUSABLE, why)
    if (free := shutil.disk_usage(nearest).free) < _LEAST_ROOM:
        why = f"the disk of {folder} is full; free some space, {elsewhere}"
        return TrialResult("state folder", UNUSABLE, why)
    shared = "" if sqlite_files.is_local(folder) else "; perhaps shared, so saving is slower"
    return TrialResult("state folder", "writable", f"{folder}, {_size(free)} free{shared}")


def _database(
    name: str,
    path: Path,
    *,
    if_damaged: str,
    newest: int | None = None,
    tables: tuple[str, ...] = (),
    remark: str = "",
) -> list[TrialResult]:
    def examine() -> None:
        with closing(sqlite_files.connect(path)) as db:
            version = sqlite_files.version_of(db)
            if newest and version > newest:
                raise _Unsound("a newer elelem wrote it; upgrade elelem")
            if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise _Unsound(f"some of its pages are damaged; {if_damaged}")
            for table in tables if version else ():
                db.execute(f"SELECT 1 FROM {table} LIMIT 0")
            db.execute("BEGIN IMMEDIATE")
            db.execute(f"PRAGMA user_version = {version}")  # a write, which closing takes back

    if not os.path.lexists(path):
        return []
    try:
        sqlite_files.when_unlocked(examine, LockWait(path, _WAIT_SECONDS))
    except _Unsound as problem:
        return [TrialResult(name, UNUSABLE, f"{path}: {problem}")]
    except sqlite3.Error as error:
        why = f"{path}: {error}; {sqlite_files.way_out(error, if_damaged)}"
        return [TrialResult(name, UNUSABLE, why)]
    return [TrialResult(name, "sound", f"{path.name}, {_size(path.stat().st_size)}{remark}")]


def _durable_runs(state_dir: Path) -> list[TrialResult]:
    """A server is not contacted."""
    name = "durable runs"
    if not (
        find_spec("dbos")
        and (os.environ.get(DATABASE_URL) or os.path.lexists(state_dir / "runs.db"))
    ):
        return []
    try:
        runs = open_database(state_dir)
        if runs.is_shared:
            return [TrialResult(name, "untested", "they are on a PostgreSQL server")]
        from elelem.durable.database import IF_DAMAGED

        found = _database(name, Path(str(runs.url.database)), if_damaged=IF_DAMAGED)
        if found and found[0].verdict != UNUSABLE:
            with runs:  # refuses a newer format
                pass
    except HostError as error:
        return [TrialResult(name, UNUSABLE, str(error))]
    return found


def _holdings(host: Host) -> list[TrialResult]:
    try:
        return [_undo(host), _other_projects(host)]
    except (HostError, WorkspaceError) as error:
        return [TrialResult("record of changes", UNUSABLE, str(error))]


def _undo(host: Host) -> TrialResult:
    usage = host.changes.usage()
    detail = f"{_size(usage.bytes)} of at most {_size(usage.limit)}, in {usage.folder}"
    if usage.oldest is not None:
        detail += time.strftime("; the oldest is from %Y-%m-%d", time.localtime(usage.oldest))
    return TrialResult("undo", counted(usage.turns, "turn"), detail)


def _watching() -> TrialResult:
    if why := listener.obstacle():
        return TrialResult("commands' writes", "scanned for", f"they cannot be watched: {why}")
    return TrialResult("commands' writes", "watched")


def _other_projects(host: Host) -> TrialResult:
    folders = (host.state_dir / "projects").glob("*")
    sizes = {folder.name: size_of(folder) for folder in folders if folder.name != host.project_key}
    rows = host.database.run("SELECT project FROM conversations UNION SELECT project FROM trust")
    roots = [Path(os.fsdecode(root)) for (root,) in rows]
    gone = [key_of(root) for root in roots if not os.path.exists(root) and sizes.get(key_of(root))]
    detail = f"{counted(len(sizes), 'project')} in {host.state_dir / 'projects'}"
    if gone:
        detail += (
            f"; {_size(sum(sizes[key] for key in gone))} are for folders that no longer exist: "
            + ", ".join(sorted(gone))
        )
    return TrialResult("other projects", _size(sum(sizes.values())), detail)


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20)):
        if count >= size:
            return f"{count / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{-(-count // 1024)} KiB"
