"""Store a folder as it is now, reading only what changed since the last scan.

A file is unchanged if its stamp is, and a folder with an unchanged stamp holds the same names.
So a later scan costs one `lstat` a file, and the loop that makes those calls is kept bare.
"""

import os
import stat
import time
from bisect import bisect_left
from collections.abc import Collection
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import msgspec

from elelem.base.long_work import FileCounter
from elelem.workspace import ignore
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.ignore import Rules
from elelem.workspace.trees.store import (
    HUGE,
    SKIPPED_FILE,
    SKIPPED_FOLDER,
    Entry,
    Snapshot,
    Store,
    Tree,
    digest_of,
    identity,
)

MAX_FILE_BYTES = 32 << 20
MAX_FILES = 500_000
MAX_BYTES = 4 << 30
MAX_DEPTH = 128
# A write soon after a scan may get the timestamp that the scan saw (FAT counts in two seconds),
# so a stamp this young is not remembered.
SETTLE_NS = 2_100_000_000
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_STAMPED = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_MARKERS = (b".git", b".gitignore")


class TooLarge(WorkspaceError):
    """A refusal to take a snapshot of a folder that holds more than one may."""


class _Listing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    stamp: int | None
    rules: bytes
    markers: list[bytes]
    files: list[bytes]
    folders: list[bytes]
    ignored: list[bytes]


class _FolderRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    listing: _Listing
    forced: list[bytes]  # ignored files that are covered all the same
    stamps: list[int | None]  # of `listing.files`, then of `forced`
    others: Tree


_decode_record = msgspec.msgpack.Decoder(_FolderRecord).decode


def read_entry(folder: int, name: bytes, info: os.stat_result) -> tuple[Entry, bytes]:
    """The entry for anything but a folder, and its content if it is covered."""
    if stat.S_ISLNK(info.st_mode):
        target = os.readlink(name, dir_fd=folder)
        return Entry(stat.S_IFLNK, digest_of(target)), target
    if not stat.S_ISREG(info.st_mode):
        return _skipped(info), b""
    if info.st_size > MAX_FILE_BYTES:
        return Entry(HUGE, identity(info)), b""
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        return _skipped(info), b""
    try:
        data = os.read(descriptor, info.st_size + 1)
        if len(data) != info.st_size:  # it has changed meanwhile, or the read was cut short
            with open(descriptor, "rb", buffering=0, closefd=False) as file:
                data += file.readall()
    finally:
        os.close(descriptor)
    return Entry(info.st_mode, digest_of(data)), data


def check_size(root: Path, progress: FileCounter) -> None:
    """Refuse a folder past the limits, having read none of its files."""
    size = 0
    for count, entry in enumerate(ignore.entries(root), 1):
        progress.advance(0)
        try:
            length = entry.stat(follow_symlinks=False).st_size
        except OSError:
            continue
        size += length if length <= MAX_FILE_BYTES else 0
        if count > MAX_FILES or size > MAX_BYTES:
            excess = f"{MAX_FILES:,} files" if count > MAX_FILES else f"{MAX_BYTES >> 20:,} MiB"
            raise TooLarge(
                f"{root} holds more than {excess}, too much for a snapshot. Start elelem in a "
                "project's own folder, or list the bulky folders in a .gitignore file."
            )


# Whatever else a virtual environment holds may be source, as after `python -m venv backend`.
VIRTUALENV_FOLDERS = (b"bin", b"lib", b"lib64", b"include", b"share", b"etc")


