"""What differs between two stored trees."""

import os
from collections.abc import Iterable, Iterator

import msgspec

from elelem.workspace.change import FileChange
from elelem.workspace.trees.store import HUGE, SKIPPED_FILE, Entry, Store, digest_of

_EMPTY_TREE = digest_of(msgspec.msgpack.encode({}))


class PathStep(msgspec.Struct, frozen=True, gc=False):
    """One path going from `old` to `new`. None is absence."""

    path: bytes
    old: Entry | None
    new: Entry | None

    def reversed(self) -> "PathStep":
        return PathStep(self.path, self.new, self.old)

    @property
    def can_be_undone(self) -> bool:
        """What was skipped on either side is unknown, never added or deleted."""
        if not self.old:
            return bool(self.new and self.new.covered)
        return self.old.covered and (not self.new or self.new.covered or self.new.mode == HUGE)

    @property
    def is_beyond_undo(self) -> bool:
        """A change worth a warning. New ignored files and busy ignored folders are routine."""
        if self.can_be_undone:
            return False
        if not self.old:
            return bool(self.new and self.new.mode == HUGE)
        return not self.new or self.old.covered or self.new.mode in (SKIPPED_FILE, HUGE)


def compare(
    store: Store, old: bytes | None, new: bytes | None, at: bytes = b""
) -> Iterator[PathStep]:
    """Every difference, by name, each folder before what it holds."""
    if old == new:
        return
    before, after = (store.tree(tree) if tree else {} for tree in (old, new))
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        if was == now:
            continue
        if not (was and now and was.is_folder and was.mode == now.mode):
            yield PathStep(at + name, was, now)
        if not (was and not was.covered) and not (now and not now.covered and now.mode != HUGE):
            yield from compare(store, _tree_of(was), _tree_of(now), at + name + b"/")


def summarise(steps: Iterable[PathStep]) -> list[FileChange]:
    changes = []
    for step in steps:
        path = os.fsdecode(step.path)
        was_file, is_file = (bool(side and not side.is_folder) for side in (step.old, step.new))
        if was_file or is_file:
            changes.append(_change(path, was_file, is_file))
        trees = _tree_of(step.old), _tree_of(step.new)
        if all(trees) or _EMPTY_TREE in trees:
            changes.append(_change(path + "/", bool(trees[0]), bool(trees[1])))
    return changes


def _change(path: str, was_there: bool, is_there: bool) -> FileChange:
    return FileChange(path, "added" if not was_there else "modified" if is_there else "deleted")


def _tree_of(entry: Entry | None) -> bytes | None:
    return entry.digest if entry and entry.is_folder else None
