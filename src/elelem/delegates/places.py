"""Where agents find their settings, and where their state is kept."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from elelem.base.folders import repository_top, state_folder


def project_folders(root: Path, env: Mapping[str, str]) -> list[Path]:
    """Agents look for settings up to the repository's top. Those at home are the user's own."""
    chain = [root, *root.parents]
    top = chain.index(repository_top(root) or root)
    home = Path(env.get("HOME", "/")).resolve()
    return [folder for folder in chain[: top + 1] if not home.is_relative_to(folder)]


def state_dir(root: Path, env: Mapping[str, str]) -> Path:
    return state_folder(env) / "delegates" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
