"""Content-addressed files and folders in one SQLite database.

Each operation is one transaction, so a crash or a full disk leaves the store as it was, and
processes that share it take turns.
"""

import hashlib
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from elelem.workspace.errors import WorkspaceError

FORMAT = 1
_WAIT_SECONDS = 600  # another process may be taking a large first snapshot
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


class Store:
    def __init__(self, db: sqlite3.Connection, folder: Path, compression: int) -> None:
        self._db = db
        self._compression = compression
        self._folder = folder
        self._visited: dict[bytes, Tree] = {}

    @staticmethod
    @contextmanager
    def open(folder: Path, *, short_lived: bool = False) -> Iterator["Store"]:
        """One transaction, committed if the block ends without an exception.

        A `short_lived` store dies with its process, so it is neither compressed nor synced.
        """
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            path = folder / "snapshots.db"
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
                if not path.stat().st_size:
                    db.execute(
                        "PRAGMA page_size = 32768" if short_lived else "PRAGMA auto_vacuum = FULL"
                    )
                db.execute(f"PRAGMA synchronous = {'OFF' if short_lived else 'NORMAL'}")
                db.execute("PRAGMA cache_size = -32768")
                db.execute("BEGIN IMMEDIATE")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise WorkspaceError(
                        f"The snapshots in {folder} have format {version}, and this elelem reads "
                        f"format {FORMAT}. Upgrade elelem."
                    )
                for statement in () if version else _SCHEMA:
                    db.execute(statement)
                yield Store(db, folder, compression=0 if short_lived else 1)
                db.execute("COMMIT")
        except (OSError, sqlite3.OperationalError) as error:
            raise WorkspaceError(
                f"The snapshots in {folder} cannot be used: {error}. "
                "Check free space and permissions, then try again."
            ) from error
        except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError) as error:
            raise _damaged(folder) from error

    def put(self, data: bytes, digest: bytes | None = None) -> bytes:
        digest = digest or digest_of(data)
        if not self._db.execute("SELECT 1 FROM objects WHERE digest = ?", (digest,)).fetchone():
            packed = zlib.compress(data, self._compression)
            self._db.execute("INSERT INTO objects VALUES (?, ?)", (digest, packed))
        return digest

    def get(self, digest: bytes) -> bytes:
        row = self._db.execute("SELECT data FROM objects WHERE digest = ?", (digest,)).fetchone()
        if not row or digest_of(data := zlib.decompress(row[0])) != digest:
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

    def save(self, snapshot: Snapshot) -> str:
        record = msgspec.msgpack.encode(snapshot, order="deterministic")
        name = digest_of(record).hex()[:32]
        self._db.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (name, record, time.time()))
        return name

    def has(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM snapshots WHERE id = ?", (name,)).fetchone())

    def load(self, name: str) -> Snapshot:
        row = self._db.execute("SELECT record FROM snapshots WHERE id = ?", (name,)).fetchone()
        if not row:
            raise WorkspaceError(
                f"Snapshot {name} is no longer kept, so its changes cannot be shown or undone."
            )
        return msgspec.msgpack.decode(row[0], type=Snapshot)

    def remembered(self) -> dict[bytes, tuple[bytes, bytes]]:
        """Each folder's tree at the last scan, and the scanner's record of it."""
        rows = self._db.execute("SELECT path, tree, record FROM folders")
        return {path: (tree, record) for path, tree, record in rows}

    def remember(self, path: bytes, tree: bytes, record: bytes) -> None:
        self._db.execute("REPLACE INTO folders VALUES (?, ?, ?)", (path, tree, record))

    def forget(self, paths: Collection[bytes]) -> None:
        self._db.executemany("DELETE FROM folders WHERE path = ?", zip(paths))

    def prune(self, keep: Collection[str], taken_before: float) -> None:
        rows = self._db.execute("SELECT id, taken FROM snapshots").fetchall()
        doomed = {name for name, taken in rows if taken <= taken_before}.difference(keep)
        if not doomed:
            return
        self._db.executemany("DELETE FROM snapshots WHERE id = ?", zip(doomed))
        pending = [self.load(name).tree for name, _ in rows if name not in doomed]
        trees, files = set(), set()
        while pending:
            if (digest := pending.pop()) not in trees:
                trees.add(digest)
                for entry in self.tree(digest).values():
                    if entry.is_folder:
                        pending.append(entry.digest)
                    else:
                        files.add(entry.digest)
        self.forget([path for path, (tree, _) in self.remembered().items() if tree not in trees])
        stored = {digest for (digest,) in self._db.execute("SELECT digest FROM objects")}
        self._db.executemany("DELETE FROM objects WHERE digest = ?", zip(stored - trees - files))


def _damaged(folder: Path) -> WorkspaceError:
    return WorkspaceError(
        f"The snapshots in {folder} are damaged. Delete that folder to start afresh; "
        "earlier turns can then no longer be undone."
    )
