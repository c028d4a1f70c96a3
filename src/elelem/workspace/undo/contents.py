"""The contents of files that undo may need, each a plain file in a folder of the store."""

import contextlib
import errno
import fcntl
import hashlib
import math
import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.undo import reaching
from elelem.workspace.undo.looking import digest_at, hold_the_same
from elelem.workspace.undo.versions import Version

SMALL_BYTES = 1 << 20  # up to here a file is named by its digest, and is cheaper to copy than link
SHOWN_BYTES = 32 << 20  # up to here a diff shows a file
_CHUNK_BYTES = 16 << 20
_BLOCK_BYTES = 4096
_SPARE_BYTES = 32 << 20  # kept free on the disk, for the turn's log and for undoing it
_FICLONE = 0x40049409
_PREFIX = "="  # sets contents apart from the folder's other files

Copied = Callable[[int], None]  # told how far a long copy has got; may raise to stop it


class Contents:
    """Reads from the whole `store`, and adds to its subfolder `home`, up to `limit` bytes."""

    def __init__(self, store: Path, home: str = "", limit: float = math.inf) -> None:
        self._store, self._home, self.limit = store, home, limit
        self._sizes: dict[str, int] = {}
        self._sharers: Counter[str] = Counter()  # how often each has been kept, after the first
        self._in_memory: dict[str, bytes] = {}
        self.bytes = 0

    def path(self, version: Version) -> Path:
        return self._store / version.kept

    def holds(self, version: Version) -> bool:
        return version.kept in self._in_memory or bool(version.kept and self.path(version).exists())

    def read(self, version: Version) -> bytes:
        if version.kept in self._in_memory:
            return self._in_memory[version.kept]
        data = self.path(version).read_bytes()
        if version.digest and hashlib.sha256(data).hexdigest() != version.digest:
            raise self._damaged(version)
        return data

    def keep_bytes(self, data: bytes, like: Version) -> Version:
        """With no `home`, they are only held in memory."""
        digest = hashlib.sha256(data).hexdigest()
        name = f"{self._home}/{_PREFIX}{digest}"
        if not self._home:
            self._in_memory[name] = data
        elif name in self._sizes:
            self._sharers[name] += 1
        else:
            self._add(name, len(data), lambda file: _write_all(file, data))
        return replace(like, size=len(data), digest=digest, kept=name, at=b"")

    def keep_copy(self, path: bytes, like: Version, copied: Copied | None = None) -> Version:
        with reaching.open_file(path) as (source, size):
            if size <= SMALL_BYTES:
                return self.keep_bytes(os.pread(source, size, 0), like)
            name, taken = self._new_name(), min(size, os.fstat(source).st_blocks * 512)
            self._add(name, taken, lambda file: copy(source, file, copied))
        return replace(like, kept=name, at=b"")

    def keep_link(self, path: bytes, like: Version) -> Version | None:
        """At no cost, for a file that nobody is going to write to. None where links fail."""
        name = self._new_name()
        with reaching.parent_of(path) as (folder, file):
            if not os.access(file, os.R_OK, dir_fd=folder, effective_ids=True):
                return None  # the link would be as unreadable
            info = os.lstat(file, dir_fd=folder)
            self._require_room(taken := info.st_blocks * 512)
            try:
                os.link(file, self._store / name, src_dir_fd=folder, follow_symlinks=False)
            except OSError:
                return None
        self._count(name, taken)
        return replace(like, kept=name, at=b"")

    def take_over(self, version: Version) -> Version | None:
        """The same content, from another folder of the store. None if it has gone from there."""
        name = f"{self._home}/{os.path.basename(version.kept)}"
        try:
            if name in self._sizes:
                self._sharers[name] += 1
            else:
                self._share(self.path(version), name)
        except OSError:
            return None
        return replace(version, kept=name)

    def write_out(self, version: Version, file: int, copied: Copied | None = None) -> None:
        if version.size <= SHOWN_BYTES:
            _write_all(file, self.read(version))
            return
        with open(self.path(version), "rb") as source:
            copy(source.fileno(), file, copied)

    def is_at(self, path: bytes, now: Version, version: Version) -> bool:
        """Whether `now`, which stands at `path`, holds what `version` did."""
        if not (now.is_file and version.is_file and now.size == version.size):
            return hold_the_same(now, version)
        with contextlib.suppress(OSError):
            if version.digest:
                return (now.digest or digest_at(path)) == version.digest
            if version.kept and not hold_the_same(now, version):
                return digest_at(path) == digest_at(os.fsencode(self.path(version).resolve()))
        return now.modified == version.modified

    def begins_as(self, version: Version, path: bytes) -> bool:
        """Whether the file at `path` holds nothing but the start of `version`."""
        with (
            contextlib.suppress(OSError),
            reaching.open_file(path) as (file, _),
            open(self.path(version), "rb") as kept,
        ):
            chunks = iter(lambda: os.read(file, _CHUNK_BYTES), b"")
            return all(chunk == kept.read(len(chunk)) for chunk in chunks)
        return False

    def drop_all_but(self, needed: Collection[str]) -> int:
        """Returns the bytes that stay."""
        for name in os.listdir(self._store / self._home):
            if name.startswith(_PREFIX) and f"{self._home}/{name}" not in needed:
                os.unlink(f"{self._store}/{self._home}/{name}")
        return self.size_on_disk()

    def size_on_disk(self) -> int:
        return sum(
            os.lstat(f"{folder}/{name}").st_blocks * 512
            for folder, _, names in os.walk(self._store / self._home)
            for name in names
        )

    def drop(self, version: Version) -> None:
        """Once for each time that it was kept. The last deletes it."""
        if self._sharers[version.kept]:
            self._sharers[version.kept] -= 1
            return
        self.path(version).unlink(missing_ok=True)
        self.bytes -= self._sizes.pop(version.kept, 0)

    def _share(self, kept: Path, name: str) -> None:
        """A link needs no room, of which the copies may have left none."""
        self._require_room(size := kept.stat().st_blocks * 512)
        try:
            os.link(kept, self._store / name)
        except OSError:
            with open(kept, "rb") as source:
                self._add(name, size, lambda file: copy(source.fileno(), file))
        else:
            self._count(name, size)

    def _new_name(self) -> str:
        return f"{self._home}/{_PREFIX}{os.urandom(8).hex()}"

    def _add(self, name: str, size: int, fill: Callable[[int], None]) -> None:
        """Written under another name first, so that a name never stands for half of a file."""
        self._require_room(size)
        path = f"{self._store}/{name}"
        draft = f"{path}.{os.getpid()}"
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            fill(file)
            self._require_spare(file)
            os.rename(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
        finally:
            os.close(file)
        self._count(name, size)

    def _count(self, name: str, size: int) -> None:
        self._sizes[name] = max(size, _BLOCK_BYTES)
        self.bytes += self._sizes[name]

    def _require_room(self, size: int) -> None:
        if self.bytes + size > self.limit:
            limit = f"{self.limit / 2**30:g} GiB"
            raise OSError(errno.EDQUOT, f"the turn would keep more than undo_limit, {limit}")

    def _require_spare(self, file: int) -> None:
        disk = os.fstatvfs(file)
        spare = min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize // 8)
        if self.limit < math.inf and disk.f_bavail * disk.f_frsize < spare:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _damaged(self, version: Version) -> WorkspaceError:
        return WorkspaceError(
            f"The kept copy {self.path(version)} is damaged, so nothing was changed. "
            "`elelem undo --skip` goes past this turn."
        )


def copy(source: int, target: int, copied: Copied | None = None) -> None:
    """Share the blocks where the file system can, and else copy all but the holes."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(target, _FICLONE, source)
        return
    info = os.fstat(source)
    if min(info.st_size, info.st_blocks * 512) > shutil.disk_usage(target).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    offset = 0
    while (start := _next_data(source, offset)) is not None:
        length = min(os.lseek(source, start, os.SEEK_HOLE) - start, _CHUNK_BYTES)
        if not (data := os.pread(source, length, start)):
            break
        os.lseek(target, start, os.SEEK_SET)
        _write_all(target, data)
        offset = start + len(data)
        if copied:
            copied(offset)
    os.ftruncate(target, max(offset, info.st_size))


def _next_data(file: int, offset: int) -> int | None:
    try:
        return os.lseek(file, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return None


def _write_all(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
