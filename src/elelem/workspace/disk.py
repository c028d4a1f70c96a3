"""Open the very path that was judged."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

FILE_CLOCK_TICK = 0.011  # seconds by which a file's times may lag behind the clock
# O_PATH needs only leave to pass through a folder, not to list it.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class NotRegular(OSError):
    """A pipe, socket or device, which could block or never end."""


@contextlib.contextmanager
def parent_of(real: Path | str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds `real`, and its name there.

    A real path has no links in it, so one met on the way was put there after the path was judged.
    """
    *folders, name = str(real).split("/")[1:]
    folder = os.open("/", _FOLDER)
    try:
        for step in folders:
            try:
                inner = os.open(step, _FOLDER, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
                inner = os.open(step, _FOLDER, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, name or "."
    finally:
        os.close(folder)


@contextlib.contextmanager
def open_file(real: Path | str, flags: int = os.O_RDONLY) -> Iterator[tuple[int, int]]:
    """A regular file's descriptor and size."""
    with parent_of(real) as (folder, name):
        # Looked at first, because merely opening a pipe or a device has effects.
        _require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False))
        file = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        yield file, _require_regular(os.fstat(file))
    finally:
        os.close(file)


@contextlib.contextmanager
def open_folder(real: Path | str) -> Iterator[int]:
    with parent_of(real) as (parent, name):
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def read_if_regular(real: Path | str, limit: int) -> bytes | None:
    """None for a link, a pipe, a file of more than `limit` bytes, or one that is gone."""
    try:
        with open_file(real) as (descriptor, size), open(descriptor, "rb", closefd=False) as file:
            return file.read(size) if size <= limit else None
    except (OSError, ValueError):
        return None


def make(folder: int, name: str, mode: int, target: bytes | str) -> int | None:
    """A new link to `target`, or an empty file or folder, opened for the caller to fill."""
    if stat.S_ISLNK(mode):
        os.symlink(target, name, dir_fd=folder)
        return None
    if stat.S_ISDIR(mode):
        os.mkdir(name, dir_fd=folder)
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)


def changed_at(path: Path) -> float:
    """For a file that is gone, when its folder last changed."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime


def _require_regular(status: os.stat_result) -> int:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    if not stat.S_ISREG(status.st_mode):
        raise NotRegular
    return status.st_size
