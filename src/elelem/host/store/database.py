"""The SQLite file that holds conversations, their proofs, the record of changes, and trust."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from elelem.base import sqlite_files
from elelem.base.long_work import POLL_SECONDS, LockWait
from elelem.host.errors import HostError

# Entry n takes the format from version n to n + 1. A released entry is never edited.
MIGRATIONS = (
    """
    CREATE TABLE conversations (
        id TEXT PRIMARY KEY, project BLOB NOT NULL, title TEXT NOT NULL, created REAL NOT NULL,
        updated REAL NOT NULL, flags TEXT NOT NULL, state TEXT NOT NULL, pause TEXT
    );
    CREATE INDEX conversations_by_project ON conversations (project, updated);
    CREATE TABLE messages (
        conversation TEXT NOT NULL, position INTEGER NOT NULL, kind TEXT NOT NULL,
        body TEXT NOT NULL, replaced_at INTEGER, PRIMARY KEY (conversation, position)
    );
    CREATE TABLE started_calls (
        conversation TEXT NOT NULL, call TEXT NOT NULL, PRIMARY KEY (conversation, call)
    ) WITHOUT ROWID;
    CREATE TABLE seen_files (
        conversation TEXT NOT NULL, path BLOB NOT NULL, digest TEXT NOT NULL,
        PRIMARY KEY (conversation, path)
    ) WITHOUT ROWID;
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, project BLOB NOT NULL, turn TEXT NOT NULL,
        label TEXT NOT NULL, before TEXT NOT NULL, after TEXT, alive REAL NOT NULL
    );
    CREATE INDEX changes_by_project ON changes (project, id);
    CREATE TABLE trust (
        project BLOB NOT NULL, path BLOB NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (project, path)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE baselines (
        conversation TEXT NOT NULL, agent TEXT NOT NULL, project BLOB NOT NULL, snapshot TEXT,
        left_snapshot TEXT, used REAL NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (conversation, agent)
    );
    CREATE TABLE proofs (
        conversation TEXT NOT NULL, position INTEGER NOT NULL, verdict TEXT NOT NULL,
        proof TEXT NOT NULL, PRIMARY KEY (conversation, position)
    ) WITHOUT ROWID;
    CREATE TABLE turn_marks (
        conversation TEXT NOT NULL, position INTEGER NOT NULL, turn TEXT NOT NULL,
        kind TEXT NOT NULL, cwd TEXT, PRIMARY KEY (conversation, position, turn)
    ) WITHOUT ROWID;
    INSERT INTO turn_marks
        SELECT conversation, position, conversation || ':' || position, kind, NULL
        FROM messages WHERE kind = 'prompt';
    CREATE TABLE seen_before (
        conversation TEXT NOT NULL, position INTEGER NOT NULL, path BLOB NOT NULL, digest TEXT,
        PRIMARY KEY (conversation, position, path)
    ) WITHOUT ROWID;
    INSERT INTO seen_before SELECT conversation, (
        SELECT coalesce(max(position), 0) FROM messages WHERE conversation = seen_files.conversation
    ), path, '' FROM seen_files;
    CREATE TABLE undone_turns (
        conversation TEXT NOT NULL, number INTEGER NOT NULL, turn TEXT NOT NULL,
        position INTEGER NOT NULL, follows TEXT, had_files INTEGER NOT NULL, cwd TEXT,
        PRIMARY KEY (conversation, number)
    ) WITHOUT ROWID;
    CREATE TABLE forks (conversation TEXT PRIMARY KEY, origin TEXT NOT NULL) WITHOUT ROWID
    """,
)
IF_DAMAGED = "move it aside to start afresh, without the saved conversations and trust"
_BUSY_SECONDS = 30
_patience: ContextVar[float] = ContextVar("patience", default=_BUSY_SECONDS)


class StateUnusable(HostError):
    """A statement failed and changed nothing, as on a full disk or under another's lock."""

    def __init__(self, path: Path | None, error: Exception) -> None:
        cause = getattr(error, "strerror", error)
        super().__init__(f"cannot use {path}: {cause}; {sqlite_files.way_out(error, IF_DAMAGED)}")
        self.is_locked = sqlite_files.is_locked(error)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """How long each statement in here waits for another program's lock."""
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


class Database:
    """Opened at first use, and shared by threads. With no path it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Condition()

    def run(self, statement: str, *values: object) -> list[Any]:
        def attempt() -> list[Any]:
            return (self._connection or self._open()).execute(statement, values).fetchall()

        with self._lock:
            try:
                wait = LockWait(self.path, _patience.get())
                return sqlite_files.when_unlocked(attempt, wait, self._pause)
            except (sqlite3.Error, OSError) as error:
                raise StateUnusable(self.path, error) from error

    @contextmanager
    def transaction(self) -> Iterator[Callable[..., list[Any]]]:
        with self._lock:
            self.run("BEGIN IMMEDIATE")
            try:
                yield self.run
                self.run("COMMIT")
            finally:
                if self._connection and self._connection.in_transaction:
                    self._connection.rollback()

    async def until_unlocked(self) -> None:
        """Wait as a write would, but leave the event loop free to hear an interrupt."""
        wait = LockWait(self.path, _patience.get())
        while True:
            try:
                with waiting_at_most(0), self.transaction():
                    return
            except StateUnusable as error:
                if not (error.is_locked and wait.goes_on()):
                    raise
            await asyncio.sleep(POLL_SECONDS)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _pause(self, seconds: float) -> None:
        """Other threads may use the connection meanwhile, unless they would join a transaction."""
        if self._connection and self._connection.in_transaction:
            time.sleep(seconds)
        else:
            self._lock.wait(seconds)

    def _open(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT, 0o600))
        connection = sqlite_files.connect(self.path)
        try:
            connection.execute("PRAGMA secure_delete = FAST")
            if self._version(connection) != len(MIGRATIONS):
                self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        if self.path:
            sqlite_files.use_wal_if_safe(connection, self.path)
        connection.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[self._version(connection) :]:
            for statement in migration.split(";"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        connection.execute("COMMIT")

    def _version(self, connection: sqlite3.Connection) -> int:
        if (version := sqlite_files.version_of(connection)) > len(MIGRATIONS):
            raise HostError(f"{self.path} was written by a newer elelem; upgrade elelem")
        return version
