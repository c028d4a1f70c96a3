"""What stood at the paths that one running program has changed, so that it can be put back."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from elelem.workspace import disk

_LARGE_BYTES = 1 << 20  # a larger file that is being removed is held open instead of copied
_MOST_HELD_OPEN = 100
_CHUNK_BYTES = 1 << 20


class _Earlier(NamedTuple):
    status: os.stat_result
    target: str = ""  # of a link
    source: int = -1  # a descriptor that has a file's content, from `offset` on
    offset: int = 0


class Rollback(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._earlier: dict[bytes, _Earlier | None] = {}
        self._spool: IO[bytes] | None = None
        self._held_open = 0
        self.is_whole = True

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._earlier)

    def note(self, path: bytes, *, is_going: bool) -> None:
        """`path` is about to be written, or else `is_going`: removed, moved or replaced."""
        if path not in self._earlier:
            try:
                self._earlier[path] = self._keep(os.fsdecode(path), is_going)
            except (FileNotFoundError, NotADirectoryError):
                self._earlier[path] = None
            except OSError:
                self.is_whole = False

    def forget(self, path: bytes) -> None:
        self._earlier.pop(path, None)

    def is_new(self, path: bytes) -> bool:
        return path in self._earlier and self._earlier[path] is None

    def has_changed(self, path: bytes) -> bool:
        earlier = self._earlier[path]
        try:
            now = os.lstat(path)
        except OSError:
            return earlier is not None
        if earlier is None or now.st_mode != earlier.status.st_mode:
            return True
        if stat.S_ISLNK(now.st_mode):
            return os.fsdecode(os.readlink(path)) != earlier.target
        if not stat.S_ISREG(now.st_mode):
            return False
        if now.st_size != earlier.status.st_size:
            return True
        with contextlib.suppress(OSError), disk.open_file(os.fsdecode(path)) as (file, _):
            return any(os.read(file, len(chunk)) != chunk for chunk in _chunks(earlier))
        return True

    def put_back(self, announce: Callable[[bytes], None]) -> None:
        """`announce` is told of each change before it is made."""
        changed = sorted(filter(self.has_changed, self._earlier))
        for path in reversed(changed):
            if os.path.lexists(path):
                announce(path)
                with self._trying():
                    _remove(os.fsdecode(path))
        for path in changed:
            if earlier := self._earlier[path]:
                announce(path)
                with self._trying():
                    _make(os.fsdecode(path), earlier)

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.is_whole = False

    def _keep(self, path: str, is_going: bool) -> _Earlier:
        with disk.parent_of(path) as (folder, name):
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISLNK(status.st_mode):
                return _Earlier(status, os.readlink(name, dir_fd=folder))
        if stat.S_ISDIR(status.st_mode):
            return _Earlier(status)
        with disk.open_file(path) as (file, size):
            if is_going and size > _LARGE_BYTES and self._held_open < _MOST_HELD_OPEN:
                self._held_open += 1
                self.callback(os.close, held := os.dup(file))
                return _Earlier(status, source=held)
            self._spool = self._spool or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            offset = self._spool.tell()
            self._spool.writelines(_chunks(_Earlier(status, source=file)))
            self._spool.flush()
            return _Earlier(status, source=self._spool.fileno(), offset=offset)


def _chunks(earlier: _Earlier) -> Iterator[bytes]:
    size = earlier.status.st_size
    for start in range(0, size, _CHUNK_BYTES):
        yield os.pread(earlier.source, min(_CHUNK_BYTES, size - start), earlier.offset + start)


def _remove(path: str) -> None:
    with disk.parent_of(path) as (folder, name):
        is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)


def _make(path: str, earlier: _Earlier) -> None:
    status = earlier.status
    with disk.parent_of(path, create=True) as (folder, name):
        made = disk.make(folder, name, status.st_mode, earlier.target)
    if made is None:
        return
    try:
        if stat.S_ISREG(status.st_mode):
            with open(made, "wb", closefd=False) as file:
                file.writelines(_chunks(earlier))
        with contextlib.suppress(PermissionError):
            os.fchown(made, status.st_uid, status.st_gid)
        os.fchmod(made, stat.S_IMODE(status.st_mode))
        os.utime(made, ns=(status.st_atime_ns, status.st_mtime_ns))
    finally:
        os.close(made)
