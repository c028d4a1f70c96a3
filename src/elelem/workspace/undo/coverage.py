"""Which paths one record follows, while the agent's own changes alter what is ignored."""

import contextlib
import os

from elelem.workspace.undo.path_kinds import DISPOSABLE, MARKERS, PathKinds


class Coverage:
    """Old files go by the rules `before`, so that editing .gitignore cannot hide a change."""

    def __init__(self, root: bytes) -> None:
        self.before, self.now = PathKinds(root), PathKinds(root)
        self.made: set[bytes] = set()  # by the agent: folders, among other things
        self.packages: set[bytes] = set()  # folders of installed packages that were changed
        self._marked: set[bytes] = set()  # folders in which a marker has just been touched

    def judge(self, path: bytes) -> bool:
        """Whether to follow `path`, which is about to change."""
        if os.path.basename(path) in MARKERS:
            self._marked.add(os.path.dirname(path))
        kind = self.before.of(path)
        if kind not in DISPOSABLE and os.path.isdir(path) and not os.path.islink(path):
            kind = self.before.of(path, is_folder=True)
        if kind == "packages":
            self.packages.add(self.before.top_of(path))
        return kind not in DISPOSABLE

    def before_move(self, source: bytes, target: bytes) -> None:
        """cargo makes `target` by renaming a new folder that holds nothing but its marker."""
        if source in self.made and not os.path.lexists(target):
            with contextlib.suppress(OSError):
                if set(os.listdir(source)) <= set(MARKERS):
                    self.made.add(target)
                    self._marked.add(target)

    def was_disposable(self, path: bytes) -> bool:
        return self.before.of(path) in DISPOSABLE

    def is_disposable(self, path: bytes) -> bool:
        return self.now.of(path) in DISPOSABLE

    def reread_markers(self) -> None:
        """Only in a folder that the agent made does a marker of its own count for old files."""
        while self._marked:
            self.now.forget(folder := self._marked.pop())
            if folder in self.made:
                self.before.forget(folder)
