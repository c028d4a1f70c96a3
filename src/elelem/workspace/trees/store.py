"""Content-addressed files and folders in one SQLite database.

New content is gathered in memory and written in short transactions, so a process that is slow or
suspended seldom holds the write lock. A thing is never written before what it refers to, so a
crash, an interrupt or a full disk leaves at worst some content that the next `prune` removes.
Since content may have no snapshot yet, `prune` runs only while nobody else has the store open.
"""

import errno
import hashlib
import os
import shutil
import sqlite3
import stat
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from elelem.base import sqlite_files
from elelem.base.locks import flock_when_free
from elelem.base.long_work import FileCounter, LockWait, stop_if_asked
from elelem.workspace.errors import WorkspaceError

FORMAT = 1
FILE_NAME = "snapshots.db"
_WAIT_SECONDS = 10  # a transaction takes a moment, unless its process is suspended
_WAIT_FOR_PRUNING_SECONDS = 60
_WAIT_TO_PRUNE_SECONDS = 0.5
_BATCH_BYTES = 4 << 20
_DIGESTS_A_QUERY = 500
_CHUNK_BYTES = 1 << 20
_SMALL_BYTES = 4096
_SAMPLE_BYTES = 32 << 10
_SCHEMA = (
    "CREATE TABLE objects (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL)",
    "CREATE TABLE snapshots (id TEXT PRIMARY KEY, record BLOB NOT NULL, taken REAL NOT NULL)",
    "CREATE TABLE folders (path BLOB PRIMARY KEY, tree BLOB NOT NULL, record BLOB NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)

# Modes of what is there but not stored. Such an entry's digest is its `identity`.
SKIPPED_FILE, SKIPPED_FOLDER, HUGE = 0, 1, 2


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    mode: int
    digest: bytes

    @property
    def covered(self) -> bool:
        return self.mode > HUGE

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Snapshot(msgspec.Struct, frozen=True, array_like=True):
    tree: bytes
    also: frozenset[bytes]  # paths that are covered, ignored or not


Tree = dict[bytes, Entry]
_decode_tree = msgspec.msgpack.Decoder(Tree).decode


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def identity(info: os.stat_result) -> bytes:
    """Changes when a file is written, and stays when it is moved."""
    return b"%d %d %d" % (info.st_ino, info.st_mtime_ns, info.st_size)


Rows = Sequence[Sequence[object]]


class Store:
    def __init__(
        self, db: sqlite3.Connection, folder: Path, lock: int, *, compresses: bool, reading: bool
    ) -> None:
        self._db, self._folder, self._lock = db, folder, lock
        self._compresses, self._reading = compresses, reading
        self._visited: dict[bytes, Tree] = {}
        self._new_objects: dict[bytes, bytes] = {}
        self._new_folders: list[tuple[bytes, bytes, bytes]] = []
        self._new_snapshots: dict[str, tuple[bytes, float]] = {}
        self._forgotten: list[bytes] = []
        self._new_bytes = 0
        self._uses_scratch = False

    @staticmethod
    @contextmanager
    def open(
        folder: Path, *, short_lived: bool = False, reading: bool = False
    ) -> Iterator["Store"]:
        """All that is put in is stored once the block has ended without an exception.

        A `short_lived` store dies with its process, so it is neither compressed nor synced.
        What is put in while `reading` need not outlive the block, so it waits for no lock or room.
        """
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            with ExitStack() as stack:
                lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
                stack.callback(os.close, lock)
                if not flock_when_free(
                    lock, LockWait(folder, _WAIT_FOR_PRUNING_SECONDS), shared=True
                ):
                    raise _locked(folder)
                connect = partial(_connect, folder, short_lived=short_lived, reading=reading)
                db = sqlite_files.when_unlocked(connect, LockWait(folder, _WAIT_SECONDS))
                stack.enter_context(closing(db))
                store = Store(db, folder, lock, compresses=not short_lived, reading=reading)
                yield store
                store._write_new()
        except (OSError, sqlite3.OperationalError) as error:
            if sqlite_files.is_locked(error):
                raise _locked(folder) from error
            if sqlite_files.is_damaged(error):
                raise _damaged(folder) from error
            raise WorkspaceError(
                f"The snapshots in {folder} cannot be used: {error}. "
                "Check free space and permissions, then try again."
            ) from error
        except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError) as error:
            raise _damaged(folder) from error

    def put(self, data: bytes, digest: bytes | None = None) -> bytes:
        digest = digest or digest_of(data)
        self._new_objects[digest] = data
        self._count(len(data))
        return digest

    def get(self, digest: bytes) -> bytes:
        if digest in self._new_objects:
            return self._new_objects[digest]
        rows = self._run("SELECT data FROM objects WHERE digest = ?", digest)
        if not rows and self._uses_scratch:
            rows = self._run("SELECT data FROM scratch WHERE digest = ?", digest)
        if not rows or digest_of(data := zlib.decompress(rows[0][0])) != digest:
            raise _damaged(self._folder)
        return data

    def put_tree(self, tree: Tree) -> bytes:
        return self.put(msgspec.msgpack.encode(dict(sorted(tree.items()))))

    def tree(self, digest: bytes) -> Tree:
        return _decode_tree(self.get(digest))

    def find(self, tree: bytes, path: bytes) -> Entry | None:
        """The entry at `path`, or the uncovered one that hides it."""
        entry: Entry | None = Entry(stat.S_IFDIR, tree)
        for name in path.split(b"/"):
            if not entry or not entry.covered:
                break
            if not entry.is_folder:
                return None
            if entry.digest not in self._visited:
                self._visited[entry.digest] = self.tree(entry.digest)
            entry = self._visited[entry.digest].get(name)
        return entry

    def save(self, snapshot: Snapshot, taken: float | None = None) -> str:
        record = msgspec.msgpack.encode(snapshot, order="deterministic")
        name = digest_of(record).hex()[:32]
        self._new_snapshots[name] = record, taken or time.time()
        return name

    def has(self, name: str) -> bool:
        return self._row_of(name) is not None

    def load(self, name: str) -> Snapshot:
        return msgspec.msgpack.decode(self._kept_row_of(name)[0], type=Snapshot)

    def taken(self, name: str) -> float:
        """The last time that the project was found to be so."""
        return self._kept_row_of(name)[1]

    def remembered(self) -> dict[bytes, tuple[bytes, bytes]]:
        """Each folder's tree at the last scan, and the scanner's record of it."""
        rows = self._run("SELECT path, tree, record FROM folders")
        return {path: (tree, record) for path, tree, record in rows}

    def remember(self, path: bytes, tree: bytes, record: bytes) -> None:
        self._new_folders.append((path, tree, record))
        self._count(len(record))

    def forget(self, paths: Collection[bytes]) -> None:
        self._forgotten += paths

    def prune(self, keep: Collection[str], taken_before: float, limit: float) -> list[str]:
        """Gives those of `keep` that did not fit. It does nothing if others have the store open."""
        if not flock_when_free(self._lock, LockWait(self._folder, _WAIT_TO_PRUNE_SECONDS)):
            return []
        taken = dict(self._run("SELECT id, taken FROM snapshots"))
        wanted = [name for name in dict.fromkeys(keep) if name in taken]
        certain = {name for name in taken if taken[name] > taken_before}.union(wanted[:1])
        unused: dict[bytes, int] = dict(self._run("SELECT digest, length(data) FROM objects"))
        trees: set[bytes] = set()
        kept, size, progress = set(), 0, FileCounter("Pruning the snapshots")
        for name in (*certain, *wanted):
            its_trees, its_objects = self._contents(self.load(name).tree, trees, progress)
            size += sum(unused.get(digest, 0) for digest in its_objects)
            if size > limit and name not in certain:
                break
            kept.add(name)
            trees |= its_trees
            for digest in its_objects:
                unused.pop(digest, None)
        stale = [
            path for path, tree in self._run("SELECT path, tree FROM folders") if tree not in trees
        ]
        self._commit(
            ("DELETE FROM snapshots WHERE id = ?", list(zip(taken.keys() - kept))),
            ("DELETE FROM folders WHERE path = ?", list(zip(stale))),
        )
        self._delete_objects(unused, progress)
        return [name for name in wanted if name not in kept]

    def _contents(
        self, top: bytes, known: set[bytes], progress: FileCounter
    ) -> tuple[set[bytes], set[bytes]]:
        """The trees under `top`, and all objects there, apart from those under a `known` tree."""
        pending, trees, files = [top], set[bytes](), set[bytes]()
        while pending:
            if (digest := pending.pop()) not in known and digest not in trees:
                trees.add(digest)
                entries = self.tree(digest).values()
                pending += (entry.digest for entry in entries if entry.is_folder)
                files.update(entry.digest for entry in entries if not entry.is_folder)
                progress.advance(len(entries))
        return trees, trees | files

    def _delete_objects(self, sizes: dict[bytes, int], progress: FileCounter) -> None:
        """A little at a time, since a transaction needs room before it frees any."""
        batch, size = [], 0
        for count, (digest, length) in enumerate(sizes.items(), 1):
            batch.append((digest,))
            size += length
            if size >= _BATCH_BYTES or count == len(sizes):
                self._commit(("DELETE FROM objects WHERE digest = ?", batch))
                progress.advance(len(batch))
                batch, size = [], 0

    def _row_of(self, name: str) -> tuple[bytes, float] | None:
        rows = self._run("SELECT record, taken FROM snapshots WHERE id = ?", name)
        return self._new_snapshots.get(name, rows[0] if rows else None)

    def _kept_row_of(self, name: str) -> tuple[bytes, float]:
        if (row := self._row_of(name)) is None:
            raise WorkspaceError(
                f"Snapshot {name} is no longer kept, so its changes cannot be shown or undone."
            )
        return row

    def _count(self, length: int) -> None:
        self._new_bytes += length + 200  # about what holding it costs
        if self._new_bytes >= _BATCH_BYTES:
            self._write_new()

    def _write_new(self) -> None:
        objects = [
            (digest, _packed(self._new_objects[digest], compress=self._compresses))
            for digest in self._not_stored(list(self._new_objects))
        ]
        if not self._uses_scratch:
            try:
                self._write_for_good(objects)
            except (OSError, sqlite3.OperationalError):
                if not self._reading:
                    raise
                self._uses_scratch = True
                self._run("CREATE TEMP TABLE scratch (digest BLOB UNIQUE, data BLOB)")
        if self._uses_scratch:
            self._db.executemany("INSERT OR IGNORE INTO scratch VALUES (?, ?)", objects)
        self._new_objects, self._new_folders, self._new_snapshots = {}, [], {}
        self._forgotten, self._new_bytes = [], 0

    def _write_for_good(self, objects: list[tuple[bytes, bytes]]) -> None:
        # Room for the log and for the file, and as much again left for the conversation.
        needed = 3 * sum(len(data) for _, data in objects)
        if needed > _CHUNK_BYTES and needed > shutil.disk_usage(self._folder).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        snapshots = [(name, *row) for name, row in self._new_snapshots.items()]
        self._commit(
            ("INSERT OR IGNORE INTO objects VALUES (?, ?)", objects),
            ("REPLACE INTO folders VALUES (?, ?, ?)", self._new_folders),
            ("DELETE FROM folders WHERE path = ?", list(zip(self._forgotten))),
            ("REPLACE INTO snapshots VALUES (?, ?, ?)", snapshots),
        )

    def _not_stored(self, digests: list[bytes]) -> list[bytes]:
        stored: set[bytes] = set()
        for start in range(0, len(digests), _DIGESTS_A_QUERY):
            some = digests[start : start + _DIGESTS_A_QUERY]
            query = f"SELECT digest FROM objects WHERE digest IN ({','.join('?' * len(some))})"
            stored.update(digest for (digest,) in self._run(query, *some))
        return [digest for digest in digests if digest not in stored]

    def _commit(self, *statements: tuple[str, Rows]) -> None:
        def attempt() -> None:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement, rows in statements:
                    self._db.executemany(statement, rows)

        if any(rows for _, rows in statements):
            wait = LockWait(self._folder, 0 if self._reading else _WAIT_SECONDS)
            sqlite_files.when_unlocked(attempt, wait)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return sqlite_files.when_unlocked(
            lambda: self._db.execute(statement, values).fetchall(),
            LockWait(self._folder, _WAIT_SECONDS),
        )


