"""A private copy of the project in which some files are as they were at the baseline."""

import contextlib
import os
import stat
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from msgspec import Struct

from elelem.base.threads import finish_off_loop
from elelem.workspace.copies.description import describe
from elelem.workspace.disk import parent_of
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.removal import remove_folder
from elelem.workspace.subpaths import inside
from elelem.workspace.worktrees import Worktree


class FileVersion(Struct, frozen=True):
    content: bytes | None  # None if there is no such file
    mode: int


Replacements = Mapping[str, FileVersion]


@contextlib.asynccontextmanager
async def trial_copy(root: Path, files: Replacements, copies: Path | None) -> AsyncIterator[Path]:
    async with Worktree.opened(root, copies, ignored=True) as tree:
        await finish_off_loop(replace_files, tree.path, files)
        yield tree.path


def replace_files(folder: Path, files: Replacements) -> None:
    """No link is followed, since the change may have put one where a folder was."""
    places = {os.path.normpath(folder / path): version for path, version in files.items()}
    copy = describe(folder)
    for place in places:
        if not (copy and inside(place, copy.top)):
            raise WorkspaceError(f"{place} lies outside the private copy, so it cannot be judged.")
    try:
        for place in places:
            _remove(place)
        for place, version in places.items():
            if version.content is None:
                _remove_empty_folders(Path(place).parent, folder)
            else:
                _write(place, version.content, version.mode)
    except OSError as error:
        raise WorkspaceError(
            f"Could not put the old files into a private copy: {error}. "
            "Check free space and permissions, then try again."
        ) from error


def _remove(place: str) -> None:
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        parent_of(place) as (parent, name),
    ):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            remove_folder(place)
        else:
            os.unlink(name, dir_fd=parent)


def _remove_empty_folders(folder: Path, kept: Path) -> None:
    """Python would import an empty folder as a package."""
    with contextlib.suppress(OSError):
        while not kept.is_relative_to(folder) and folder.resolve() == folder:
            folder.rmdir()
            folder = folder.parent


def _write(place: str, content: bytes, mode: int) -> None:
    with parent_of(place, create=True) as (parent, name):
        if stat.S_ISLNK(mode):
            os.symlink(content, name, dir_fd=parent)
            return
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        with open(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, stat.S_IMODE(mode))
