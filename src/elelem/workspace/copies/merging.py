"""Puts a copy's change to one path on top of what has happened to it in the project."""

import stat

from elelem.workspace.three_way import merged_text
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.trees.store import Entry, Store


def merged(step: PathStep, disk: Disk, store: Store) -> PathStep:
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
        joined = merged_text(content, store.get(base.digest), store.get(new.digest))
        if joined is None:
            return step
        content = joined
    return PathStep(step.path, now, Entry(mode, store.put(content)))