def _connect(folder: Path, *, short_lived: bool, reading: bool) -> sqlite3.Connection:
    path = folder / FILE_NAME
    with ExitStack() as on_failure:
        try:
            db = sqlite_files.connect(path)
        except sqlite3.OperationalError as error:
            if not sqlite_files.has_no_room_for_index(error):
                raise
            db = sqlite_files.connect(path, alone=True)
        on_failure.callback(db.close)
        if (version := sqlite_files.version_of(db)) > FORMAT:
            raise WorkspaceError(
                f"The snapshots in {folder} have format {version}, and this elelem reads "
                f"format {FORMAT}. Upgrade elelem."
            )
        if short_lived:
            db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA cache_size = -32768")
        db.execute("PRAGMA secure_delete = FAST")
        if not version:
            db.execute("PRAGMA page_size = 32768" if short_lived else "PRAGMA auto_vacuum = FULL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                for statement in () if sqlite_files.version_of(db) else _SCHEMA:
                    db.execute(statement)
        if not (short_lived or reading):
            sqlite_files.use_wal_if_safe(db, path)
        on_failure.pop_all()
        return db


def _packed(data: bytes, *, compress: bool) -> bytes:
    """In zlib's format, but compressed only where that repays the time."""
    if len(data) <= _SMALL_BYTES:
        return zlib.compress(data, 0)
    if compress and len(data) > 4 * _SAMPLE_BYTES:  # it may be media, or an archive
        sample = data[len(data) // 2 : len(data) // 2 + _SAMPLE_BYTES]
        compress = len(zlib.compress(sample, 1)) < 0.95 * len(sample)
    packer = zlib.compressobj(int(compress))
    chunks = []
    for start in range(0, len(data), _CHUNK_BYTES):
        stop_if_asked()
        chunks.append(packer.compress(data[start : start + _CHUNK_BYTES]))
    return b"".join([*chunks, packer.flush()])


def _locked(folder: Path) -> WorkspaceError:
    return WorkspaceError(
        f"The snapshots in {folder} are locked by another program, perhaps an elelem that is "
        "suspended. Resume or end it, then try again."
    )


def _damaged(folder: Path) -> WorkspaceError:
    return WorkspaceError(
        f"The snapshots in {folder} are damaged. Delete that folder to start afresh; "
        "checks then judge changes from that moment on."
    )
