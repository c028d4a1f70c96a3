"""Private copies of a project, in which several agents can work at once.

A copy has a repository of its own that borrows the project's objects. Unlike with
`git worktree add`, nothing is ever written to the project's repository, so a crash cannot
leave anything there.
"""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from elelem.workspace import ignore
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.removal import remove_folder
from elelem.workspace.safe_git import git, mirror_repository
from elelem.workspace.snapshots import FileChange, Snapshots
from elelem.workspace.trees.compare import PathStep, compare, summarise
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.trees.store import HUGE, Entry, Store

_PREFIX = "worktree-"
# Ignored, but a project's tests cannot run without them.
_DEPENDENCIES = (b"node_modules", b".venv", b"venv")
_MAX_DEPENDENCY_BYTES = 1 << 30


class Worktree:
    """A copy of `root` at `path`, uncommitted work included. Closing it deletes the copy."""

    def __init__(self, root: Path, home: Path) -> None:
        self._root, self._home = root, home
        self._cleanup = ExitStack()
        self._store = home / "store"
        top = ignore.repository_of(root) or root
        self.path = home / "tree" / top.name / root.relative_to(top)
        self.path.mkdir(parents=True)
        self.snapshots = Snapshots(self.path, self._store)
        original = Snapshots(root, self._store, exclude=[home.parent]).take()
        self._copy_files(original)
        self._copy_surroundings(top, home / "tree" / top.name)
        self._base = self.snapshots.take(since=original)

    @classmethod
    def create(cls, root: Path, parent_dir: Path) -> Self:
        sweep(parent_dir)
        try:
            parent_dir.mkdir(0o700, parents=True, exist_ok=True)
            with ExitStack() as cleanup:
                with _locked(parent_dir):  # so that no sweep sees the folder before its lock
                    home = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent_dir)).resolve()
                    cleanup.enter_context(_locked(home))
                cleanup.callback(remove_folder, home)
                tree = cls(root.resolve(), home)
                tree._cleanup = cleanup.pop_all()
                return tree
        except OSError as error:
            raise WorkspaceError(
                f"Could not copy {root} into {parent_dir}: {error}. "
                "Check free space and permissions, then try again."
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def take(self) -> str:
        """Freeze the copy's state as an `end` for the methods below, which otherwise use now."""
        return self.snapshots.take(since=self._base)

    def changes(self, end: str | None = None) -> list[FileChange]:
        return self.snapshots.changes(self._base, end)

    def diff(self, end: str | None = None) -> str:
        return self.snapshots.diff(self._base, end)

    def apply(self, end: str | None = None, only: Iterable[str] | None = None) -> list[FileChange]:
        """Merge the copy's changes, or those to the paths in `only`: all, or else `Conflict`."""
        end = end or self.take()
        with Store.open(self._store) as store, Disk.hold(self._root) as disk:
            steps = list(compare(store, store.load(self._base).tree, store.load(end).tree))
            if only is not None:
                kept = {os.fsencode(p) for path in map(Path, only) for p in (path, *path.parents)}
                steps = [step for step in steps if step.path in kept]
            for step in steps:
                if any(side and side.mode == HUGE for side in (step.old, step.new)):
                    raise WorkspaceError(
                        f"Nothing was applied, because {os.fsdecode(step.path)!r} changed and is "
                        "too large to carry over. List it in .gitignore to leave it out."
                    )
            steps = [step for step in steps if step.can_be_undone]
            disk.rewrite([self._merged(step, disk, store) for step in steps], store)
            return summarise(steps)

    def _merged(self, step: PathStep, disk: Disk, store: Store) -> PathStep:
        """`step` on top of the project's own edits. If they clash, `step` for `rewrite` to name."""
        base, new = step.old, step.new
        now, content = disk.read(step.path)
        if not (base and new and now) or now in (base, new):
            return step
        if not all(stat.S_ISREG(side.mode) for side in (base, new, now)):
            return step
        mode = now.mode if new.mode == base.mode else new.mode
        if now.digest in (base.digest, new.digest):
            return PathStep(step.path, now, Entry(mode, new.digest))
        if new.digest != base.digest:
            sides = {"now": content, "base": store.get(base.digest), "new": store.get(new.digest)}
            for name, data in sides.items():
                (self._home / name).write_bytes(data)
            if (merged := git(self._home, "merge-file", "--stdout", *sides)) is None:
                return step
            content = merged
        return PathStep(step.path, now, Entry(mode, store.put(content)))

    def _copy_files(self, snapshot: str) -> None:
        folders = []
        with Store.open(self._store) as store:
            for step in compare(store, None, store.load(snapshot).tree):
                assert step.new
                path, mode = os.fsdecode(step.path), step.new.mode
                source, target = self._root / path, self.path / path
                if stat.S_ISDIR(mode):
                    target.mkdir()
                    folders.append((target, mode))
                elif stat.S_ISLNK(mode):
                    os.symlink(store.get(step.new.digest), target)
                elif stat.S_ISREG(mode):
                    target.write_bytes(store.get(step.new.digest))
                    target.chmod(stat.S_IMODE(mode))
                elif mode == HUGE:
                    shutil.copy2(source, target)
                elif source.name == ".git" and path != ".git":
                    mirror_repository(source.parent, target.parent)
                elif os.path.basename(step.path) in _DEPENDENCIES:
                    _copy_dependencies(source, target)
        for target, mode in reversed(folders):
            target.chmod(stat.S_IMODE(mode))

    def _copy_surroundings(self, top: Path, copy: Path) -> None:
        """The repository that the root is in, and the ignore files between the two."""
        inside = self._root.relative_to(top)
        for folder in inside.parents:
            if (top / folder / ".gitignore").is_file():
                shutil.copy(top / folder / ".gitignore", copy / folder, follow_symlinks=False)
        mirror_repository(top, copy, only=inside)


def sweep(parent_dir: Path) -> None:
    """Delete the worktrees whose process has died."""
    with suppress(OSError), _locked(parent_dir):
        for home in parent_dir.glob(_PREFIX + "*"):
            with suppress(OSError), _locked(home, fcntl.LOCK_NB):
                remove_folder(home)


@contextmanager
def _locked(folder: Path, options: int = 0) -> Iterator[None]:
    """The kernel drops the lock when its process dies, however that happens."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | options)
        yield
    finally:
        os.close(fd)


def _copy_dependencies(source: Path, target: Path) -> None:
    """A copy and not a link, so that an agent's installs stay out of the project."""
    if source.is_symlink() or not source.is_dir():
        return
    size = 0
    for folder, _, names in os.walk(source):
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
        if size > _MAX_DEPENDENCY_BYTES:
            return
    shutil.copytree(source, target, symlinks=True)
