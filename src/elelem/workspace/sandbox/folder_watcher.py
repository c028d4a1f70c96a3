"""A folder tree that is walked once, and afterwards only where its entries have changed."""

import contextlib
import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Collection, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")
# Given a folder and its names: what is notable there, and which names not to descend into.
Inspector = Callable[[str, list[str]], tuple[list[T], Collection[str]]]

_ENTRY_EVENTS = 0x40 | 0x80 | 0x100 | 0x200 | 0x400  # moved from, to; made; deleted; itself deleted
_ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
_OVERFLOW, _WATCH_ENDED = 0x4000, 0x8000
_CLOCK_STEP = 2_000_000_000  # nanoseconds: a change this recent may share its time with the next


class FolderWatcher(Generic[T]):
    def __init__(self, root: str, inspect: Inspector[T]) -> None:
        self.found: dict[str, list[T]] = {}
        self._inspect = inspect
        self._children: dict[str, dict[str, int]] = {root: {}}  # folder -> subfolder -> inode
        self._unwatched: dict[str, int | None] = {}  # folder -> its ctime, if that can be trusted
        self._notifications = _Notifications()
        self._pending = [root]

    def update(self) -> Iterator[None]:
        """Catch up with the disk, yielding after each folder. It may be dropped at any yield."""
        changed = self._notifications.changed()
        stale = set(self._children) if changed is None else changed
        stale |= {f for f, seen in self._unwatched.items() if seen is None or seen != _ctime(f)}
        self._pending += sorted(stale, reverse=True)  # parents first: they may drop their children
        while self._pending:
            if (folder := self._pending.pop()) in self._children:
                self._scan(folder)
                yield

    def close(self) -> None:
        self._notifications.close()

    def _scan(self, folder: str) -> None:
        if self._notifications.add(folder):
            self._unwatched.pop(folder, None)
        else:
            changed = _ctime(folder)
            self._unwatched[folder] = changed if time.time_ns() - changed > _CLOCK_STEP else None
        try:
            names, children = _listing(folder)
        except OSError:
            names, children = [], {}
            self._unwatched[folder] = None
        notable, skipped = self._inspect(folder, names)
        if notable:
            self.found[folder] = notable
        else:
            self.found.pop(folder, None)
        before = self._children[folder]
        self._children[folder] = now = {n: i for n, i in children.items() if n not in skipped}
        for name, _ in before.items() - now.items():
            self._forget(os.path.join(folder, name))
        for name, _ in now.items() - before.items():
            self._children[child := os.path.join(folder, name)] = {}
            self._pending.append(child)

    def _forget(self, top: str) -> None:
        pending = [top]
        while pending:
            folder = pending.pop()
            pending += [f"{folder}/{name}" for name in self._children.pop(folder, ())]
            self.found.pop(folder, None)
            self._unwatched.pop(folder, None)


def _ctime(folder: str) -> int:
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return 0


def _listing(folder: str) -> tuple[list[str], dict[str, int]]:
    with contextlib.ExitStack() as cleanup:
        try:
            listing = os.scandir(folder)
        except PermissionError:
            # git can enter a folder that cannot be listed, so that must be no place to hide.
            mode = os.lstat(folder).st_mode
            if not stat.S_ISDIR(mode) or not mode & stat.S_IXUSR:
                raise
            os.chmod(folder, mode | stat.S_IRUSR)
            cleanup.callback(os.chmod, folder, mode)
            listing = os.scandir(folder)
        entries = list(cleanup.enter_context(listing))
    folders = {e.name: e.inode() for e in entries if e.is_dir(follow_symlinks=False)}
    return [entry.name for entry in entries], folders


class _Notifications:
    """inotify, where there is any. It leaves half of the user's watches to their other programs."""

    def __init__(self) -> None:
        self._fd, self._budget = -1, 0
        self._folders: dict[int, str] = {}
        if sys.platform == "linux":
            import ctypes

            self._libc = ctypes.CDLL(None)
            with contextlib.suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as f:
                self._budget = int(f.read()) // 2
                self._fd = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, folder: str) -> bool:
        if self._fd < 0 or len(self._folders) >= self._budget:
            return False
        mask = _ENTRY_EVENTS | _ONLY_REAL_FOLDERS
        if (watch := self._libc.inotify_add_watch(self._fd, os.fsencode(folder), mask)) < 0:
            return False
        self._folders[watch] = folder
        return True

    def changed(self) -> set[str] | None:
        """The folders whose entries changed since the last call; None if events were lost."""
        folders, lost = set(), False
        with contextlib.suppress(BlockingIOError):
            while self._fd >= 0:
                events, offset = os.read(self._fd, 1 << 16), 0
                while offset < len(events):
                    watch, mask, _, size = struct.unpack_from("iIII", events, offset)
                    offset += 16 + size
                    lost |= bool(mask & _OVERFLOW)
                    if watch in self._folders:
                        folders.add(self._folders[watch])
                        if mask & _WATCH_ENDED:
                            del self._folders[watch]
                if len(events) < 1 << 15:  # caught up; a busy build must not keep us here
                    break
        return None if lost else folders

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
