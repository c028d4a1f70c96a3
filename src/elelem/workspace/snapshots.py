"""Byte-exact snapshots of a project, kept outside it: what checks and private copies start from."""

import math
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from elelem.base.folders import size_of
from elelem.workspace.change import FileChange
from elelem.workspace.trees.compare import PathStep, compare, summarise
from elelem.workspace.trees.rewrite import Conflict, Disk
from elelem.workspace.trees.scan import Scan, TooLarge
from elelem.workspace.trees.store import Entry, Snapshot, Store

__all__ = ["Conflict", "FileChange", "Snapshots", "TooLarge"]

STORE_LIMIT = 2 << 30  # bytes, to which elelem prunes a project's store


class Snapshots:
    """The snapshots of `root` in the folder `store`, which threads and processes may share.

    The store and the folders in `exclude` are left alone even if they lie inside the root.
    """

    def __init__(self, root: Path, store: Path, *, exclude: Iterable[Path] = ()) -> None:
        self._root = root.resolve()
        self.store = store
        self._exclude = (store, *exclude)

    def take(self, also: Iterable[Path] = (), *, since: str | None = None) -> str:
        """Store the project as it is, and return the snapshot's id.

        `also` names files to cover even if they are ignored. Whatever the snapshot `since`
        covered stays covered, so that a turn cannot hide a change by editing .gitignore.
        """
        with Store.open(self.store) as store:
            earlier = store.load(since) if since else None
            return store.save(self._scan(store, self._inside(also), earlier))

    def include(self, snapshot: str, paths: Iterable[Path]) -> str:
        """`snapshot`, widened to cover `paths`. Call it just before changing them.

        Those that it skipped as ignored are added as they are now.
        """
        with Store.open(self.store) as store:
            earlier, added = store.load(snapshot), self._inside(paths)
            found = {path: store.find(earlier.tree, path) for path in added - earlier.also}
            also = earlier.also.union(p for p, e in found.items() if not e or not e.covered)
            if also == earlier.also:
                return snapshot
            tree = earlier.tree
            if hidden := [path for path, entry in found.items() if entry and not entry.covered]:
                now = self._scan(store, added, earlier).tree
                for path in hidden:
                    tree = _graft(store, tree, now, path)
            return store.save(Snapshot(tree, also), store.taken(snapshot))

    def has(self, snapshot: str) -> bool:
        """Whether that snapshot is still kept."""
        with Store.open(self.store, reading=True) as store:
            return store.has(snapshot)

    def carry(self, before: str, after: str, onto: str) -> str:
        """`onto`, with what changed from `before` to `after`. Where lines clash, `after` wins."""
        from elelem.workspace.trees.carry import carried

        with Store.open(self.store) as store:
            old, new, kept = map(store.load, (before, after, onto))
            tree = carried(store, kept.tree, old.tree, new.tree)
            return store.save(Snapshot(tree, kept.also | new.also))

    def changes(self, before: str, after: str | None = None) -> list[FileChange]:
        """What changed between two snapshots, or between one and now."""
        with compared(self, before, after) as (_, steps):
            return summarise(step for step in steps if step.can_be_undone)

    def uncovered(self, before: str, after: str | None = None) -> list[str]:
        """Ignored or huge paths that changed or vanished, which `revert` cannot put right."""
        with compared(self, before, after) as (_, steps):
            return [os.fsdecode(step.path) for step in steps if step.is_beyond_undo]

    def diff(self, before: str, after: str | None = None, *, only: Collection[str] = ()) -> str:
        """The unified diff between two snapshots, or between one and now, of all paths or some."""
        from elelem.workspace.trees.patch import patch

        with compared(self, before, after) as (store, steps):
            known = (step for step in steps if step.can_be_undone)
            return patch(store, (s for s in known if not only or os.fsdecode(s.path) in only))

    def revert(self, before: str, after: str) -> list[FileChange]:
        """Take back what changed from `before` to `after`, and return what was taken back.

        A new file stays if it may be the only copy of something that no snapshot held.
        Raises `Conflict` and changes nothing if any of those paths has changed again since.
        """
        from elelem.workspace.trees.only_copies import OnlyCopies

        with compared(self, before, after) as (store, steps), Disk.hold(self._root) as disk:
            began = store.taken(before)
            is_forward = began <= store.taken(after)
            steps = OnlyCopies(steps, disk, began if is_forward else None).steps_to_undo()
            disk.rewrite([step.reversed() for step in steps], store)
            return summarise(steps)

    def size(self) -> int:
        """The bytes that the store takes on disk."""
        return size_of(self.store)

    def prune(
        self, keep: Collection[str], *, grace: float = 3600, limit: int | None = None
    ) -> list[str]:
        """Delete every snapshot but `keep`, and free its space.

        Those taken in the last `grace` seconds stay: another process may be about to record one.
        With a `limit` in bytes, list `keep` newest first. Its first stays, and as many more as fit.
        The rest go too, and are returned. While the store is in use elsewhere, nothing goes.
        """
        with Store.open(self.store) as store:
            return store.prune(keep, time.time() - grace, math.inf if limit is None else limit)

    def _scan(self, store: Store, also: frozenset[bytes], since: Snapshot | None) -> Snapshot:
        if since:
            also |= since.also
        return Snapshot(
            Scan(self._root, store, self._inside(self._exclude), also, since).run(), also
        )

    def _inside(self, paths: Iterable[Path]) -> frozenset[bytes]:
        real = (Path(os.path.realpath(self._root / path)) for path in paths)
        return frozenset(
            os.fsencode(path.relative_to(self._root)) for path in real if self._root in path.parents
        )


def _graft(store: Store, onto: bytes, source: bytes, path: bytes) -> bytes:
    """`onto`, with the skipped entry on the way to `path` replaced by the one in `source`."""
    name, _, rest = path.partition(b"/")
    tree = store.tree(onto)
    old, new = tree.get(name), store.tree(source).get(name)
    if old and new and not old.covered:
        tree[name] = new
    elif old and not old.covered:
        del tree[name]
    elif old and new and old.is_folder and new.is_folder:
        tree[name] = Entry(old.mode, _graft(store, old.digest, new.digest, rest))
    return store.put_tree(tree)


@contextmanager
def compared(
    snapshots: Snapshots, before: str, after: str | None
) -> Iterator[tuple[Store, list[PathStep]]]:
    """Every difference, with the store that holds both sides' content meanwhile."""
    with Store.open(snapshots.store, reading=True) as store:
        old = store.load(before)
        new = store.load(after) if after else snapshots._scan(store, frozenset(), old)
        yield store, list(compare(store, old.tree, new.tree))
