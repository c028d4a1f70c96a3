"""Change several files, all or none."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from elelem.workspace import disk
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files
from elelem.workspace.patches.planning import mode_of


def apply_all(files: Files, changes: list[Change]) -> None:
    """If one change fails, those before it are taken back."""
    new_folders = {up for each in changes for up in each.path.parents if not os.path.lexists(up)}
    made: list[Change] = []
    try:
        # Removals come last, so that a kill in mid-move leaves the content in one of its files.
        for change in sorted(changes, key=lambda each: each.after is None):
            mode = mode_of(change.path)
            files.apply(change)
            made.append(replace(change, mode=mode))  # the one to put back
    except BaseException as error:
        left = _take_back(files, made, new_folders)
        if not isinstance(error, WorkspaceError):
            raise
        outcome = f"These stay changed: {', '.join(left)}." if left else "No file was changed."
        raise WorkspaceError(f"{error} {outcome}") from None


def _take_back(files: Files, made: list[Change], new_folders: Collection[Path]) -> list[str]:
    """The names of those that could not be, as when somebody has saved one since."""
    left = []
    for change in reversed(made):
        try:
            files.apply(replace(change, before=change.after, after=change.before))
        except WorkspaceError:
            left.append(change.name)
    for folder in sorted(new_folders, reverse=True):
        with contextlib.suppress(OSError), disk.parent_of(folder) as (parent, name):
            os.rmdir(name, dir_fd=parent)
    return left
