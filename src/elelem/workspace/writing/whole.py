"""Create and replace files. A write is whole or absent, and discards nobody else's.

A file is replaced by a draft that has its owner, mode and attributes. Where a draft cannot stand in
for it, a process that outlives elelem changes the file in place.
"""

import _thread
import contextlib
import errno
import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from elelem.workspace import disk
from elelem.workspace.writing.draft import draft_name, drafted, is_at, status_of, unlock_and_close

LOCK_SECONDS = 10.0  # another elelem needs a fraction of one
_WRITER_SECONDS = 0.25  # an editor closes a file sooner; a server keeps its log open
_POLL_SECONDS = 0.001
_FINISHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("finisher.py")))
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
TRIES = 8  # of a write whose file other programs keep changing


class ChangedMeanwhile(OSError):
    """The file is not as the writer last saw it, so nothing was written."""

    def __init__(self) -> None:
        super().__init__(errno.ESTALE, "another program is changing it")


def create(real: Path, content: bytes, mode: int = 0o666) -> None:
    """Make a new file and the folders above it. If there is one, raise FileExistsError."""
    with (
        disk.parent_of(real, create=True) as (folder, name),
        drafted(folder, draft_name(name), mode) as draft,
    ):
        draft.write(content, durable=False)
        draft.add_as(name)


def save(
    path: Path, content: bytes, *, mode: int = 0o666, durable: bool = True, draft: str = ""
) -> None:
    """`path.write_bytes(content)`, but whole or absent. `mode` is for a file that is new.

    With `durable`, the content is on the disk before it takes the name. `draft` is the name that
    it has for a moment before that.
    """
    if path.exists() and not path.is_file():  # such as /dev/stdout, which cannot be replaced
        path.write_bytes(content)
        return
    real = Path(os.path.realpath(path))
    draft = draft or draft_name(real.name)
    for _ in range(TRIES):
        with contextlib.suppress(ChangedMeanwhile, FileExistsError):
            if real.exists():
                with held(real) as file:
                    file.replace(real.read_bytes(), content, durable=durable, draft=draft)
                return
            with disk.parent_of(real) as (folder, name), drafted(folder, draft, mode) as new:
                new.write(content, durable=durable)
                new.add_as(name)
            return
    raise ChangedMeanwhile


@contextlib.contextmanager
def held(real: Path) -> Iterator["HeldFile"]:
    """An existing file, which no other thread or elelem can hold meanwhile."""
    while True:
        with disk.parent_of(real) as (folder, name):
            file = _open_locked(real)
            try:
                if is_at(file, folder, name):  # else it was replaced during the wait
                    yield HeldFile(real, folder, name, file)
                    return
            finally:
                unlock_and_close(file)


