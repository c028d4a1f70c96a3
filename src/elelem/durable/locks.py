"""Named locks that end with their holder: one for each running run, and one for each worker."""

import contextlib
import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from elelem.base.locks import claimed

BEAT = 0.5  # seconds between heartbeats
SILENCE = 15  # the server drops a holder that has not been heard for this many seconds
GRACE = 4.0  # how long a holder has to come back after the server restarted


class Lock(contextlib.ExitStack):
    """Released on leaving. `lost` turns true if the server dropped it and another took it."""

    lost = False


class Locks(ABC):
    def take(self, name: str, patience: float) -> Lock | None:
        deadline = time.monotonic() + patience
        while (lock := self._try(name)) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        return lock

    @abstractmethod
    def _try(self, name: str) -> Lock | None: ...

    @abstractmethod
    def held(self, names: Collection[str]) -> set[str]: ...


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"elelem {name}".encode()).digest()[:8]) >> 1


class FileLocks(Locks):
    """For SQLite, where every process is on one machine and the kernel knows which are alive."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _try(self, name: str) -> Lock | None:
        lock = Lock()
        try:
            lock.enter_context(claimed(self._folder / f"{_key(name):x}"))
        except BlockingIOError:
            return None
        return lock

    def held(self, names: Collection[str]) -> set[str]:
        found = set()
        for name in names:
            if lock := self._try(name):
                lock.close()
            else:
                found.add(name)
        return found


class ServerLocks(Locks):
    """Advisory locks, each on a session that the server ends when its heartbeat stops."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._sessions = sa.create_engine(
            engine.url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
        )

    def _try(self, name: str) -> Lock | None:
        if name.startswith("run "):
            self._let_holders_return()
        if (session := self._session(name)) is None:
            return None
        lock, released = Lock(), threading.Event()
        beating = threading.Thread(
            target=self._beat, args=(name, session, lock, released.wait), daemon=True
        )
        beating.start()
        lock.callback(beating.join, 2)
        lock.callback(released.set)
        return lock

    def held(self, names: Collection[str]) -> set[str]:
        query = sa.text(
            "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks "
            "WHERE locktype = 'advisory' "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        with self._engine.connect() as connection:
            keys = set(connection.scalars(query))
        return {name for name in names if _key(name) in keys}

    def _let_holders_return(self) -> None:
        query = sa.text("SELECT extract(epoch FROM now() - pg_postmaster_start_time())")
        with self._engine.connect() as connection:
            uptime = float(connection.scalar(query))
        time.sleep(min(max(GRACE - uptime, 0), GRACE))

    def _session(self, name: str) -> sa.Connection | None:
        with contextlib.ExitStack() as unless_taken:
            session = unless_taken.enter_context(self._sessions.connect())
            session.execute(sa.text(f"SET idle_session_timeout = '{SILENCE}s'"))
            if not session.scalar(sa.select(sa.func.pg_try_advisory_lock(_key(name)))):
                return None
            unless_taken.pop_all()
            return session

    def _beat(
        self, name: str, session: sa.Connection | None, lock: Lock, ended: Callable[[float], bool]
    ) -> None:
        while not ended(BEAT):
            try:
                if session:
                    session.execute(sa.select(1))
                elif (session := self._session(name)) is None:
                    lock.lost = True
            except DBAPIError:
                if session:
                    session.invalidate()
                session = None
        if session:
            with contextlib.suppress(DBAPIError), session:
                session.execute(sa.select(sa.func.pg_advisory_unlock_all()))
