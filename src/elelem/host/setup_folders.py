"""Where settings, commands, sub-agents and skills are kept, in Claude Code's formats."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from elelem.base.folders import repository_top

if TYPE_CHECKING:
    from elelem.workspace.paths import Workspace

__all__ = ["SURVEY", "SetupItem"]

TRUST_ADVICE = " Read them, then run `elelem trust`."
_NAMES = (".claude", ".agents")
_MAX_SUBFOLDERS = 2_000
SETTINGS_FILES = ("settings.json", "settings.local.json")
SURVEY = "survey:"
"""A service whose name starts with this gives `doctor` a list of `SetupItem`."""


class SetupFolder(NamedTuple):
    path: Path
    is_users: bool  # or else it came with the project


class SetupItem(NamedTuple):
    """Something in a set-up, such as "the command /fix", and why it is not in force, if so."""

    file: Path
    what: str
    problem: str = ""


def settings_files(folders: list[SetupFolder]) -> list[tuple[Path, SetupFolder]]:
    named = ((folder.path / name, folder) for folder in folders for name in SETTINGS_FILES)
    return [(file, folder) for file, folder in named if os.path.isfile(file)]


def markdown_below(top: Path) -> list[Path]:
    """Links are followed, as shared files are often linked in, and each folder is read once."""
    found, visited = [], set[str]()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or len(visited) >= _MAX_SUBFOLDERS:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        found += [Path(folder, name) for name in sorted(names) if name.lower().endswith(".md")]
    return list(filter(os.path.isfile, found))


def may_be_read(workspace: Workspace, path: Path) -> bool:
    """By the deny rules, under its own name and that of what it links to."""
    return not any(map(workspace.is_read_denied, (str(path), os.path.realpath(path))))


def setup_folders(root: Path, home: Path | None) -> list[SetupFolder]:
    """Those that exist: the user's, then the repository's from its top down. A later one wins."""
    top = repository_top(root) or root
    above = [folder for folder in reversed((root, *root.parents)) if folder.is_relative_to(top)]
    users = [SetupFolder(home / name, True) for name in _NAMES] if home else []
    own = {os.path.realpath(Path.home() / name) for name in _NAMES}
    projects = [SetupFolder(folder / name, False) for folder in above for name in _NAMES]
    return [
        each
        for each in (*users, *projects)
        if os.path.isdir(each.path) and (each.is_users or os.path.realpath(each.path) not in own)
    ]
