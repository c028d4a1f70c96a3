"""How an attempt's change leaves its private copy: merged into the project, or saved as a diff."""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from elelem.base.threads import finish_off_loop
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict
from elelem.workspace.worktrees import Worktree

DIFFS_KEPT = 100
_KEPT_SECONDS = 86_400  # however many there are: a running workflow may yet name them


class Handover:
    """`changing` wraps each merge: it waits for the project, and makes the merge undoable."""

    def __init__(
        self, folder: Path, changing: Callable[[], AbstractAsyncContextManager[object]]
    ) -> None:
        self._folder, self._changing = folder, changing

    async def merge(self, tree: Worktree, end: str | None) -> str:
        """Returns why nothing was merged, or else nothing."""
        try:
            async with self._changing():
                await finish_off_loop(tree.apply, end)
        except Conflict as clash:
            paths = ", ".join(clash.paths)
            return f"it clashes with other changes to {paths}, so none of it was merged"
        except WorkspaceError as error:
            return str(error)
        return ""

    async def save_diff(self, tree: Worktree, end: str | None, name: str) -> str | None:
        """The file that now holds the change, if there is any change."""
        return await finish_off_loop(self._save_diff, tree, end, name)

    def _save_diff(self, tree: Worktree, end: str | None, name: str) -> str | None:
        if not (patch := tree.patch(end)):
            return None
        self._folder.mkdir(exist_ok=True)
        for old in sorted(self._folder.iterdir())[: 1 - DIFFS_KEPT]:
            if old.name < _stamp(time.time() - _KEPT_SECONDS):
                shutil.rmtree(old, ignore_errors=True)
        file = Path(tempfile.mkdtemp(prefix=_stamp(time.time()), dir=self._folder), f"{name}.diff")
        file.write_bytes(patch)
        return str(file)


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime(moment))
