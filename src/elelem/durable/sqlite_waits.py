"""A connection for SQLAlchemy whose waits for a lock say so, and can be interrupted."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

from elelem.base import sqlite_files
from elelem.base.long_work import POLL_SECONDS, LockWait

T = TypeVar("T")
BUSY_SECONDS = 30


class PatientConnection(sqlite3.Connection):
    def __init__(self, database: str, **options: Any) -> None:
        super().__init__(database, timeout=POLL_SECONDS, **options)
        self._path = database

    def cursor(self) -> "_PatientCursor":  # type: ignore[override]
        return _PatientCursor(self)

    def commit(self) -> None:
        self.when_unlocked(super().commit)

    def when_unlocked(self, attempt: Callable[[], T]) -> T:
        return sqlite_files.when_unlocked(attempt, LockWait(self._path, BUSY_SECONDS))


class _PatientCursor(sqlite3.Cursor):
    connection: PatientConnection

    def execute(self, *arguments: Any) -> Self:
        return self.connection.when_unlocked(partial(super().execute, *arguments))

    def executemany(self, *arguments: Any) -> Self:
        return self.connection.when_unlocked(partial(super().executemany, *arguments))
