"""The project as its attempts share it: who may change it when, and copies for the others."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from msgspec import Struct

from elelem.base.threads import finish_off_loop, stoppable_off_loop
from elelem.delegates.project_lock import ProjectLock, Start
from elelem.delegates.saved_diffs import save_diff
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.worktrees import Worktree

# Says that the named paths have been written, so that a later change to them is another's.
Written = Callable[[], Awaitable[None]]


class SharedProject(Struct, frozen=True, kw_only=True):
    root: Path
    private: Path  # its folder in elelem's state
    copies: Path
    lock: ProjectLock
    queues: bool  # whether to wait for other attempts that work in the project itself
    snapshots: Snapshots
    # Makes changes undoable: those of elelem's own tools and to the paths, or with None, any.
    changing: Callable[[Sequence[Path] | None], contextlib.AbstractAsyncContextManager[Written]]
    notice: Callable[[str], None]

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[Start | None]:
        """Gives None if the project is ours meanwhile, or else the snapshot to work from."""
        if not self.queues:
            yield None
            return
        async with self.lock.hold_or_learn_start() as start:
            if start:
                self.notice(
                    "Another attempt is at work in this project, so this one gets a private copy "
                    "of what that began with. Its change is merged once the other has ended."
                )
            yield start

    @contextlib.asynccontextmanager
    async def merging(self, paths: Sequence[Path]) -> AsyncIterator[Written]:
        """The locks are outermost, so that the next one's merge is no part of this turn."""
        turn = self.lock.hold() if self.queues else contextlib.nullcontext()
        async with turn, self.lock.hold_merges(), self.changing(paths) as written:
            yield written

    async def settled_start(self) -> Start:
        """The project as it is, with no merge in it that may yet be taken back."""
        async with self.lock.hold_merges():
            return self.snapshots, await stoppable_off_loop(self.snapshots.take)

    def copy(self, start: Start) -> contextlib.AbstractAsyncContextManager[Worktree]:
        return Worktree.opened(self.root, self.copies, start=start)

    async def save_diff(self, tree: Worktree, end: str | None, name: str) -> str | None:
        try:
            return await finish_off_loop(save_diff, self.private / "races", tree, end, name)
        except (WorkspaceError, OSError) as error:
            self.notice(f"The diff of {name}'s change was not saved: {error}")
            return None
