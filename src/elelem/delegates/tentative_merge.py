"""A merge that has still to be judged, and can be taken back without touching anything else."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from elelem.base.locks import is_held, locked
from elelem.proof.bytecode import until_edits_are_noticed
from elelem.workspace.snapshots import Snapshots, compared
from elelem.workspace.trees.rewrite import Disk
from elelem.workspace.worktrees import Worktree

_MARKER = "unjudged-merge"


class TentativeMerge:
    """Its methods block. `before` and `after` are the project's snapshots around the merge.

    The user and a workflow's other branches may change the project meanwhile, so what is put
    back is always limited to named paths.
    """

    def __init__(self, root: Path, snapshots: Snapshots, before: str) -> None:
        self._root, self._snapshots = root, snapshots
        self.before = self.after = before
        self._paths: list[str] = []
        self._time = 0.0

    def apply(self, tree: Worktree, end: str | None) -> None:
        # A change to .gitignore, here or there, must not put a merged file beyond reach.
        files = [self._root / c.path for c in tree.changes(end) if not c.path.endswith("/")]
        self.before = self.after = self._snapshots.include(self.before, files)
        self._paths = [change.path for change in tree.apply(end)]
        self._time = time.time()
        self.after = self._snapshots.take(since=self.before)

    @property
    def is_applied(self) -> bool:
        return bool(self._paths)

    def remove_litter(self, paths: Collection[str]) -> None:
        """Put these back as the merge left them, after a check that is known to write them."""
        if paths:
            self._revert(self.after, self._snapshots.take(since=self.after), paths)

    def take_back(self) -> None:
        """Raises `Conflict`, and changes nothing, if a merged file has changed again."""
        self.let_the_clock_move_on()
        self._revert(self.before, self.after, self._paths)

    def let_the_clock_move_on(self) -> None:
        if any(path.endswith(".py") for path in self._paths):
            time.sleep(until_edits_are_noticed(self._time))

    def _revert(self, before: str, after: str, paths: Collection[str]) -> None:
        named = [PurePosixPath(path) for path in paths]
        wanted = {os.fsencode(each) for path in named for each in (path, *path.parents)}
        with (
            compared(self._snapshots, before, after) as (store, steps),
            Disk.hold(self._root) as disk,
        ):
            ours = [step for step in steps if step.path in wanted and step.can_be_undone]
            disk.rewrite([step.reversed() for step in ours], store)


@contextlib.contextmanager
def marked_as_unjudged(private: Path, diff: str) -> Iterator[None]:
    """Only a process that is killed in here leaves the marker behind."""
    marker = private / _MARKER
    with locked(marker, create=True):
        marker.write_bytes(os.fsencode(diff))
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)


def abandoned_merge(private: Path) -> str | None:
    """The diff of a merge whose process died before the verdict. It is given only once."""
    marker = private / _MARKER
    with contextlib.suppress(FileNotFoundError):
        if (diff := marker.read_bytes()) and not is_held(marker):
            marker.unlink()
            return os.fsdecode(diff)
    return None
