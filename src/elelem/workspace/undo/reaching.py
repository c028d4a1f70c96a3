"""Opens paths as `disk` does, also where their owner has closed them, as with `chmod 0`.

The owner may always change a mode, so the missing permission is lent for a moment. What is closed
and belongs to somebody else raises `PermissionError`.
"""

import contextlib
import os
import stat
from collections.abc import Iterator

from elelem.workspace import disk


@contextlib.contextmanager
def parent_of(path: bytes) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, which can be entered meanwhile, and its name there."""
    with contextlib.ExitStack() as stack:
        try:
            folder, name = stack.enter_context(disk.parent_of(os.fsdecode(path)))
            is_closed = not os.access(".", os.X_OK, dir_fd=folder, effective_ids=True)
        except PermissionError:
            is_closed = True
        if is_closed:
            stack.enter_context(lent(os.path.dirname(path), stat.S_IXUSR))
            folder, name = stack.enter_context(disk.parent_of(os.fsdecode(path)))
        yield folder, name


@contextlib.contextmanager
def open_file(path: bytes, flags: int = os.O_RDONLY) -> Iterator[tuple[int, int]]:
    """A regular file's descriptor and size."""
    with contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(disk.open_file(os.fsdecode(path), flags))
        except PermissionError:
            with lent(path, stat.S_IWUSR if flags & os.O_WRONLY else stat.S_IRUSR):
                opened = stack.enter_context(disk.open_file(os.fsdecode(path), flags))
        yield opened


@contextlib.contextmanager
def open_folder(path: bytes) -> Iterator[int]:
    """It can be listed, and has its own mode again."""
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(disk.open_folder(os.fsdecode(path)))
        except PermissionError:
            with lent(path, stat.S_IRUSR):
                folder = stack.enter_context(disk.open_folder(os.fsdecode(path)))
        yield folder


def status(path: bytes) -> os.stat_result:
    try:
        return os.lstat(path)
    except PermissionError:
        with parent_of(path) as (folder, name):
            return os.lstat(name, dir_fd=folder)


def names_in(path: bytes) -> list[bytes]:
    with open_folder(path) as folder:
        return list(map(os.fsencode, os.listdir(folder)))


def tree(top: bytes) -> Iterator[bytes]:
    """What to add to `top` to get itself, and each thing below it."""
    pending = [b""]
    while pending:
        yield (suffix := pending.pop())
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISDIR(status(top + suffix).st_mode):
                pending += [suffix + b"/" + name for name in names_in(top + suffix)]


@contextlib.contextmanager
def lent(path: bytes, permissions: int) -> Iterator[None]:
    """Meanwhile `path` can be reached, and its owner has these, if that is this user."""
    with parent_of(path) as (folder, name):
        info = os.lstat(name, dir_fd=folder)
        mode, wider = info.st_mode, info.st_mode | permissions
        is_lent = wider != mode and info.st_uid == os.geteuid() and _set_mode(folder, name, wider)
        try:
            yield
        finally:
            with contextlib.suppress(FileNotFoundError):
                if is_lent and os.lstat(name, dir_fd=folder).st_mode == wider:
                    _set_mode(folder, name, mode)


def _set_mode(folder: int, name: str, mode: int) -> bool:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python says that it has become a link
        return False
    return True
