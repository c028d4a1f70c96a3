"""Finds programs that are to run outside the sandbox, and so must not come from the project.

A sandboxed command could plant a `git`, a `node` or a `codex` in any folder that it can write.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

Folder = os.PathLike[str] | str | bytes


def find(name: str, *project: Folder, system_first: bool = False) -> str | None:
    """`name` on `path_outside(*project)`.

    `system_first` is for elelem's own helpers: an earlier turn may have been granted a folder
    that is on PATH.
    """
    writable = _writable(project, os.environ)
    system = os.defpath.split(os.pathsep) if system_first else []
    for entry in (*system, *_entries_outside(writable, os.environ)):
        program = os.path.join(entry, name)
        can_run = os.path.isfile(program) and os.access(program, os.X_OK)
        if can_run and not os.path.realpath(program).startswith(writable):
            return program
    return None


def path_outside(*project: Folder, env: Mapping[str, str] = os.environ) -> str:
    """PATH without these folders, those that elelem was started in or for, or their repositories.

    An activated `.venv/bin` is first on PATH, and may lie above any of them.
    """
    entries = _entries_outside(_writable(project, env), env)
    return os.pathsep.join(entries) or os.defpath  # an empty PATH means the current folder


def _entries_outside(writable: tuple[str, ...], env: Mapping[str, str]) -> list[str]:
    return [
        entry
        for entry in filter(os.path.isabs, os.get_exec_path(env))
        if not any(f"{name}/".startswith(writable) for name in (entry, os.path.realpath(entry)))
    ]


def _writable(project: tuple[Folder, ...], env: Mapping[str, str]) -> tuple[str, ...]:
    """The project's folders, each with a final slash."""
    named, started_in = _real(*project), _real(os.curdir, env.get("CODER_ALLOWED_DIRECTORY", ""))
    above = {parent for folder in named | started_in for parent in folder.parents}
    repositories = {folder for folder in above if os.path.lexists(folder / ".git")}
    # The home folder holds the user's own programs, even if it is a repository of dotfiles.
    home = Path(os.path.realpath(env.get("HOME", "/")))
    implied = {folder for folder in started_in | repositories if not home.is_relative_to(folder)}
    return tuple(f"{folder}/" for folder in named | implied)


def _real(*folders: Folder) -> set[Path]:
    found = set()
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):  # the current folder may have been deleted
            found.add(Path(os.path.realpath(os.fsdecode(folder))))
    return found
