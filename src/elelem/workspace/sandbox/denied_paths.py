"""Where a jail's denied files are, as commands move the folders that hold them."""

import threading
import weakref
from collections.abc import Callable, Iterable

from elelem.workspace.subpaths import lineage

# Held from before a folder's move is judged until it is made, since every jail has to know of it.
moving = threading.Lock()
_of_every_jail: "weakref.WeakSet[DeniedPaths]" = weakref.WeakSet()


class DeniedPaths:
    """`would_find` tells whether later jails would deny a path too."""

    def __init__(self, paths: Iterable[str], would_find: Callable[[str], bool]) -> None:
        # By their lower case, as some file systems take a name in any case.
        self._paths = {path.lower(): path for path in paths}
        self._would_find = would_find
        with moving:
            _of_every_jail.add(self)

    def __contains__(self, path: str) -> bool:
        return bool(self._paths) and not self._paths.keys().isdisjoint(lineage(path.lower()))

    def follow(self, old: str, new: str, *, swaps: bool) -> bool:
        """Deny the new paths as well as the old. False if the move would uncover a file."""
        moves = [(old, new), (new, old)] if swaps else [(old, new)]
        if not all(self._would_find(path) for move in moves for path in self._carried(*move)):
            return False
        for each in _of_every_jail:
            if carried := [path for move in moves for path in each._carried(*move)]:
                each._paths = each._paths | {path.lower(): path for path in carried}
        return True

    def _carried(self, old: str, new: str) -> list[str]:
        start = f"{old.lower()}/"
        below = (path for key, path in self._paths.items() if key.startswith(start))
        return ["/".join([new, *path.split("/")[old.count("/") + 1 :]]) for path in below]
