"""The thread that made a paused call: its arguments, and the files that its paths lead to.

A file is judged by a descriptor that is already open here, and the call is then made on that very
descriptor. So nothing that the caller changes meanwhile, in memory or on disk, gains it anything.
"""

import contextlib
import ctypes
import errno
import functools
import os
import re
import stat
import struct
from collections.abc import Callable
from typing import NamedTuple

from elelem.workspace.sandbox.command_server import CAPABILITY_VERSION, call, libc
from elelem.workspace.sandbox.listener import PausedCall

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000
_OPENAT2, _RESOLVE_NO_SYMLINKS = ctypes.c_long(437), 4
_HOW_SIZE = ctypes.c_long(24)
_PROC_MAGIC = 0x9FA0
_PATH_MAX, _MAX_LINKS = 4096, 40
_OF_A_PROCESS = re.compile(r"/proc/(\d+)(?:/|$)")
_CAP_DAC_OVERRIDE = 1 << 1
_is_procfs: dict[int, bool] = {}  # by device


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Found(NamedTuple):
    descriptor: int  # opened with O_PATH
    path: str  # the real one, or the last that it had
    status: os.stat_result

    @property
    def link(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"

    @property
    def is_anonymous(self) -> bool:
        """Whether it is a pipe or the like, which lies in no folder."""
        is_memory = self.path.startswith("/memfd:") and not self.status.st_nlink
        return is_memory or self.path.startswith(("pipe:", "socket:"))


class Missing(FileNotFoundError):
    """Only the last name of a path does not exist."""

    def __init__(self, folder: int, name: bytes) -> None:
        super().__init__(errno.ENOENT, "no such file")
        self.folder, self.name = folder, name


class Caller:
    """`top` is the first process of the caller's jail."""

    def __init__(self, thread: int, top: int, *, overrides_ownership: bool) -> None:
        self.thread, self._top = thread, top
        self._memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
        self._opened = [self._memory]
        self._capabilities = _capabilities(overrides_ownership)
        if self._capabilities:
            _set_capabilities(self._capabilities[0])

    def close(self) -> None:
        if self._capabilities:
            _set_capabilities(self._capabilities[1])
        for descriptor in self._opened:
            os.close(descriptor)

    def keep(self, descriptor: int) -> int:
        """`descriptor`, which is closed once the call is answered."""
        self._opened.append(descriptor)
        return descriptor

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_some(address, size)) < size:
            raise refusal(errno.EFAULT)
        return data

    def text(self, address: int) -> bytes:
        for size in (256, _PATH_MAX):
            text, end, _ = self._read_some(address, size).partition(b"\0")
            if end:
                return text
        raise refusal(errno.ENAMETOOLONG if len(text) == _PATH_MAX else errno.EFAULT)

    def status(self, field: str) -> str:
        return _status(self.thread, field)

    def held(self, descriptor: int) -> Found:
        """What one of the caller's descriptors refers to."""
        return self.describe(self._start(descriptor))

    def find(self, folder: int, path: bytes, *, follows: bool, may_create: bool = False) -> Found:
        """What `path` leads to from the caller's descriptor `folder`.

        With `may_create`, `Missing` says where it would be made.
        """
        if not path:
            raise refusal(errno.ENOENT)
        start = AT_FDCWD if path.startswith(b"/") else self._start(folder)
        how = struct.pack("QQQ", _path_flags(follows), 0, _RESOLVE_NO_SYMLINKS)
        if (direct := libc.syscall(_OPENAT2, start, path, how, _HOW_SIZE)) >= 0:
            return self.describe(self.keep(direct))
        if ctypes.get_errno() == errno.ENOENT and not may_create:
            raise refusal(errno.ENOENT)
        return self.describe(self._walk(start, path, follows))

    def find_parent(self, folder: int, path: bytes) -> tuple[Found, bytes]:
        """The folder that holds what `path` names, and its name there with any final slash."""
        if not path:
            raise refusal(errno.ENOENT)
        above, slash, name = path.rstrip(b"/").rpartition(b"/")
        if name in (b"", b".", b".."):
            raise refusal(errno.EBUSY)
        parent = self.find(folder, above + slash or b".", follows=True)
        return parent, path[len(above + slash) :]

    def describe(self, descriptor: int) -> Found:
        """Refuses the files of processes outside the jail, elelem's own above all."""
        status = os.fstat(descriptor)
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if _is_on_procfs(descriptor, status):
            process = _OF_A_PROCESS.match(path)
            is_foreign = process and not is_in_jail(int(process[1]), self._top)
            if is_foreign or not f"{path}/".startswith("/proc/"):
                raise refusal(errno.EACCES)
        if path.endswith(" (deleted)") and not _is_at(path, status):
            path = path.removesuffix(" (deleted)")
        return Found(descriptor, path, status)

    def _read_some(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None

    def _start(self, descriptor: int) -> int:
        name = "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"
        try:
            return self.keep(os.open(f"/proc/{self.thread}/{name}", os.O_PATH))
        except FileNotFoundError:
            raise refusal(errno.EBADF) from None

    def _walk(self, here: int, path: bytes, follows: bool) -> int:
        """A name at a time, since /proc/self means another process here."""
        pending, links = _steps(path), 0
        while pending:
            name = pending.pop()
            try:
                step = self.keep(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here))
            except FileNotFoundError:
                if pending:
                    raise
                raise Missing(here, name) from None
            status = os.fstat(step)
            if not stat.S_ISLNK(status.st_mode) or not (pending or follows):
                here = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise refusal(errno.ELOOP)
            if not _is_on_procfs(step, status):
                pending += _steps(os.readlink(b"", dir_fd=step))
            elif _OF_A_PROCESS.match(self.describe(step).path):  # it leads to a file, not a path
                here = self.keep(os.open(name, os.O_PATH, dir_fd=here))
            else:
                own = self.status("Tgid")
                targets = {b"self": own, b"thread-self": f"{own}/task/{self.thread}"}
                pending += _steps(os.fsencode(targets.get(name) or os.readlink("", dir_fd=step)))
        return here


