"""Carry out steps on a real folder: all of them, or none if any would discard other work.

Every path is reached from the root one name at a time without following links, and a file is
replaced by renaming, so nothing outside the root is ever written, even through a hard link.
A step that is already done is passed over, so an interrupted rewrite can be run again.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from elelem.base.locks import flock_when_free
from elelem.base.long_work import LockWait
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.scan import FOLDER_FLAGS, read_entry
from elelem.workspace.trees.store import Entry, Store

_STAGED = b".elelem-staged-"
_NAMED_CONFLICTS = 20


class Conflict(WorkspaceError):
    """A refusal to undo or merge, because `paths` hold other changes that would be lost."""

    def __init__(self, paths: Iterable[str], why: str = "") -> None:
        self.paths = sorted(paths)
        named = ", ".join(repr(path) for path in self.paths[:_NAMED_CONFLICTS])
        if len(self.paths) > _NAMED_CONFLICTS:
            named += f" and {len(self.paths) - _NAMED_CONFLICTS} more"
        super().__init__(
            (why or f"Nothing was changed, because later changes to {named} would be lost.")
            + " Take those changes back or move the files away, then try again."
        )


class Disk:
    """A folder held for one rewrite. Others that want to rewrite it wait."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._listings: dict[bytes, set[bytes] | None] = {}

    @staticmethod
    @contextmanager
    def hold(root: Path, *, to_read: bool = False) -> Iterator["Disk"]:
        try:
            top = os.open(root, FOLDER_FLAGS)
            try:
                is_held = True
                with suppress(OSError):  # NFS cannot lock a folder
                    is_held = flock_when_free(top, LockWait(root), shared=to_read)
                if not is_held:
                    raise WorkspaceError(f"Another program is at work in {root}. Try again.")
                yield Disk(top)
            finally:
                os.close(top)
        except OSError as error:
            raise WorkspaceError(
                f"Could not change the files in {root}: {error}. Put that right and try again."
            ) from error

    def read(self, path: bytes) -> tuple[Entry | None, bytes]:
        """What is at `path` now, and its content. A folder's digest is left empty."""
        folder, name = os.path.split(path)
        if name not in (self._names(folder) or ()):
            return None, b""
        with self._opened(folder) as fd:
            info = os.lstat(name, dir_fd=fd)
            if stat.S_ISDIR(info.st_mode):
                return Entry(info.st_mode, b""), b""
            return read_entry(fd, name, info)

    def status(self, path: bytes) -> os.stat_result | None:
        folder, name = os.path.split(path)
        if name not in (self._names(folder) or ()):
            return None
        with self._opened(folder) as fd:
            return os.lstat(name, dir_fd=fd)

    def rewrite(self, steps: Iterable[PathStep], store: Store) -> None:
        plan = self._plan(steps)
        staged: dict[bytes, bytes] = {}
        try:
            # Whatever needs space or permission comes before the first change.
            for step in plan:
                with self._writable(self._home(step.path)) as fd:
                    if step.new and not step.new.is_folder:
                        name = b"%s%d" % (_STAGED, len(staged))
                        staged[step.path] = os.path.join(self._home(step.path), name)
                        _stage(fd, name, step, store.get(step.new.digest))
            for step in reversed(plan):
                self._clear(step)
            for step in plan:
                self._place(step, staged)
            for step in reversed(plan):
                if step.new and step.new.is_folder:
                    with self._opened(step.path) as fd:
                        os.fchmod(fd, stat.S_IMODE(step.new.mode))
        finally:
            for path in staged.values():
                with suppress(OSError), self._writable(os.path.dirname(path)) as fd:
                    os.unlink(os.path.basename(path), dir_fd=fd)

    def _plan(self, steps: Iterable[PathStep]) -> list[PathStep]:
        """The steps still to do, each starting from what is on disk."""
        plan: dict[bytes, PathStep] = {}
        conflicts = set()
        for step in steps:
            now, _ = self.read(step.path)
            if _same(now, step.new):
                if now and now.is_folder and step.old and now.mode == step.old.mode:
                    plan[step.path] = step
            elif _same(now, step.old) or (not now and _is_swap(step)):
                plan[step.path] = PathStep(step.path, now, step.new)
            else:
                conflicts.add(step.path)
        for step in list(plan.values()):
            if step.new:
                conflicts.update(self._make_way(step.path, plan))
        ordered = sorted(plan.values(), key=lambda step: step.path)
        for step in reversed(ordered):
            if step.old and step.old.is_folder and not (step.new and step.new.is_folder):
                inside = (step.path + b"/" + name for name in self._names(step.path) or ())
                if staying := [path for path in inside if path not in plan]:
                    del plan[step.path]  # a folder stays for as long as anything in it does
                    conflicts.update(staying if step.new else ())
        if conflicts:
            raise Conflict(map(os.fsdecode, conflicts))
        return [step for step in ordered if step.path in plan]

    def _make_way(self, path: bytes, plan: dict[bytes, PathStep]) -> Iterator[bytes]:
        """Plan the folders that `path` needs, and yield what stands where one should be."""
        while self._names(path := os.path.dirname(path)) is None and path not in plan:
            if self.read(path)[0]:
                yield path
            plan[path] = PathStep(path, None, Entry(stat.S_IFDIR | 0o755, b""))

    def _clear(self, step: PathStep) -> None:
        if step.old and (not step.new or _is_swap(step)):
            folder, name = os.path.split(step.path)
            with self._writable(folder) as fd:
                (os.rmdir if step.old.is_folder else os.unlink)(name, dir_fd=fd)

    def _place(self, step: PathStep, staged: dict[bytes, bytes]) -> None:
        if not step.new or (step.new.is_folder and _same(step.old, step.new)):
            return
        folder, name = os.path.split(step.path)
        with self._writable(folder) as fd:
            if step.new.is_folder:
                os.mkdir(name, stat.S_IMODE(step.new.mode) | 0o700, dir_fd=fd)
                _hand_over(fd, name, os.fstat(fd))
                return
            home, temporary = os.path.split(staged[step.path])
            with self._writable(home) as source:
                os.rename(temporary, name, src_dir_fd=source, dst_dir_fd=fd)
        del staged[step.path]

    def _home(self, path: bytes) -> bytes:
        """The nearest folder above `path` that was there before the rewrite."""
        while self._names(path := os.path.dirname(path)) is None:
            pass
        return path

    def _names(self, folder: bytes) -> set[bytes] | None:
        """None if it is no folder. Names are exact, also where the file system ignores case."""
        if folder not in self._listings:
            parent, name = os.path.split(folder)
            names = None
            if not folder or name in (self._names(parent) or ()):
                try:
                    with self._opened(folder) as fd:
                        names = set(map(os.fsencode, os.listdir(fd)))
                        for left in [name for name in names if name.startswith(_STAGED)]:
                            os.unlink(left, dir_fd=fd)  # by a rewrite that was killed
                            names.remove(left)
                except OSError as error:
                    if error.errno not in (errno.ENOTDIR, errno.ELOOP):
                        raise
            self._listings[folder] = names
        return self._listings[folder]

    @contextmanager
    def _opened(self, folder: bytes) -> Iterator[int]:
        fd = os.open(b".", FOLDER_FLAGS, dir_fd=self._top)
        try:
            for name in folder.split(b"/") if folder else ():
                fd, parent = os.open(name, FOLDER_FLAGS, dir_fd=fd), fd
                os.close(parent)
            yield fd
        finally:
            os.close(fd)

    @contextmanager
    def _writable(self, folder: bytes) -> Iterator[int]:
        with self._opened(folder) as fd:
            if os.access(b".", os.W_OK, dir_fd=fd, effective_ids=True):
                yield fd
                return
            mode = stat.S_IMODE(os.fstat(fd).st_mode)
            try:
                os.fchmod(fd, mode | stat.S_IWUSR)
            except OSError as error:
                raise OSError(error.errno, error.strerror, os.fsdecode(folder or b".")) from None
            try:
                yield fd
            finally:
                os.fchmod(fd, mode)


def _same(one: Entry | None, other: Entry | None) -> bool:
    return one == other or bool(one and other and one.is_folder and other.is_folder)


def _is_swap(step: PathStep) -> bool:
    return bool(step.old and step.new and step.old.is_folder != step.new.is_folder)


def _stage(folder: int, name: bytes, step: PathStep, data: bytes) -> None:
    assert step.new
    replaced = os.path.basename(step.path) if step.old else b"."
    owner = os.lstat(replaced, dir_fd=folder)
    if stat.S_ISLNK(step.new.mode):
        os.symlink(data, name, dir_fd=folder)
        _hand_over(folder, name, owner)
        return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as f:
        f.write(data)
        f.flush()
        _hand_over(folder, name, owner)
        os.fchmod(f.fileno(), stat.S_IMODE(step.new.mode))


def _hand_over(folder: int, name: bytes, like: os.stat_result) -> None:
    """Root in a container must not take over the files of the project's owner."""
    with suppress(OSError):
        os.chown(name, like.st_uid, like.st_gid, dir_fd=folder, follow_symlinks=False)
