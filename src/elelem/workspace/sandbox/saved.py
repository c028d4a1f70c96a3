"""Copies of protected files, and moving files about where a command may be laying links."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping

import msgspec

from elelem.workspace import disk

FILE_LIMIT = 1 << 20  # bytes kept of one file
TOTAL_LIMIT = 8 << 20  # and of one protected folder
_CLOCK_STEP = 20_000_000  # nanoseconds within which two changes may get the same ctime


class Saved(msgspec.Struct, frozen=True):
    mode: int
    stamp: tuple[int, int, int]  # inode, size and ctime, which nobody can set
    data: bytes | None  # a file's bytes or a link's target; None if it could not be kept

    def same(self, other: "Saved") -> bool:
        if self.data is None:
            return self == other
        return (self.mode, self.data) == (other.mode, other.data)


def save(top: str, known: Mapping[str, Saved], known_at: int, *, deep: bool) -> dict[str, Saved]:
    """What is at or below `top`, parents first, by what follows `top` in its path.

    A file is not read again if it is as it was in `known`, which was saved at the time `known_at`.
    """
    found, pending, room = {}, [""], TOTAL_LIMIT
    while pending:
        part = pending.pop()
        with contextlib.suppress(OSError):
            info = os.lstat(top + part)
            stamp = (info.st_ino, info.st_size, info.st_ctime_ns)
            item = known.get(part)
            settled = info.st_ctime_ns < known_at - _CLOCK_STEP
            if item is None or not settled or (item.mode, item.stamp) != (info.st_mode, stamp):
                item = Saved(info.st_mode, stamp, _content(top + part, info, room))
            found[part] = item
            room -= len(item.data or b"")
            if deep and stat.S_ISDIR(info.st_mode):
                pending += [f"{part}/{name}" for name in os.listdir(top + part)]
    return found


def _content(path: str, info: os.stat_result, room: int) -> bytes | None:
    with contextlib.suppress(OSError):
        if stat.S_ISDIR(info.st_mode):
            return b"" if os.access(path, os.R_OK | os.X_OK) else None
        if stat.S_ISLNK(info.st_mode):
            return os.fsencode(os.readlink(path))
        if stat.S_ISREG(info.st_mode) and info.st_size <= min(room, FILE_LIMIT):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(FILE_LIMIT)
    return None


def restore(path: str, item: Saved) -> None:
    assert item.data is not None
    with _parent(path) as (folder, name):
        if (fd := disk.make(folder, name, item.mode, item.data)) is None:
            return
        try:
            os.fchmod(fd, stat.S_IMODE(item.mode))
            if item.data:
                os.write(fd, item.data)
        finally:
            os.close(fd)


def set_aside(path: str, store: str) -> None:
    """Move `path` into `store`. It may be the user's own work, so it is never just deleted."""
    import shutil

    with _parent(path) as (folder, name):
        disarmed = f".elelem-set-aside-{os.urandom(6).hex()}"
        os.rename(name, disarmed, src_dir_fd=folder, dst_dir_fd=folder)
        here = f"/proc/self/fd/{folder}"
        here = here if os.path.isdir(here) else os.path.dirname(path)
        with contextlib.suppress(OSError):  # if it cannot go, it stays under its harmless name
            os.makedirs(os.path.dirname(store + path), 0o700, exist_ok=True)
            shutil.move(f"{here}/{disarmed}", store + path)


@contextlib.contextmanager
def _parent(path: str) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, reached through no link, and made writable for the while."""
    *steps, last, name = ["/", *path.split("/")[1:]]
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    with contextlib.ExitStack() as cleanup:
        folder = None
        for step in (*steps, last):
            folder = os.open(step, passing, dir_fd=folder)
            cleanup.callback(os.close, folder)
        assert folder is not None
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
        if not mode & stat.S_IWUSR:
            os.chmod(".", mode | stat.S_IWUSR, dir_fd=folder)
            cleanup.callback(os.chmod, ".", mode, dir_fd=folder)
        yield folder, name
