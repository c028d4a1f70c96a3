"""Private copies of a project, in which several agents can work at once.

A copy has a repository of its own that borrows the project's objects. Unlike with
`git worktree add`, nothing is ever written to the project's repository, so a crash cannot
leave anything there. `copies/description.py` shows what lies beside a copy.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Self

from elelem.base.folders import state_folder
from elelem.base.locks import locked
from elelem.base.threads import finish_off_loop, stoppable_off_loop
from elelem.workspace import ignore
from elelem.workspace.copies import dependencies, description
from elelem.workspace.copies.checkout import Checkout
from elelem.workspace.copies.ignored_files import IgnoredFiles
from elelem.workspace.copies.merging import merged
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.removal import remove_folder
from elelem.workspace.safe_git import mirror_repository
from elelem.workspace.sandbox import policy
from elelem.workspace.snapshots import FileChange, Snapshots, TooLarge
from elelem.workspace.subpaths import inside
from elelem.workspace.trees.compare import PathStep, compare, summarise
from elelem.workspace.trees.patch import exact_patch
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.trees.scan import Scan
from elelem.workspace.trees.store import HUGE, SKIPPED_FILE, SKIPPED_FOLDER, Entry, Snapshot, Store

__all__ = ["Worktree"]


class Worktree:
    """A private copy of a project, which is deleted when it is closed.

    `path` is its root. `snapshots` are its own, and `base` is the one that it began with.
    """

    def __init__(
        self,
        root: Path,
        home: Path,
        start: tuple[Snapshots, str] | None,
        ignored: bool,
        cleanup: ExitStack,
    ) -> None:
        self._root, self._home, self._cleanup = root, home, cleanup
        self._store = home / "store"
        self._top = copied_folder(root)
        self._copy_top = home / "tree" / self._top.name
        self._folder = "".join(f"{name}/" for name in root.relative_to(self._top).parts)
        self.path = self._copy_top / self._folder
        self.path.mkdir(parents=True)
        checkout, self.base = self._write_root(start)
        checkouts = [checkout, *self._write_surroundings()]
        borrowed = self._mirror_repositories([r for c in checkouts for r in c.repositories])
        found = [path for each in checkouts for path in each.dependencies]
        found += self._write_ignored(found) if ignored else []
        copy, stand_ins = dependencies.share(
            root, self._top, self._copy_top, home / "support", found, borrowed, os.environ
        )
        for each in checkouts:
            for folder, mode in each.folder_modes:
                os.chmod(folder, mode)
        (home / description.FILE_NAME).write_bytes(description.encode(copy))
        cleanup.enter_context(locked(home / description.FILE_NAME))
        exclude = [*stand_ins, *checkout.extras, self.path / RECORDS_FOLDER]
        self.snapshots = Snapshots(self.path, self._store, exclude=exclude)
        self._original_links = checkout.original_links
        self._outside: tuple[Snapshots, str] | None = None
        if self.path != self._copy_top:
            left_out = [self.path, *stand_ins, *(path for c in checkouts for path in c.extras)]
            outside = Snapshots(self._copy_top, home / "outside", exclude=left_out)
            self._outside = outside, outside.take()

    @classmethod
    def create(
        cls,
        root: Path,
        parent_dir: Path | None = None,
        *,
        start: tuple[Snapshots, str] | None = None,
        ignored: bool = False,
    ) -> Self:
        """Copy `root` as it is now, or as it was at `start`: its `Snapshots`, and an id there.

        Copies go in the state folder unless `parent_dir` names another place. With `ignored`,
        the copy also has the files that git ignores, as they are now.
        """
        parent_dir = parent_dir or copies_folder()
        sweep(parent_dir)
        try:
            parent_dir.parent.mkdir(0o700, parents=True, exist_ok=True)
            parent_dir.mkdir(0o700, exist_ok=True)
            with ExitStack() as cleanup:
                with locked(parent_dir):  # so that no sweep sees the folder before its lock
                    home = Path(tempfile.mkdtemp(prefix=description.PREFIX, dir=parent_dir))
                    cleanup.enter_context(locked(home))
                cleanup.callback(remove_folder, home)
                tree = cls(root.resolve(), home.resolve(), start, ignored, cleanup)
                tree._cleanup = cleanup.pop_all()
                return tree
        except OSError as error:
            raise WorkspaceError(
                f"Could not copy {root} into {parent_dir}: {error}. "
                "Check free space and permissions, then try again."
            ) from error

    @staticmethod
    @asynccontextmanager
    async def opened(
        root: Path,
        parent_dir: Path | None = None,
        *,
        start: tuple[Snapshots, str] | None = None,
        ignored: bool = False,
    ) -> AsyncIterator["Worktree"]:
        """`create` and `close`, off the event loop. A cancellation leaves no copy behind."""
        cleanup = ExitStack()

        def create() -> "Worktree":
            tree = Worktree.create(root, parent_dir, start=start, ignored=ignored)
            return cleanup.enter_context(tree)

        try:
            yield await stoppable_off_loop(create)
        finally:
            await finish_off_loop(cleanup.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Delete the copy, as leaving `with` does."""
        self._cleanup.close()

    def take(self) -> str:
        """Freeze the copy's state as an `end` for the methods below, which otherwise use now."""
        return self.snapshots.take(since=self.base)

    def changes(self, end: str | None = None) -> list[FileChange]:
        """The paths that have changed in the copy."""
        return self.snapshots.changes(self.base, end)

    def changes_outside(self) -> list[FileChange]:
        """What an unconfined agent changed in the rest of the repository. It is never merged."""
        if self._outside is None:
            return []
        snapshots, base = self._outside
        return snapshots.changes(base)

    def diff(self, end: str | None = None) -> str:
        """The copy's changes as a unified diff."""
        return self.snapshots.diff(self.base, end)

    def patch(self, end: str | None = None) -> bytes:
        """The diff for `git apply`, which gives the same bytes even for binary files."""
        end = end or self.take()
        with Store.open(self._store, reading=True) as store:
            steps = [step for step in self._steps(store, end) if step.can_be_undone]
            folder = os.fsencode(self._folder)  # git takes paths from the repository's top
            return exact_patch(store, [PathStep(folder + s.path, s.old, s.new) for s in steps])

    def apply(self, end: str | None = None) -> list[FileChange]:
        """Merge the copy's changes into the project: all of them, or else raise `Conflict`."""
        end = end or self.take()
        with Store.open(self._store, reading=True) as store, Disk.hold(self._root) as disk:
            steps = self._steps(store, end)
            for step in steps:
                if any(side and side.mode == HUGE for side in (step.old, step.new)):
                    raise WorkspaceError(
                        f"Nothing was applied, because {os.fsdecode(step.path)!r} changed and is "
                        "too large to carry over. List it in .gitignore to leave it out."
                    )
            steps = [step for step in steps if step.can_be_undone]
            disk.rewrite([merged(step, disk, store) for step in steps], store)
            return summarise(steps)

    def _steps(self, store: Store, end: str) -> list[PathStep]:
        """Ignored files stay behind, and so does a new folder that holds nothing else."""
        steps = compare(store, store.load(self.base).tree, store.load(end).tree)
        return [
            PathStep(s.path, self._link_as_it_was(s.old), self._for_the_project(store, s.new))
            for s in steps
            if s.old or not (s.new and _is_all_ignored(store, s.new))
        ]

    def _link_as_it_was(self, entry: Entry | None) -> Entry | None:
        if entry and stat.S_ISLNK(entry.mode) and entry.digest in self._original_links:
            return Entry(entry.mode, self._original_links[entry.digest])
        return entry

    def _for_the_project(self, store: Store, entry: Entry | None) -> Entry | None:
        """The copy's path will lead nowhere, so text and links that hold it get the project's."""
        entry = self._link_as_it_was(entry)
        if not entry or not entry.covered or entry.is_folder:
            return entry
        data, copy_top = store.get(entry.digest), os.fsencode(self._copy_top)
        if copy_top not in data or b"\0" in data:
            return entry
        return Entry(entry.mode, store.put(data.replace(copy_top, os.fsencode(self._top))))

    def _write_root(self, start: tuple[Snapshots, str] | None) -> tuple[Checkout, str]:
        """The copy's store gets all that it needs, so the project's may be pruned meanwhile."""
        with ExitStack() as stores:
            source = kept = stores.enter_context(Store.open(self._store, short_lived=True))
            if start:
                source = stores.enter_context(Store.open(start[0].store, reading=True))
                original = source.load(start[1])
            else:
                with Disk.hold(self._root, to_read=True):  # or a merge could be caught halfway
                    original = Snapshot(self._scan(self._root, kept), frozenset())
            checkout = Checkout(self._top, self._copy_top, source, kept)
            written = checkout.write(original.tree, self._folder)
            return checkout, kept.save(Snapshot(written, original.also))

    def _write_surroundings(self) -> list[Checkout]:
        """The rest of the repository, as it is now. A subfolder's tests often reach into it."""
        if self._root == self._top:
            return []
        scratch = self._home / "surroundings"
        try:
            with suppress(TooLarge), Store.open(scratch, short_lived=True) as store:
                checkout = Checkout(self._top, self._copy_top, store, store)
                checkout.write(self._scan(self._top, store), "")
                return [checkout]
        finally:
            remove_folder(scratch)
        for folder in self._root.relative_to(self._top).parents:
            if (rules := self._top / folder / ".gitignore").is_file():
                shutil.copy(rules, self._copy_top / folder, follow_symlinks=False)
        return []

    def _write_ignored(self, dependencies: list[str]) -> list[str]:
        """Returns those that are too large to copy, which are shared as dependencies are."""
        left_out = {str(self._top / path) for path in dependencies}
        left_out |= {str(self._home.parent), str(state_folder().resolve())}
        left_out.update(policy.home_secrets())
        return IgnoredFiles(str(self._top), str(self._copy_top), left_out).copy()

    def _scan(self, folder: Path, store: Store) -> bytes:
        left_out = (
            self._root,
            self._root / RECORDS_FOLDER,
            self._home.parent,
            state_folder().resolve(),
        )
        exclude = {os.fsencode(p.relative_to(folder)) for p in left_out if folder in p.parents}
        return Scan(folder, store, exclude, (), None, skip_virtualenvs=True).run()

    def _mirror_repositories(self, nested: list[str]) -> list[Path]:
        """Returns the folders of objects that the mirrors borrow, and that commands may read."""
        # A `.git` file can name any folder, so only those that commands see in the project count.
        _, git_folders = policy.repository(str(self._root)) or ("", [])
        visible = [str(self._top), *git_folders]
        borrowed = []
        for path in dict.fromkeys(["", *nested]):
            only = Path() if path else self._root.relative_to(self._top)
            objects = mirror_repository(self._top / path, self._copy_top / path, only)
            if objects and any(inside(str(objects), folder) for folder in visible):
                borrowed.append(objects)
        return borrowed


def _is_all_ignored(store: Store, entry: Entry) -> bool:
    """An empty folder is not: somebody made it on purpose."""
    if not entry.is_folder:
        return entry.mode in (SKIPPED_FILE, SKIPPED_FOLDER)
    held = store.tree(entry.digest).values()
    return bool(held) and all(_is_all_ignored(store, each) for each in held)


def copied_folder(root: Path) -> Path:
    """What a copy of `root` holds: its repository, unless that is one of dotfiles at home."""
    return (ignore.repository_of(root) if policy.repository(str(root)) else None) or root


def copies_folder(env: Mapping[str, str] = os.environ) -> Path:
    """Where every copy that elelem makes lives."""
    return state_folder(env) / "worktrees"


def sweep(parent_dir: Path) -> None:
    """Delete the copies whose process has died."""
    with suppress(OSError), locked(parent_dir):
        for home in parent_dir.glob(description.PREFIX + "*"):
            with suppress(OSError), locked(home, wait=False):
                remove_folder(home)
