"""For changes that cannot be watched: keeps the whole project first, and compares it afterwards.

The copies stay in the store between scans, so a later scan costs one `lstat` a file.
"""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from elelem.workspace.trees.scan import MAX_FILES, SETTLE_NS, TooLarge
from elelem.workspace.undo import reaching
from elelem.workspace.undo.contents import SMALL_BYTES, Contents
from elelem.workspace.undo.journal import Journal
from elelem.workspace.undo.looking import are_alike, hold_the_same, version_of
from elelem.workspace.undo.path_kinds import DISPOSABLE, PathKinds
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import RepositoryTouch
from elelem.workspace.undo.repositories.folders import git_folder_of
from elelem.workspace.undo.restoring import STAGING_PREFIX
from elelem.workspace.undo.versions import Version

COPIES_FOLDER = "scanned"
COPIED_BYTES = 2 << 30  # the smallest files first; the rest are linked, which outlasts a removal
_TO_LIST = stat.S_IRUSR | stat.S_IXUSR

_Found = dict[bytes, tuple[Version, int]]  # with its ctime, or 0 if that cannot be trusted
_decode = msgspec.msgpack.Decoder(_Found).decode


class ProjectScan:
    """Feeds `journal`, whose record holds the first scan until the second has been made."""

    def __init__(
        self, root: Path, exclude: Collection[Path], journal: Journal, progress: Progress
    ) -> None:
        self._root, self._journal, self._progress = os.fsencode(root), journal, progress
        self._exclude = {os.fsencode(path) for path in exclude}
        self._folder = journal.record.folder.with_name(COPIES_FOLDER)
        self._saved = journal.record.folder / "scan"
        limit = min(COPIED_BYTES, journal.contents.limit / 4)
        self._copies = Contents(self._folder.parent, COPIES_FOLDER, limit)
        self._lock: int | None = None

    @property
    def has_begun(self) -> bool:
        return self._saved.exists()

    def begin(self) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        self._lock = os.open(self._folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            found = self._copy(self._find(None))
            _save(self._folder / "index", found)
            self._link_the_rest(found)
            self._journal.begin_scan(_repositories(found))
            _save(self._saved, found)
        except BaseException:
            self._let_go()
            raise

    def end(self) -> None:
        """Tell the journal what has changed."""
        try:
            before = _decode(self._saved.read_bytes())
            now = self._find(before)
            inodes = {version.inode: version for version, _ in now.values() if version.is_file}
            for path in now.keys() - before.keys():
                self._journal.adopt(path, None)
            for path, (old, changed) in before.items():
                is_there = path in now and self._is_as_it_was(path, old, changed, *now[path])
                kept = self._kept(old, inodes.get(old.inode), is_needed=not is_there)
                if not is_there:
                    self._journal.adopt(path, kept)
            self._journal.flush()
            self._saved.unlink()
            self._drop_old_copies()
        finally:
            self._let_go()

    def _find(self, before: _Found | None) -> _Found:
        with contextlib.ExitStack() as opened:
            return dict(self._walk(before, opened))

    def _walk(
        self, before: _Found | None, opened: contextlib.ExitStack
    ) -> Iterator[tuple[bytes, tuple[Version, int]]]:
        """A folder that was scanned `before` is scanned again, even if it now seems disposable."""
        kinds, pending, count = PathKinds(self._root), [self._root], 0
        settled = time.time_ns() - SETTLE_NS
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    path = entry.path
                    if path in self._exclude or entry.name.startswith(STAGING_PREFIX):
                        continue
                    try:
                        info = entry.stat(follow_symlinks=False)
                        target = os.readlink(path) if stat.S_ISLNK(info.st_mode) else b""
                    except OSError:
                        continue
                    if stat.S_ISDIR(info.st_mode):
                        is_known = before and path in before
                        if not is_known and kinds.of(path, is_folder=True) in DISPOSABLE:
                            continue
                        pending.append(path)
                        if info.st_mode & _TO_LIST != _TO_LIST:
                            with contextlib.suppress(OSError):
                                opened.enter_context(reaching.lent(path, _TO_LIST))
                    if version := version_of(info, target):
                        yield path, (version, info.st_ctime_ns * (info.st_ctime_ns < settled))
                    count += 1
                    self._progress.tell("Scanning the project for undo")
            if before is None:
                self._progress.raise_if_stopped()
                if count > MAX_FILES:
                    raise TooLarge(f"the project holds more than {MAX_FILES:,} files")

    def _copy(self, found: _Found) -> _Found:
        known: _Found = {}
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            known = _decode((self._folder / "index").read_bytes())
        there = set(os.listdir(self._folder))
        files = [path for path, (version, _) in found.items() if version.is_file]
        for path in sorted(files, key=lambda path: found[path][0].size):
            (now, changed), (old, was_changed) = found[path], known.get(path, (None, 0))
            is_known = old and changed and changed == was_changed and are_alike(old, now)
            if old and is_known and os.path.basename(old.kept) in there:
                found[path] = old, changed
                self._copies.bytes += old.size
                continue
            self._progress.raise_if_stopped()
            self._progress.tell("Copying the project for undo")
            with contextlib.suppress(OSError):
                copied = self._progress.copying(path, now.size)
                found[path] = self._copies.keep_copy(path, now, copied), changed
        return found

    def _link_the_rest(self, found: _Found) -> None:
        for path, (version, _) in found.items():
            if version.is_file and not version.kept and version.size > SMALL_BYTES:
                with contextlib.suppress(OSError):
                    found[path] = self._journal.contents.keep_link(path, version) or version, 0

    def _is_as_it_was(
        self, path: bytes, old: Version, was_changed: int, now: Version, changed: int
    ) -> bool:
        if not are_alike(old, now) or old.inode != now.inode:
            return False
        is_sure = not old.digest or (changed and changed == was_changed)
        return bool(is_sure) or self._copies.is_at(path, now, old)

    def _kept(self, old: Version, living: Version | None, *, is_needed: bool) -> Version:
        """`old`, as the journal is to have it. `living` has its inode now."""
        contents = self._journal.contents
        if old.kept.startswith(COPIES_FOLDER):
            if not is_needed:
                return old
            if kept := contents.take_over(old):
                return kept
        elif old.kept and not living and _is_unwritten(contents.path(old), old):
            return old
        elif old.kept:
            contents.drop(old)
        is_only_moved = living and (living.size, living.modified) == (old.size, old.modified)
        return replace(old, kept="", digest="", inode=old.inode if is_only_moved else 0)

    def _drop_old_copies(self) -> None:
        if self._lock is not None:
            with contextlib.suppress(OSError):  # another scan is open, and may need them
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                index = _decode((self._folder / "index").read_bytes())
                size = self._copies.drop_all_but({version.kept for version, _ in index.values()})
                (self._folder / "size").write_text(str(size))

    def _let_go(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _repositories(found: _Found) -> Iterator[RepositoryTouch]:
    heads = (path for path in found if path.endswith(b"/HEAD"))
    for folder in set(filter(None, map(git_folder_of, heads))):
        from elelem.workspace.undo.repositories.changes import read_state

        yield RepositoryTouch(folder, read_state(folder))


def _is_unwritten(link: Path, old: Version) -> bool:
    """A link shares whatever was written to the file before its removal."""
    with contextlib.suppress(FileNotFoundError):
        return hold_the_same(version_of(link.lstat()) or Version(0), old)
    return False


def size_of_copies(store: Path) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int((store / COPIES_FOLDER / "size").read_text())
    return 0


def _save(file: Path, found: _Found) -> None:
    draft = file.with_name(f"{file.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(msgspec.msgpack.encode(found))
        draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)
