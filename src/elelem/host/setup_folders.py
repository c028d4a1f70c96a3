"""Where settings, commands, sub-agents and skills are kept, in Claude Code's formats."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from elelem.base.folders import repository_top

__all__ = ["SURVEY", "SetupItem"]

_NAMES = (".claude", ".agents")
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
