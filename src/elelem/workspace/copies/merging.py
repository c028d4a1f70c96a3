"""Puts a copy's change to one path on top of what has happened to it in the project."""

import stat
from pathlib import Path

from elelem.workspace.safe_git import git
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.trees.store import Entry, Store


def merged(step: PathStep, disk: Disk, store: Store, scratch: Path) -> PathStep:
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
            (scratch / name).write_bytes(data)
        if (joined := git(scratch, "merge-file", "--stdout", *sides)) is None:
            return step
        content = joined
    return PathStep(step.path, now, Entry(mode, store.put(content)))
