"""A file's next content, written beside it and then given its name in one step."""

import contextlib
import errno
import fcntl
import functools
import os
import stat
from collections.abc import Iterator
from typing import Any

_DESCRIPTORS = "/proc/self/fd"
_RENAME_EXCHANGE = 2
_UNSUPPORTED = (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)
# These vouch for the content, so the kernel drops or renews them when a file is written.
_OF_THE_CONTENT = {"security.capability", "security.ima", "security.evm"}


class Draft:
    """It has no name until it is whole, where the system allows. So a kill leaves nothing behind.

    It is locked while its writer lives. One that is found unlocked was abandoned.
    """

    def __init__(self, folder: int, name: str, mode: int) -> None:
        self._folder, self.name = folder, name
        nameless = _open_nameless(folder, mode)
        self._is_named = nameless is None
        if nameless is None:
            clear_abandoned(folder, name)
            nameless = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        self._file = nameless
        with contextlib.suppress(OSError):  # not every file system has locks
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def write(self, content: bytes, *, durable: bool) -> None:
        with open(self._file, "wb", closefd=False) as stream:
            stream.write(content)
        if durable:
            os.fsync(self._file)

    def imitate(self, original: int) -> None:
        """Take the owner, mode, ACLs and other attributes of a file, or raise OSError."""
        wanted = os.fstat(original)
        if _ownership(os.fstat(self._file))[:2] != _ownership(wanted)[:2]:
            os.fchown(self._file, wanted.st_uid, wanted.st_gid)
        theirs, ours = _attributes(original), _attributes(self._file)
        for name in ours.keys() - theirs.keys():  # such as the folder's default ACL
            os.removexattr(self._file, name)
        for name, value in theirs.items() - ours.items():
            os.setxattr(self._file, name, value)
        os.fchmod(self._file, stat.S_IMODE(wanted.st_mode))
        if _ownership(os.fstat(self._file)) != _ownership(wanted):
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    def add_as(self, name: str) -> None:
        """Become the new file `name`. If there is one, raise FileExistsError."""
        if not self._is_named:
            self._link(name)
            return
        self._require_the_name()
        try:
            os.link(self.name, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        except OSError as error:
            if error.errno not in (errno.EPERM, *_UNSUPPORTED):  # FAT has no hard links
                raise
            if status_of(self._folder, name):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            self._rename_to(name)

    def swap_with(self, name: str) -> os.stat_result | None:
        """Take the place of `name`, and give the status of what was there.

        That is None where two names cannot be exchanged: what was there is then gone.
        """
        if not self._is_named:
            clear_abandoned(self._folder, self.name)
            self._link(self.name)
            self._is_named = True
        self._require_the_name()
        if _exchange(self._folder, self.name, name):
            return status_of(self._folder, self.name)
        self._rename_to(name)
        return None

    def swap_back(self, name: str) -> None:
        _exchange(self._folder, self.name, name)
        if not is_at(self._file, self._folder, self.name):  # a still newer file had replaced it
            self._rename_to(name)

    def close(self) -> None:
        """Remove the draft, or the file that it was swapped with."""
        try:
            if self._is_named:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self.name, dir_fd=self._folder)
        finally:
            unlock_and_close(self._file)

    def _link(self, name: str) -> None:
        os.link(f"{_DESCRIPTORS}/{self._file}", name, dst_dir_fd=self._folder)

    def _rename_to(self, name: str) -> None:
        os.rename(self.name, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._is_named = False

    def _require_the_name(self) -> None:
        """Another writer may have taken it for abandoned, just before it was locked."""
        if not is_at(self._file, self._folder, self.name):
            self._is_named = False
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))


@contextlib.contextmanager
def drafted(folder: int, name: str, mode: int) -> Iterator[Draft]:
    with contextlib.closing(Draft(folder, name, mode)) as draft:
        yield draft


def draft_name(name: str) -> str:
    """Always the same, so that the next write of a file clears what a kill left."""
    return f".{name[-50:]}.elelem-draft"  # within 255 bytes


def clear_abandoned(folder: int, name: str) -> None:
    """Remove the draft `name`, if there is one. Raises FileExistsError if its writer lives."""
    try:
        left = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except FileNotFoundError:
        return
    try:
        fcntl.flock(left, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if is_at(left, folder, name):
            os.unlink(name, dir_fd=folder)
    except BlockingIOError:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
    finally:
        os.close(left)


def status_of(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def is_at(file: int, folder: int, name: str) -> bool:
    there = status_of(folder, name)
    return there is not None and os.path.samestat(there, os.fstat(file))


def unlock_and_close(file: int) -> None:
    """Closing alone would leave the lock with a process that another thread has forked."""
    with contextlib.suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_UN)
    os.close(file)


def _open_nameless(folder: int, mode: int) -> int | None:
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir(_DESCRIPTORS):
        return None
    try:
        return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EISDIR, *_UNSUPPORTED):
            return None
        raise


def _ownership(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_uid, status.st_gid, status.st_mode


def _attributes(file: int) -> dict[str, bytes]:
    try:
        names = set(os.listxattr(file)) - _OF_THE_CONTENT
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return {}
    return {name: os.getxattr(file, name) for name in names}


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def _exchange(folder: int, one: str, other: str) -> bool:
    """False if the system cannot."""
    import ctypes

    if not (rename := getattr(_libc(), "renameat2", None)):
        return False
    if rename(folder, os.fsencode(one), folder, os.fsencode(other), _RENAME_EXCHANGE) == 0:
        return True
    if (number := ctypes.get_errno()) in _UNSUPPORTED:
        return False
    raise OSError(number, os.strerror(number))
