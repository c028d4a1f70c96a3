"""Which steps a revert must leave, because what looks new to a snapshot is somebody's only copy.

A snapshot knows nothing of what is ignored, huge or outside the project. When such a thing is
moved, copied or packed into view, it looks like a file that was just made.
"""

import os
import stat
from functools import cached_property

from elelem.workspace.copies.ignored_files import CACHES
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.trees.store import SKIPPED_FOLDER, Entry, identity

_CAN_BE_MADE_AGAIN = {os.fsencode(name) for name in (*CACHES, "node_modules", ".venv")}
_FILE_CLOCK_TICK = 0.011  # seconds by which a file's times may lag behind the clock


class OnlyCopies:
    """Among `steps`, which began at the time `began` if that is known."""

    def __init__(self, steps: list[PathStep], disk: Disk, began: float | None) -> None:
        self._steps, self._disk, self._began = steps, disk, began
        self._stored = {step.old.digest for step in steps if step.old and step.old.covered}
        self._gone = [
            step.old
            for step in steps
            if step.old
            and _has_gone(step)
            and os.path.basename(step.path) not in _CAN_BE_MADE_AGAIN
        ]

    def steps_to_undo(self) -> list[PathStep]:
        undoable = [step for step in self._steps if step.can_be_undone]
        spared = {step.path for step in undoable if self._is_only_copy(step)}
        return [step for step in undoable if not (spared and _is_within(step.path, spared))]

    def _is_only_copy(self, step: PathStep) -> bool:
        if not (step.new and (info := self._statuses.get(step.path))):
            return False
        if _inode_now(info) in self._gone_inodes:
            return True
        if step.new.is_folder or step.new.digest in self._stored:
            return False
        if self._something_is_missing and not step.old:
            return True  # it may be a copy or an archive of that
        # A move keeps the time of the last write, and renews only the time of the last change.
        was_moved = info.st_mtime_ns < info.st_ctime_ns and info.st_nlink == 1
        return bool(was_moved and self._began and info.st_mtime < self._began - _FILE_CLOCK_TICK)

    @cached_property
    def _statuses(self) -> dict[bytes, os.stat_result]:
        found = ((step.path, self._disk.status(step.path)) for step in self._steps if step.new)
        return {path: info for path, info in found if info}

    @cached_property
    def _gone_inodes(self) -> set[tuple[bool, bytes]]:
        return set(map(_inode_then, self._gone))

    @cached_property
    def _something_is_missing(self) -> bool:
        """A freed inode is soon used again, so only the whole identity shows a plain move."""
        found = {identity(info) for info in self._statuses.values()}
        return any(entry.digest not in found for entry in self._gone)


def _has_gone(step: PathStep) -> bool:
    """Whether something that was not stored has left its place."""
    if not step.old or step.old.covered:
        return False
    return not step.new or (not step.new.covered and _inode_then(step.new) != _inode_then(step.old))


def _inode_then(uncovered: Entry) -> tuple[bool, bytes]:
    return uncovered.mode == SKIPPED_FOLDER, uncovered.digest.partition(b" ")[0]


def _inode_now(info: os.stat_result) -> tuple[bool, bytes]:
    return stat.S_ISDIR(info.st_mode), b"%d" % info.st_ino


def _is_within(path: bytes, tops: set[bytes]) -> bool:
    while path and path not in tops:
        path = os.path.dirname(path)
    return bool(path)