def is_in_jail(process: int, top: int) -> bool:
    """Whether a process or thread descends from `top`."""
    with contextlib.suppress(OSError, IndexError):
        while process > 1:
            if (process := int(_status(process, "PPid"))) == top:
                return True
    return False


def answer(
    paused: PausedCall,
    top: int,
    make: Callable[[Caller, PausedCall], None],
    *,
    overrides_ownership: bool,
) -> None:
    """Have `make` answer a call, with no capability that the caller lacks. An error answers too."""
    try:
        caller = Caller(paused.thread, top, overrides_ownership=overrides_ownership)
        try:
            make(caller, paused)
        finally:
            caller.close()
    except OSError as error:
        paused.fail(error.errno or errno.EIO)


def _path_flags(follows: bool) -> int:
    return os.O_PATH | os.O_CLOEXEC | (0 if follows else os.O_NOFOLLOW)


def _steps(path: bytes) -> list[bytes]:
    """The last first."""
    names = [b"/"] * path.startswith(b"/") + [name for name in path.split(b"/") if name]
    return [b"."] * path.endswith(b"/") + names[::-1]


def _status(process: int, field: str) -> str:
    with open(f"/proc/{process}/status", "rb", buffering=0) as file:
        return file.read(4096).partition(f"\n{field}:".encode())[2].split(None, 1)[0].decode()


def _is_at(path: str, status: os.stat_result) -> bool:
    with contextlib.suppress(OSError):
        return status.st_nlink > 0 and os.path.samestat(os.lstat(path), status)
    return False


def _is_on_procfs(descriptor: int, status: os.stat_result) -> bool:
    if status.st_dev not in _is_procfs:
        described = ctypes.create_string_buffer(256)
        call("fstatfs", descriptor, ctypes.addressof(described))
        _is_procfs[status.st_dev] = struct.unpack_from("l", described)[0] == _PROC_MAGIC
    return _is_procfs[status.st_dev]


@functools.cache
def _capabilities(overrides_ownership: bool) -> tuple[bytes, bytes] | None:
    """A command's capabilities and elelem's, as `capset` takes them. None if elelem has none."""
    own = ctypes.create_string_buffer(24)
    call("capget", struct.pack("Ii", CAPABILITY_VERSION, 0), ctypes.addressof(own))
    sets = list(struct.unpack("6I", own))
    if not (sets[0] or sets[3]):
        return None
    sets[0], sets[3] = sets[0] & _CAP_DAC_OVERRIDE * overrides_ownership, 0
    return struct.pack("6I", *sets), own.raw


def _set_capabilities(sets: bytes) -> None:
    """For this thread alone."""
    if libc.capset(struct.pack("Ii", CAPABILITY_VERSION, 0), sets):
        raise refusal(ctypes.get_errno())
