"""How every SQLite file is opened: with a write-ahead log only where that is safe.

The log's index is shared memory, which processes on different machines do not share. So on a
network file system it would corrupt the database, and a rollback journal is used instead.
"""

import os
import re
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from elelem.base.long_work import POLL_SECONDS, LockWait

T = TypeVar("T")
MOUNT_TABLE = Path("/proc/self/mounts")
# Listing the safe kinds means that an unknown one costs speed, and never data.
_LOCAL_FILE_SYSTEMS = (
    *(b"bcachefs", b"btrfs", b"ecryptfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"jfs", b"nilfs2"),
    *(b"overlay", b"ramfs", b"reiserfs", b"rootfs", b"tmpfs", b"xfs", b"zfs"),
)


def connect(path: Path | None, *, alone: bool = False) -> sqlite3.Connection:
    """In autocommit, and hardly waiting for locks: use `when_unlocked`. None is in memory.

    `alone` keeps all others out, and so needs no room on disk for the log's index.
    """
    connection = sqlite3.connect(
        path or ":memory:", timeout=POLL_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        if path is None or is_local(path):
            if alone:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA synchronous = NORMAL")
        else:
            # Under an exclusive lock, a log that is already there is read without shared memory.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA journal_mode = DELETE")
            connection.execute("PRAGMA locking_mode = NORMAL")
            connection.execute("PRAGMA synchronous = FULL")
        version_of(connection)  # any read gives up that lock, and finds what is no database
    except BaseException:
        connection.close()
        raise
    return connection


def use_wal_if_safe(connection: sqlite3.Connection, path: Path) -> None:
    """With the log, readers never wait, and a commit outlives its process without a sync."""
    if is_local(path):
        connection.execute("PRAGMA journal_mode = WAL")


def when_unlocked(
    attempt: Callable[[], T], wait: LockWait, pause: Callable[[float], object] = time.sleep
) -> T:
    """Repeat `attempt` for as long as it finds the database locked and `wait` goes on."""
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not (is_locked(error) and wait.goes_on()):
                raise
        pause(POLL_SECONDS / 4)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def is_locked(error: BaseException) -> bool:
    return _name(error).startswith("SQLITE_BUSY")


def has_no_room_for_index(error: BaseException) -> bool:
    return _name(error).startswith("SQLITE_IOERR_SHM")


def is_damaged(error: BaseException) -> bool:
    """A plain SQLITE_ERROR from statements that are known to be right means a missing table."""
    return _name(error).startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR"))


def way_out(error: BaseException, if_damaged: str) -> str:
    if is_damaged(error):
        return if_damaged
    if is_locked(error):
        return "end or resume the program that holds it"
    if isinstance(error, PermissionError) or _name(error).startswith("SQLITE_READONLY"):
        return "make it and its folder writable, or set XDG_STATE_HOME to another folder"
    if _name(error).startswith("SQLITE_CANTOPEN"):
        return "check that it is a file which you may write, on a disk with free space"
    doubt = "" if _name(error) == "SQLITE_FULL" else "if the disk is full, "
    return f"{doubt}free some space, or set XDG_STATE_HOME to another folder"


def is_local(path: Path) -> bool:
    """Whether `path` is known to be on a file system that only this machine uses."""
    try:
        table = MOUNT_TABLE.read_bytes()
    except OSError:
        return False
    real, longest, kind = os.fsencode(os.path.realpath(path)) + b"/", 0, b""
    for line in table.splitlines():
        _, point, its_kind, *_ = line.split(b" ")
        if b"\\" in point:
            point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)
        if len(point) >= longest and real.startswith(point.rstrip(b"/") + b"/"):
            longest, kind = len(point), its_kind
    return kind in _LOCAL_FILE_SYSTEMS


def _name(error: BaseException) -> str:
    return getattr(error, "sqlite_errorname", "")
