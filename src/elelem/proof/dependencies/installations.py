"""Where the dependencies that a check may use are installed."""

import os
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from elelem.proof.dependencies.files import entries
from elelem.workspace.copies import virtualenvs
from elelem.workspace.copies.description import describe
from elelem.workspace.trees.scan import is_virtualenv
from elelem.workspace.worktrees import copied_folder

_NOT_SEARCHED = frozenset({".git", ".hg", ".jj", ".svn", ".tox", ".nox", "__pycache__", "target"})
_MOST_FOLDERS = 2000  # nearest first, from the check's folder and from the repository's top


class Installations:
    """Real paths. For a private copy they are its own, and those that it shares."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root = str(root)
        self.copy = describe(root)
        self.top = self.copy.top if self.copy else str(copied_folder(root))
        found = [*_search(self.root), *(_search(self.top) if self.top != self.root else ())]
        found += map(str, virtualenvs.in_use(env))
        if self.copy:
            found += [*self.copy.environments, *self.copy.environments.values()]
            # Of an environment that also holds source, only lib/ and bin/ are shared.
            found += [folder.removesuffix("/lib") for folder in self.copy.shared]
        found = list(dict.fromkeys(found))
        self.virtualenvs = list(filter(is_virtualenv, found))
        self.node_modules = [folder for folder in found if folder.endswith("/node_modules")]

    def stand_in_for(self, folder: str) -> str | None:
        """The copy's thin version of a shared folder."""
        if not self.copy:
            return None
        thin = self.copy.environments.get(folder) or self.copy.twin(folder)
        return thin if thin != folder else None

    def from_root(self, path: str) -> str:
        return os.path.relpath(self.copy.twin(path) if self.copy else path, self.root)


def _search(top: str) -> list[str]:
    found = []
    pending = deque([top])
    for _ in range(_MOST_FOLDERS):
        if not pending:
            break
        folder = pending.popleft()
        inside = entries(folder)
        if any(entry.name == "pyvenv.cfg" for entry in inside):
            found.append(folder)
            continue
        for entry in inside:
            is_linked_venv = entry.is_symlink() and is_virtualenv(entry.path)
            if is_linked_venv or (entry.name == "node_modules" and os.path.isdir(entry)):
                found.append(os.path.realpath(entry.path))
            elif entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SEARCHED:
                pending.append(entry.path)
    return found
