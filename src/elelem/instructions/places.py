"""Where instruction files are. What reads them is loaded only if there are some."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from elelem.base.folders import repository_top
from elelem.host.setup_folders import markdown_below

_AGENTS = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD")
_CLAUDE = ("CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD")


class InstructionFile(NamedTuple):
    path: Path
    limit: Path | None  # the folder that a project's file may not lead out of
    rule_for: Path | None = None  # the folder from which a rule's `paths` start


def users_files(home: Path, root: Path) -> list[InstructionFile]:
    return _in_setup_folders(home, None, root)


def project_files(root: Path) -> list[InstructionFile]:
    """From the repository's root down to the project's."""
    folders = [root, *root.parents]
    top = repository_top(root)
    if top is None:  # no repository: the nearest file at or above the project is its own
        top = next((f for f in folders if _first(f, _AGENTS) or _first(f, _CLAUDE)), root)
    found = []
    for folder in reversed(folders[: folders.index(top) + 1]):
        found += _files_in(folder, _limit(folder, top))
    return found


def subfolders_files(folder: Path, root: Path) -> list[InstructionFile]:
    return _files_in(folder, _limit(root, repository_top(root) or root))


def _limit(folder: Path, top: Path) -> Path:
    """A repository of dotfiles does not open the home folder to a project inside it."""
    return folder if Path.home().is_relative_to(top) else top


def _files_in(folder: Path, limit: Path) -> list[InstructionFile]:
    shared = (*_first(folder, _AGENTS), *_first(folder, _CLAUDE))
    return [
        *(InstructionFile(path, limit) for path in shared),
        *(_in_setup_folders(folder, limit, folder) if folder != Path.home() else ()),
        *(InstructionFile(path, limit) for path in _first(folder, ("CLAUDE.local.md",))),
    ]


def _in_setup_folders(parent: Path, limit: Path | None, base: Path) -> list[InstructionFile]:
    found = []
    for folder in filter(os.path.isdir, (parent / ".agents", parent / ".claude")):
        named = (*_first(folder, _AGENTS), *_first(folder, _CLAUDE))
        found += [InstructionFile(path, limit) for path in named]
        found += [InstructionFile(path, limit, base) for path in markdown_below(folder / "rules")]
    return found


def _first(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in names if os.path.isfile(f"{folder}/{name}")][:1]
