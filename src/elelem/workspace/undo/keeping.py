"""Keeps the old content of the files that one span touches, as late as possible.

A file that is only moved, linked or given another mode still holds its content, so it is followed
by its inode, and copied only if that is about to be destroyed.
"""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from elelem.workspace.errors import CannotKeep
from elelem.workspace.undo import reaching
from elelem.workspace.undo.contents import SMALL_BYTES, Contents
from elelem.workspace.undo.coverage import Coverage
from elelem.workspace.undo.looking import hard_links, version_of
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Touch
from elelem.workspace.undo.versions import Version


class ContentKeeper:
    """`touch` is told of a file's other names, and `log` stores touches that have gained a copy."""

    def __init__(
        self,
        root: bytes,
        contents: Contents,
        coverage: Coverage,
        progress: Progress,
        *,
        touch: Callable[[bytes], object],
        log: Callable[[list[Touch]], None],
    ) -> None:
        self._root, self._contents, self._coverage = root, contents, coverage
        self._progress, self._touch, self._log = progress, touch, log
        self._unkept: dict[int, list[Touch]] = {}  # by the inode that still has their old content
        self._linked: dict[int, list[Touch]] = {}  # by the inode that is kept as a link
        self._names: dict[int, list[bytes]] | None = None

    def follow(self, touch: Touch) -> None:
        if touch.old and touch.old.is_file:
            self._unkept.setdefault(touch.old.inode, []).append(touch)

    def keep(self, path: bytes, *, is_going: bool) -> None:
        """The file at `path` is about to be written, or else `is_going` for good."""
        try:
            info = reaching.status(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        now = version_of(info)
        if not now or not now.is_file:
            return
        if not is_going and now.inode in self._linked:
            self._stop_linking(path, now.inode)
        if not (touches := self._unkept.get(now.inode)):
            return
        if not is_going and info.st_nlink > 1:
            self.touch_other_names(path)
        kept = None
        if is_going and info.st_nlink == 1 and info.st_size > SMALL_BYTES:
            kept = self._contents.keep_link(path, now)
        if kept:
            self._linked[now.inode] = touches
        self._give(self._unkept, now.inode, kept or self._copy(path, now))

    def touch_other_names(self, path: bytes) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            now = version_of(info := reaching.status(path))
            if now and now.is_file and info.st_nlink > 1:
                for name in self._other_names(path, now.inode):
                    self._touch(name)

    def secure(self, touch: Touch) -> None:
        """As its span ends: copy a file that could otherwise change unseen afterwards."""
        if not (now := touch.new):
            return
        if now.inode in self._linked:  # its removal failed
            self._stop_linking(touch.path, now.inode)
        elif touch.is_moved and self._has_become_disposable(touch.path, now.inode):
            with contextlib.suppress(OSError, CannotKeep):  # it is still followed by its inode
                self._give(self._unkept, now.inode, self._copy(touch.path, now))

    def end_span(self) -> None:
        self._unkept, self._linked, self._names = {}, {}, None

    def _has_become_disposable(self, path: bytes, inode: int) -> bool:
        if not (touches := self._unkept.get(inode)) or not self._coverage.is_disposable(path):
            return False
        return not all(self._coverage.was_disposable(touch.path) for touch in touches)

    def _other_names(self, path: bytes, inode: int) -> list[bytes]:
        """The hard links to a file change with it. Finding them takes a walk, once in a span."""
        if self._names is None:
            self._names = hard_links(self._root, self._coverage.before)
        return [name for name in self._names.get(inode, ()) if name != path]

    def _stop_linking(self, path: bytes, inode: int) -> None:
        linked = self._linked[inode][0].old
        assert linked
        self._give(self._linked, inode, self._copy(path, linked))
        self._contents.drop(linked)

    def _copy(self, path: bytes, version: Version) -> Version:
        return self._contents.keep_copy(path, version, self._progress.copying(path, version.size))

    def _give(self, waiting: dict[int, list[Touch]], inode: int, kept: Version) -> None:
        for touch in (touches := waiting.pop(inode)):
            assert touch.old
            touch.old = replace(touch.old, size=kept.size, digest=kept.digest, kept=kept.kept)
        self._log(touches)
