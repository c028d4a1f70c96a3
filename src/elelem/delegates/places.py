"""Where agents find their settings and programs, and where their state is kept."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from elelem.base.folders import state_folder


def repository_top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def project_folders(root: Path, env: Mapping[str, str]) -> list[Path]:
    """Agents look for settings up to the repository's top. Those at home are the user's own."""
    chain = [root, *root.parents]
    top = chain.index(repository_top(root) or root)
    home = Path(env.get("HOME", "/")).resolve()
    return [folder for folder in chain[: top + 1] if not home.is_relative_to(folder)]


def path_outside(root: Path, env: Mapping[str, str]) -> str:
    """PATH without the project, where a sandboxed command could plant a `codex` or a `node`."""
    project = tuple(f"{folder}/" for folder in project_folders(root, env))
    entries = filter(os.path.isabs, os.get_exec_path(env))
    return os.pathsep.join(
        entry
        for entry in entries
        if not any(f"{name}/".startswith(project) for name in (entry, os.path.realpath(entry)))
    )


def state_dir(root: Path, env: Mapping[str, str]) -> Path:
    return state_folder(env) / "delegates" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
