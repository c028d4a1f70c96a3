"""Lend an agent its login, and take back the tokens that it has refreshed, and nothing else.

A login can do more than sign in: one kind of OpenCode's names a server to fetch settings from.
"""

import contextlib
import json
import os
import re
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

_TOKEN_FIELD = re.compile(r"(?i)access|refresh|expir|id_?token")
_LOGIN_TABLES = re.compile(r"migration|credential|account")
_FILE_LIMIT = 1 << 20


def with_new_tokens(current: object, before: object, after: object) -> object:
    """`current`, with the tokens that changed from `before` to `after`. No field is added."""
    if not (isinstance(current, dict) and isinstance(before, dict) and isinstance(after, dict)):
        return current
    merged = dict(current)
    for name, value in current.items():
        old, new = before.get(name), after.get(name)
        if isinstance(value, dict):
            merged[name] = with_new_tokens(value, old, new)
        elif _TOKEN_FIELD.search(name) and new != old and isinstance(new, str | int | float):
            merged[name] = new
    return merged


class LentFile:
    """A login in a JSON file. Refreshing uses a token up, so both copies are kept current."""

    def __init__(self, real: Path, copy: Path) -> None:
        self._real, self._name = real, copy.name
        # The agent may put a link in the place of any folder, so this one is held open.
        self._folder = os.open(copy.parent, os.O_RDONLY | os.O_DIRECTORY)
        self._agreed = _parsed(real.read_bytes())
        self._lend(real.read_bytes())

    def sync(self) -> None:
        data = self._real.read_bytes()
        current, theirs = _parsed(data), self._read_copy()
        merged = with_new_tokens(current, self._agreed, theirs)
        if merged != current:
            with tempfile.NamedTemporaryFile("w", dir=self._real.parent, delete=False) as draft:
                json.dump(merged, draft, indent=2)
            os.replace(draft.name, self._real)
            self._agreed = theirs
        elif current is not None and current != self._agreed:  # refreshed by another program
            self._lend(data)
            self._agreed = current

    def close(self) -> None:
        try:
            self.sync()
        finally:
            os.close(self._folder)

    def _read_copy(self) -> object:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with (
            contextlib.suppress(OSError),
            open(os.open(self._name, flags, dir_fd=self._folder), "rb") as file,
        ):
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return _parsed(file.read(_FILE_LIMIT))
        return None

    def _lend(self, data: bytes) -> None:
        draft = f".{os.urandom(8).hex()}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600, dir_fd=self._folder), "wb") as file:
            file.write(data)
        os.replace(draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)


class LentDatabase:
    """OpenCode's database, which is lent with its logins and without its conversations."""

    def __init__(self, real: Path, copy: Path) -> None:
        self._real, self._copy = real, copy
        with _opened(real) as theirs, _opened(copy, "rwc") as ours:
            schema = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
            for kind, name, sql in theirs.execute(schema).fetchall():
                ours.execute(sql)
                if kind == "table" and _LOGIN_TABLES.search(name):
                    for row in theirs.execute(f'SELECT * FROM "{name}"'):
                        ours.execute(
                            f'INSERT INTO "{name}" VALUES ({",".join("?" * len(row))})', row
                        )
            self._lent = _credentials(ours)

    def sync(self) -> None:
        """Nothing: a database is not opened while the agent can put something else there."""

    def close(self) -> None:
        files = list(self._copy.parent.glob(f"{self._copy.name}*"))
        if not self._lent or not all(f.is_file() and f.resolve() == f for f in files):
            return
        with _opened(self._copy) as ours:
            returned = _credentials(ours)
        if returned != self._lent:
            with _opened(self._real) as theirs:
                for key, current in _credentials(theirs).items():
                    merged = with_new_tokens(current, self._lent.get(key), returned.get(key))
                    if merged != current:
                        update = "UPDATE credential SET value = ? WHERE id = ?"
                        theirs.execute(update, (json.dumps(merged), key))


def logins_in(database: Path) -> list[str]:
    """The providers that OpenCode's database has a login for."""
    with contextlib.suppress(OSError), _opened(database) as opened:
        return [str(name) for (name,) in opened.execute("SELECT integration_id FROM credential")]
    return []


@contextlib.contextmanager
def _opened(path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    try:
        connection = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)
        with contextlib.closing(connection), connection:
            yield connection
    except sqlite3.Error as error:
        raise OSError(f"{path}: {error}") from None


def _credentials(database: sqlite3.Connection) -> dict[str, object]:
    found = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'credential'"
    if not database.execute(found).fetchone():
        return {}
    rows = database.execute("SELECT id, CAST(value AS BLOB) FROM credential LIMIT 1000")
    return {key: _parsed(value or b"") for key, value in rows}


def _parsed(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
