"""Migrates a turn that format 1 recorded as a pair of snapshots."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from elelem.workspace.snapshots import Snapshots
from elelem.workspace.trees.compare import PathStep, compare
from elelem.workspace.trees.store import Entry, Store
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.looking import look
from elelem.workspace.undo.versions import Step, Version


def steps_between(
    root: Path, snapshots: Snapshots, before: str, after: str, contents: Contents
) -> Iterator[Step]:
    top = os.fsencode(root)
    with Store.open(snapshots.store) as store:
        steps = list(compare(store, store.load(before).tree, store.load(after).tree))
        for step in _without_moves(steps, top):
            old, new = (_version(side, store, contents) for side in (step.old, step.new))
            path = os.path.join(top, step.path)
            if new and step.new and not step.new.covered and (known := look(path) or old):
                new = replace(new, mode=stat.S_IFREG | stat.S_IMODE(known.mode))  # none was noted
            yield Step(path, old, new)


def _without_moves(steps: list[PathStep], top: bytes) -> list[PathStep]:
    """What a snapshot skipped and the turn then moved looks new, but is the only copy."""
    skipped = (step.old for step in steps if step.old and not step.old.covered)
    inodes = {entry.digest.partition(b" ")[0] for entry in skipped}
    undoable = [step for step in steps if step.can_be_undone]
    moved = tuple(
        step.path + b"/"
        for step in undoable
        if inodes
        and not step.old
        and look(path := os.path.join(top, step.path))
        and b"%d" % os.lstat(path).st_ino in inodes
    )
    return [step for step in undoable if not (step.path + b"/").startswith(moved)]


def _version(entry: Entry | None, store: Store, contents: Contents) -> Version | None:
    if entry is None or entry.is_folder:
        return Version(entry.mode) if entry else None
    if not entry.covered:  # it grew too large, and only its inode, time and size were noted
        _, modified, size = map(int, entry.digest.split())
        return Version(stat.S_IFREG, size=size, modified=modified)
    if stat.S_ISLNK(entry.mode):
        return Version(entry.mode, target=store.get(entry.digest))
    return contents.keep_bytes(store.get(entry.digest), Version(entry.mode))
