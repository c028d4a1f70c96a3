"""The folders whose files the model can edit, in this run or in another one nearby."""

import os
from collections.abc import Iterable
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.workspace.subpaths import inside


class WritableFolders:
    def __init__(self, root: Path, granted: Iterable[str] = ()) -> None:
        folders = [root, *(root / os.path.expanduser(folder) for folder in granted)]
        top = repository_top(root)
        if top and not Path.home().resolve().is_relative_to(top):  # not a repository of dotfiles
            folders.append(top)
        self.folders = [os.path.realpath(folder) for folder in folders]

    def reach(self, path: str) -> bool:
        """Whether `path` lies in one of them, or leads through one, as a link there could."""
        path = os.path.abspath(path)
        for _ in range(40):
            steps = (path, *map(str, Path(path).parents))
            real = [path, *map(os.path.realpath, steps)]
            if any(inside(step, folder) for step in real for folder in self.folders):
                return True
            if not os.path.islink(path):
                return False
            folder = os.path.realpath(os.path.dirname(path))
            path = os.path.normpath(os.path.join(folder, os.readlink(path)))
        return False