class HeldFile:
    def __init__(self, real: Path, folder: int, name: str, file: int) -> None:
        self._real, self._folder, self._name, self._file = real, folder, name, file

    def replace(
        self, before: bytes, after: bytes, *, durable: bool = False, draft: str = ""
    ) -> None:
        """Put `after` in the file if it still holds `before`, or raise ChangedMeanwhile."""
        if after == before:
            self._require(before)
        elif not self._swap(before, after, durable, draft or draft_name(self._name)):
            self._change_in_place(before, after)

    def remove(self, before: bytes) -> None:
        """Delete the file if it still holds `before`, or raise ChangedMeanwhile."""
        self._require(before)
        os.unlink(self._name, dir_fd=self._folder)

    def flush_soon(self) -> None:
        """Send the new content to the disk without waiting: until then, a power cut empties it."""

        def flush() -> None:
            with contextlib.suppress(OSError), disk.open_file(self._real) as (file, _):
                os.fsync(file)

        _thread.start_new_thread(flush, ())  # Thread.start would wait for it to get a processor

    def _require(self, content: bytes) -> None:
        is_same = os.pread(self._file, len(content) + 1, 0) == content
        if not (is_same and is_at(self._file, self._folder, self._name)):
            raise ChangedMeanwhile

    def _swap(self, before: bytes, after: bytes, durable: bool, name: str) -> bool:
        """False if another file could not stand in for this one."""
        status = os.fstat(self._file)
        may_write = os.access(self._name, os.W_OK, dir_fd=self._folder, effective_ids=True)
        # Only on Linux can Python copy attributes.
        if status.st_nlink > 1 or not may_write or sys.platform != "linux":
            return False
        try:
            with drafted(self._folder, name, 0o600) as draft:
                draft.write(after, durable=durable)
                draft.imitate(self._file)
                with _Lease(self._file) as lease:
                    if lease.has_a_writer:  # who would go on writing to a file with no name
                        return False
                    self._require(before)
                    displaced = draft.swap_with(self._name)
                    if displaced and (_version(displaced) != _version(status) or lease.is_broken):
                        draft.swap_back(self._name)
                        raise ChangedMeanwhile
        except (ChangedMeanwhile, FileExistsError):
            raise ChangedMeanwhile from None
        except OSError as error:
            if error.errno in _NO_SPACE:
                raise
            return False  # a folder that is read-only, an owner that we cannot set, a mount point
        return True

    def _change_in_place(self, before: bytes, after: bytes) -> None:
        import subprocess

        if not status_of(self._folder, self._name):
            raise ChangedMeanwhile
        with disk.open_file(self._real, os.O_RDWR) as (file, _):
            if not os.path.sameopenfile(file, self._file):
                raise ChangedMeanwhile
            # It shares our lock and our output, so whoever waits for either waits for the write.
            finisher = subprocess.Popen(
                [*_FINISHER, str(file), str(len(before)), str(len(after))],
                stdin=subprocess.PIPE,
                cwd="/",
                env={n: v for n, v in os.environ.items() if n.endswith("LD_LIBRARY_PATH")},
                pass_fds=(file, self._file),
                start_new_session=True,
            )
        assert finisher.stdin
        try:
            with contextlib.suppress(BrokenPipeError), finisher.stdin as pipe:
                pipe.writelines((before, after))
        finally:
            status = finisher.wait()
        if status < 0:
            raise OSError(errno.EINTR, "the write was killed, and may be half done")
        if status == errno.ESTALE or not is_at(self._file, self._folder, self._name):
            raise ChangedMeanwhile
        if status:
            raise OSError(status, os.strerror(status))


class _Lease:
    """Makes a program that opens the file for writing wait, where the kernel grants leases."""

    def __init__(self, file: int) -> None:
        self._file, self._is_held, self.has_a_writer = file, False, False

    def __enter__(self) -> "_Lease":
        if fcntl.fcntl(self._file, fcntl.F_GETFL) & os.O_RDWR:  # on NFS, we are a writer ourselves
            return self
        deadline = time.monotonic() + _WRITER_SECONDS
        while not (self._is_held or self.has_a_writer):
            try:
                # The usual signal for a broken lease, SIGIO, would end this process.
                fcntl.fcntl(self._file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                self._is_held = True
            except BlockingIOError:
                time.sleep(_POLL_SECONDS)
                self.has_a_writer = time.monotonic() > deadline
            except OSError:
                break
        return self

    @property
    def is_broken(self) -> bool:
        return self._is_held and fcntl.fcntl(self._file, fcntl.F_GETLEASE) != fcntl.F_RDLCK

    def __exit__(self, *_: object) -> None:
        if self._is_held:
            with contextlib.suppress(OSError):  # it has run out, if this process was suspended
                fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def _open_locked(real: Path, flags: int = os.O_RDONLY) -> int:
    deadline = time.monotonic() + LOCK_SECONDS
    with disk.open_file(real, flags) as (file, _):
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(errno.ETIMEDOUT, "another program has locked it") from None
                time.sleep(_POLL_SECONDS)
                continue
            except OSError as error:
                if error.errno == errno.EBADF and flags == os.O_RDONLY:
                    return _open_locked(real, os.O_RDWR)  # NFS locks only for a writer
                # There are no locks here, so the comparison before the write has to do.
            return os.dup(file)


def _version(status: os.stat_result) -> tuple[int, ...]:
    """What a rename leaves alone, and any other change does not."""
    return (*status[:7], status.st_mtime_ns)
