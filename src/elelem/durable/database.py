"""The database behind durable runs, and the few tables that elelem keeps beside DBOS's."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from contextvars import Context
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from dbos import DBOS, error as dbos_errors
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from elelem.base import sqlite_files
from elelem.base.long_work import LockWait, reporting_to
from elelem.base.secrets import DATABASE_URL
from elelem.durable.locks import FileLocks, Lock, Locks, ServerLocks
from elelem.durable.sqlite_waits import BUSY_SECONDS, PatientConnection
from elelem.host.display.streams import say
from elelem.host.errors import HostError
from elelem.host.text import one_line

T = TypeVar("T")
FORMAT = 1
SCHEMA = "elelem"
IF_DAMAGED = "move it aside to start afresh, without the durable runs so far"

_tables = sa.MetaData(schema=SCHEMA)
_format = sa.Table("run_format", _tables, sa.Column("version", sa.Integer, primary_key=True))
questions = sa.Table(
    "run_questions",
    _tables,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("asked", sa.Double, nullable=False),
    sa.Column("question", sa.Text, nullable=False),
    sa.Column("answer", sa.Text),
)
rounds = sa.Table(
    "run_rounds",
    _tables,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("rounds", sa.Text, nullable=False),
)


class DurableDatabase:
    """As a context manager, turns any failure of the database into one line."""

    def __init__(self, state_dir: Path) -> None:
        self.url = _locate(state_dir)
        self.is_shared = self.url.get_backend_name() == "postgresql"
        self.patient = False  # whether to wait for a server that has gone away
        self.outages = 0
        self._is_away = False
        self.locks: Locks
        if self.is_shared:
            self.engine = sa.create_engine(self.url, pool_pre_ping=True, pool_timeout=None)
            self.locks = ServerLocks(self.engine)
        else:
            engine = sa.create_engine(
                self.url, connect_args={"factory": PatientConnection}, pool_timeout=None
            )
            self.engine = engine.execution_options(schema_translate_map={SCHEMA: None})
            self.locks = FileLocks(Path(f"{os.path.realpath(str(self.url.database))}-locks"))

    def __enter__(self) -> Self:
        try:
            self._prepare()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.engine.dispose()
        if isinstance(error, SQLAlchemyError | sqlite3.Error | dbos_errors.DBOSException):
            raise self.explain(error) from None

    @property
    def address(self) -> str:
        """With the password. Never show it."""
        return self.url.render_as_string(hide_password=False)

    def explain(self, error: BaseException) -> HostError:
        original = error.orig if isinstance(error, DBAPIError) else error
        cause = one_line(str(original), 300)
        if not self.is_shared:
            if isinstance(original, sqlite3.Error):
                cause += f"; {sqlite_files.way_out(original, IF_DAMAGED)}"
            return HostError(f"cannot use the database {self.url.database}: {cause}")
        url = self.url
        place = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        return HostError(f"cannot use the database {place}: {cause}; check {DATABASE_URL}")

    def attempt(self, work: Callable[[], T]) -> T:
        """`work` must be safe to repeat. DBOS's context is hidden, or it might count as a step."""
        pause = 0.1
        while True:
            try:
                result = Context().run(_reporting_waits, work)
                self._is_away = False
                return result
            except DBAPIError as error:
                lost = error.connection_invalidated or not getattr(error.orig, "sqlstate", None)
                if not (self.patient and self.is_shared and lost):
                    raise
            if not self._is_away:
                self._is_away, self.outages = True, self.outages + 1
                say("The database does not answer; waiting for it.")
            time.sleep(pause := min(pause * 2, 2))

    def execute(self, statement: sa.Executable) -> list[sa.Row[Any]]:
        def work() -> list[sa.Row[Any]]:
            with self.engine.begin() as connection:
                result = connection.execute(statement)
                return list(result) if result.returns_rows else []

        return self.attempt(work)

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        return postgresql.insert(table) if self.is_shared else sqlite.insert(table)

    def alone(self) -> Lock:
        """Hold this to change what all processes share."""
        if not (lock := self.locks.take("setup", patience=60)):
            raise HostError("another process is still setting up the database; try again")
        return lock

    def _prepare(self) -> None:
        if not self.is_shared and not os.path.exists(path := str(self.url.database)):
            Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(path).touch(0o600)
        if not self.is_shared:
            self._choose_journal(is_new=False)
        if self._version() is None:
            with self.alone():
                if self._version() is None:
                    self._create()
        if (version := self._version()) != FORMAT:
            raise HostError(
                f"a newer elelem stored these runs (format {version}; this one reads {FORMAT}); "
                "upgrade"
            )

    def _choose_journal(self, *, is_new: bool) -> None:
        """The choice is kept in the file, so it holds for DBOS's own connections too."""
        path = Path(str(self.url.database))

        def choose() -> None:
            with closing(sqlite_files.connect(path)) as connection:
                if is_new:
                    sqlite_files.use_wal_if_safe(connection, path)

        sqlite_files.when_unlocked(choose, LockWait(path, BUSY_SECONDS))

    def _version(self) -> int | None:
        with self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(
                _format.name, SCHEMA if self.is_shared else None
            ):
                return None
            return connection.execute(sa.select(sa.func.max(_format.c.version))).scalar()

    def _create(self) -> None:
        if not self.is_shared:
            self._choose_journal(is_new=True)
        DBOS.migrate(self.address, schema=SCHEMA)
        with self.engine.begin() as connection:
            _tables.create_all(connection)
            connection.execute(_format.insert().values(version=FORMAT))


def _reporting_waits(work: Callable[[], T]) -> T:
    with reporting_to(say):
        return work()


def _locate(state_dir: Path) -> sa.URL:
    if not (text := os.environ.get(DATABASE_URL, "").strip()):
        return sa.URL.create("sqlite", database=str(state_dir / "runs.db"))
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = sa.URL.create("")
    backend = url.get_backend_name().lower()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=os.path.abspath(str(url.database)))
    # After a second @, part of the password would be taken for the host, and shown.
    if backend in ("postgres", "postgresql") and text.count("@") < 2:
        options = {"connect_timeout": "10", **url.query}
        return url.set(drivername="postgresql+psycopg", query=options)
    raise HostError(
        f"{DATABASE_URL} must look like postgresql://USER:PASSWORD@HOST/DATABASE "
        "(with %40 for any other @), or sqlite:///FILE"
    )