def is_virtualenv(folder: Path | str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg") and os.path.lexists(f"{folder}/bin/python")


class Tracked:
    """What git tracks under `folder`. Git is asked only once something there is ignored."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder

    @cached_property
    def paths(self) -> list[bytes]:
        from elelem.workspace.safe_git import git

        return sorted((git(self._folder, "ls-files", "-z") or b"").split(b"\0")[:-1])

    def holds(self, path: bytes) -> bool:
        """Whether the absolute `path` is tracked, or leads to something that is."""
        path = path[len(self._folder) :]
        at, under = bisect_left(self.paths, path), bisect_left(self.paths, path + b"/")
        return path in self.paths[at : at + 1] or any(
            found.startswith(path + b"/") for found in self.paths[under : under + 1]
        )


class Scan:
    """`also` is covered even if ignored, and so is whatever `since` covered."""

    def __init__(
        self,
        root: Path,
        store: Store,
        exclude: Collection[bytes],
        also: Collection[bytes],
        since: Snapshot | None,
        *,
        skip_virtualenvs: bool = False,
    ) -> None:
        self._skip_virtualenvs = skip_virtualenvs
        self._root = root
        self._top = ignore.folder_path(root)
        self._store = store
        self._exclude = exclude
        self._since = since
        self._also = {
            b"/".join(names[:length])
            for names in (path.split(b"/") for path in also)
            for length in range(1, len(names) + 1)
        }
        self._remembered = store.remembered()
        self._settled = time.time_ns() - SETTLE_NS
        self._share_read = 0.0
        self._progress = FileCounter("Taking a snapshot")

    def run(self) -> bytes:
        top = os.open(self._top, FOLDER_FLAGS)
        try:
            tree = self._folder(top, b"", os.fstat(top), Rules.above(self._top), Tracked(self._top))
        finally:
            os.close(top)
        self._store.forget(self._remembered)
        return tree

    def _folder(
        self, fd: int, path: bytes, info: os.stat_result, rules: Rules | None, tracked: Tracked
    ) -> bytes:
        """`path` is empty or ends in a slash. No `rules` means that this folder is ignored."""
        old_tree, encoded = self._remembered.pop(path, (b"", b""))
        old = _decode_record(encoded) if encoded else None
        listing, rules = self._list(fd, path, info, rules, old.listing if old else None)
        if b".git" in listing.markers:
            tracked = Tracked(self._top + path)

        others: Tree = {}
        forced = []
        for name, inner in _present(fd, listing.folders):
            others[name] = self._subfolder(fd, path, name, inner, rules, tracked)
        for name, inner in _present(fd, listing.ignored):
            if name in ignore.VERSION_CONTROL:
                others[name] = Entry(SKIPPED_FOLDER, b"")
            elif not self._is_forced(path + name, tracked):
                others[name] = _skipped(inner)
            elif stat.S_ISDIR(inner.st_mode):
                others[name] = self._subfolder(fd, path, name, inner, None, tracked)
            else:
                forced.append(name)

        names = listing.files + forced
        if old and (old.listing, old.forced, old.others) == (listing, forced, others):
            lstat = os.lstat
            try:
                if old.stamps == [hash(_STAMPED(lstat(name, dir_fd=fd))) for name in names]:
                    self._progress.advance(len(names))
                    return old_tree
            except FileNotFoundError:
                pass

        known = dict(zip(old.listing.files + old.forced, old.stamps, strict=True)) if old else {}
        stored = self._store.tree(old_tree) if old else {}
        tree = dict(others)
        stamps = {}
        for name, inner in _present(fd, names):
            self._progress.advance()
            stamp = self._stamp(inner)
            unchanged = stamp is not None and known.get(name) == stamp
            if entry := stored[name] if unchanged else self._read(fd, name, inner):
                tree[name], stamps[name] = entry, stamp
        digest = self._store.put_tree(tree)
        record = _FolderRecord(listing, forced, [stamps.get(name) for name in names], others)
        self._store.remember(path, digest, msgspec.msgpack.encode(record))
        return digest

    def _list(
        self, fd: int, path: bytes, info: os.stat_result, above: Rules | None, old: _Listing | None
    ) -> tuple[_Listing, Rules | None]:
        folder = self._top + path
        stamp = self._stamp(info)
        if old and stamp is not None and old.stamp == stamp:
            rules, key = _rules_in(folder, old.markers, above)
            if key == old.rules:
                return old, rules
        with os.scandir(fd) as found:
            kinds = {os.fsencode(e.name): e.is_dir(follow_symlinks=False) for e in found}
        markers = [name for name in _MARKERS if name in kinds]
        rules, key = _rules_in(folder, markers, above)
        listing = _Listing(stamp, key, markers, [], [], [])
        for name, is_folder in kinds.items():
            if not rules or rules.ignores(folder, name, is_folder=is_folder):
                listing.ignored.append(name)
            else:
                (listing.folders if is_folder else listing.files).append(name)
        return listing, rules

    def _subfolder(
        self,
        parent: int,
        path: bytes,
        name: bytes,
        info: os.stat_result,
        rules: Rules | None,
        tracked: Tracked,
    ) -> Entry:
        if path + name in self._exclude or path.count(b"/") >= MAX_DEPTH:
            return Entry(SKIPPED_FOLDER, b"")
        may_skip = self._skip_virtualenvs and path and name in VIRTUALENV_FOLDERS
        if may_skip and is_virtualenv(os.fsdecode(self._top + path)):
            return _skipped(info)
        try:
            fd = os.open(name, FOLDER_FLAGS, dir_fd=parent)
            try:
                tree = self._folder(fd, path + name + b"/", info, rules, tracked)
            finally:
                os.close(fd)
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            return _skipped(info)
        return Entry(info.st_mode, tree)

    def _is_forced(self, path: bytes, tracked: Tracked) -> bool:
        if self._since:
            folder, name = os.path.split(path)
            earlier = self._store.find(self._since.tree, path)
            if earlier and earlier.covered:
                return True
            # A new ignore file must not hide itself, unless its folder is new too, like a cache.
            is_new_ignore_file = name == b".gitignore" and not earlier
            if is_new_ignore_file and (not folder or self._store.find(self._since.tree, folder)):
                return True
        return path in self._also or tracked.holds(self._top + path)

    def _stamp(self, info: os.stat_result) -> int | None:
        return hash(_STAMPED(info)) if info.st_ctime_ns < self._settled else None

    def _read(self, fd: int, name: bytes, info: os.stat_result) -> Entry | None:
        try:
            entry, data = read_entry(fd, name, info)
        except FileNotFoundError:
            return None
        if entry.covered:
            self._store.put(data, entry.digest)
        # Most scans read little. One that reads a hundredth of a limit measures the rest first.
        before = self._share_read
        self._share_read += 1 / MAX_FILES + len(data) / MAX_BYTES
        if before < 0.01 <= self._share_read:
            check_size(self._root, self._progress)
        return entry


def _rules_in(
    folder: bytes, markers: list[bytes], above: Rules | None
) -> tuple[Rules | None, bytes]:
    if not above and b".git" not in markers:
        return None, b""
    rules = (above or Rules(b"")).entering(folder, markers)
    return rules, rules.digest


def _present(folder: int, names: list[bytes]) -> list[tuple[bytes, os.stat_result]]:
    found = []
    for name in names:
        try:
            found.append((name, os.lstat(name, dir_fd=folder)))
        except FileNotFoundError:  # deleted while the scan runs
            continue
    return found


def _skipped(info: os.stat_result) -> Entry:
    return Entry(SKIPPED_FOLDER if stat.S_ISDIR(info.st_mode) else SKIPPED_FILE, identity(info))
