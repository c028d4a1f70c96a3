"""The changes of private copies, kept as diffs for after the copies are gone."""

import shutil
import tempfile
import time
from pathlib import Path

from elelem.workspace.worktrees import Worktree
from elelem.workspace.writing.whole import save

DIFFS_KEPT = 100
_KEPT_SECONDS = 86_400  # however many there are: a running workflow may yet name them


def save_diff(folder: Path, tree: Worktree, end: str | None, name: str) -> str | None:
    """The file that now holds the change, if there is any change."""
    if not (patch := tree.patch(end)):
        return None
    folder.mkdir(exist_ok=True)
    for old in sorted(folder.iterdir())[: 1 - DIFFS_KEPT]:
        if old.name < _stamp(time.time() - _KEPT_SECONDS):
            shutil.rmtree(old, ignore_errors=True)
    file = Path(tempfile.mkdtemp(prefix=_stamp(time.time()), dir=folder), f"{name}.diff")
    save(file, patch)
    return str(file)


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime(moment))
