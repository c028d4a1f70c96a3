"""Gives a copy the project's ignored files, such as data and builds, which tests may need."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator

from elelem.base.long_work import FileCounter
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.subpaths import inside

MAX_BYTES = 1 << 30
MAX_FILES = 50_000
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox")
_NEVER = {".git", ".hg", ".jj", ".svn", RECORDS_FOLDER, *CACHES}
_OLDER_THAN_SOURCES = 5  # seconds, so that no build tool takes a copied build for up to date


class IgnoredFiles:
    """`left_out` are absolute paths that the copy gets in another way, or must not get."""

    def __init__(self, top: str, copy_top: str, left_out: Collection[str]) -> None:
        self._top, self._copy_top, self._left_out = top, copy_top, left_out
        self._newest = time.time() - _OLDER_THAN_SOURCES
        self._progress = FileCounter("Copying ignored files")

    def copy(self) -> list[str]:
        """Copies the smallest first. Returns what is past the limits, to be shared instead."""
        sized = sorted((self._measure(path), path) for path in self._missing(self._top))
        total_bytes = total_files = 0
        too_large = []
        for (size, count), path in sized:
            if total_bytes + size <= MAX_BYTES and total_files + count <= MAX_FILES:
                total_bytes, total_files = total_bytes + size, total_files + count
                self._copy(path)
            elif not os.path.exists(f"{path}/CACHEDIR.TAG"):  # a build that can be made again
                too_large.append(os.path.relpath(path, self._top))
        return too_large

    def _twin(self, path: str) -> str:
        return self._copy_top + path[len(self._top) :]

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            return [e for e in listing if e.name not in _NEVER and e.path not in self._left_out]
        return []

    def _missing(self, folder: str) -> Iterator[str]:
        for entry in self._entries(folder):
            twin = self._twin(entry.path)
            if not os.path.lexists(twin):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False) and not os.path.islink(twin):
                yield from self._missing(entry.path)

    def _walk(self, path: str) -> Iterator[tuple[str, os.stat_result]]:
        pending = [path]
        while pending:
            self._progress.advance(0)
            with contextlib.suppress(OSError):
                info = os.lstat(path := pending.pop())
                yield path, info
                if stat.S_ISDIR(info.st_mode):
                    pending += [entry.path for entry in self._entries(path)]

    def _measure(self, path: str) -> tuple[int, int]:
        size = count = 0
        for _, info in self._walk(path):
            size, count = size + info.st_size, count + 1
            if size > MAX_BYTES or count > MAX_FILES:
                break
        return size, count

    def _copy(self, path: str) -> None:
        for source, info in self._walk(path):
            self._progress.advance()
            target = self._twin(source)
            # What has gone meanwhile, or cannot be read, the project's own tests lack too.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if stat.S_ISDIR(info.st_mode):
                    os.mkdir(target)
                elif stat.S_ISLNK(info.st_mode):
                    os.symlink(self._link_target(source), target)
                elif stat.S_ISREG(info.st_mode):
                    shutil.copy(source, target, follow_symlinks=False)
                    os.utime(target, (min(info.st_mtime, self._newest),) * 2, follow_symlinks=False)

    def _link_target(self, link: str) -> str:
        leads_to = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        return self._twin(leads_to) if inside(leads_to, self._top) else leads_to
