"""Keeps what stands at a path just before the agent changes it, and later notes what it left.

Content is kept as late as possible. A file that is only moved, linked or given another mode still
holds its content, so it is followed by its inode, and copied only if that is about to be destroyed.
"""

import contextlib
import math
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from elelem.workspace import disk
from elelem.workspace.errors import CannotKeep
from elelem.workspace.sandbox.write_calls import Act
from elelem.workspace.undo import reaching
from elelem.workspace.undo.contents import SHOWN_BYTES, SMALL_BYTES, Contents
from elelem.workspace.undo.looking import are_alike, digest_at, hard_links, look, version_of
from elelem.workspace.undo.path_kinds import DISPOSABLE, MARKERS, PathKinds
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Record, RepositoryTouch, Span, Touch
from elelem.workspace.undo.repositories.folders import git_folder_of, is_passing, is_state
from elelem.workspace.undo.settling import settled
from elelem.workspace.undo.versions import Version
from elelem.workspace.writing.draft import clear_abandoned, draft_name
from elelem.workspace.writing.whole import ChangedMeanwhile

QUIET_SECONDS = 0.25  # after this long, a call that was let through is taken to have been made
_MANY_PATHS = 200  # in a larger move, ignored files are not read, and go by their sizes and times


class Journal:
    """The writer of one record. Its caller lets one thread in at a time."""

    def __init__(self, root: Path, record: Record, limit: float, progress: Progress) -> None:
        self._root, self.record, self._progress = os.fsencode(root), record, progress
        self.contents = Contents(record.folder.parent, record.folder.name, limit)
        # The agent cannot hide a change by editing .gitignore, as old files go by the old rules.
        self._kinds_before, self._kinds_now = PathKinds(self._root), PathKinds(self._root)
        self._touches: list[Touch] = []
        self._latest: dict[bytes, Touch] = {}
        self._unseen: dict[bytes, float] = {}  # path -> when it was last touched
        self._unkept: dict[int, list[Touch]] = {}  # by the inode that still has their old content
        self._linked: dict[int, list[Touch]] = {}  # by the inode that is kept as a link
        self._repositories: dict[bytes, RepositoryTouch] = {}
        self._undone_as_files: set[bytes] = set()  # git folders that were made or damaged
        self._to_log: list[Touch | RepositoryTouch] = []
        self._made: set[bytes] = set()  # folders, among other things
        self._marked: set[bytes] = set()  # folders in which a marker has just been touched
        self._names: dict[int, list[bytes]] | None = None
        self._needed: set[str] = set()
        self._has_spans = False
        self._first_scanned = 0
        self.packages: set[bytes] = set()  # folders of installed packages that were changed

    def before(self, act: Act, paths: list[bytes | None]) -> None:
        """A path is None if it is scratch. Raises `CannotKeep` if undo could not take this back."""
        named, began = next(filter(None, paths)), time.monotonic()
        self._reread_markers()
        try:
            self._note(act, [path and self._worth_noting(path) for path in paths], paths)
            self.flush()
        except OSError as error:
            name = os.path.relpath(os.fsdecode(named), os.fsdecode(self._root))
            raise CannotKeep(f"no copy of {name} can be kept ({error.strerror})") from None
        if (now := time.monotonic()) - began > QUIET_SECONDS / 5:  # the call is made only now
            self._unseen |= {p: now for p, when in self._unseen.items() if began <= when < now}

    def before_tool_writes(self, path: bytes) -> None:
        """A file that a tool names is covered, and shown, wherever it lies."""
        try:
            missing = os.path.dirname(path)
            while not os.path.lexists(missing):
                self._touch(missing).minor = False
                missing = os.path.dirname(missing)
            touch = self._touch(path)
            touch.minor, touch.is_named = False, True
            self._unseen[path] = math.inf  # however long the tool takes, it says when it is done
            self._keep(path, is_going=False)
            self.flush()
        except OSError as error:
            name = os.path.relpath(os.fsdecode(path), os.fsdecode(self._root))
            raise CannotKeep(
                f"{name} was not changed, because undo cannot keep a copy of it in "
                f"{self.record.folder.parent} ({error.strerror}). The user must make room."
            ) from None

    @contextlib.contextmanager
    def tool_writing(self, path: bytes, content: bytes) -> Iterator[None]:
        """Around a write of known content, so that nobody else's can be taken for it."""
        count = len(self._touches)
        self.before_tool_writes(path)
        touch = self._latest[path]
        try:
            yield
        except (ChangedMeanwhile, FileExistsError):  # another got there first
            if touch.number >= count:
                touch.new, touch.is_seen = touch.old, True
                del self._latest[path], self._unseen[path]
                self._to_log.append(touch)
            raise
        with contextlib.suppress(OSError):  # then `settle` looks at the file
            if now := look(path):
                touch.new, touch.is_seen = self.contents.keep_bytes(content, now), True
                del self._unseen[path]
                self._to_log.append(touch)
                self.flush()

    def adopt(self, path: bytes, old: Version | None) -> None:
        """Note a change that has happened already. `old` is kept here, or cannot be."""
        touch = self._latest.get(path) or self._add(path, old)
        if touch.number >= self._first_scanned:  # or else it knows an earlier version
            touch.old, touch.is_seen = old, False
            touch.is_removed |= not os.path.lexists(path)
            self._unseen[path] = 0
            self._to_log.append(touch)

    def begin_scan(self, repositories: Iterable[RepositoryTouch]) -> None:
        self._first_scanned = len(self._touches)
        for touch in repositories:
            self._to_log.append(self._repositories.setdefault(touch.folder, touch))
        self.flush()

    def go_on_with(self, path: bytes) -> None:
        """A command has held this file open since an earlier record."""
        self.before("write", [path])
        if touch := self._latest.get(path):
            touch.continues = True

    def recover(self) -> None:
        """Take up the log of a process that died. What changed since may be the user's work."""
        touches: dict[int, Touch] = {}
        for entry in self.record.entries():
            if isinstance(entry, Span):
                touches, self._repositories = {}, {}
                self._count_in(entry)
            elif isinstance(entry, RepositoryTouch):
                self._repositories[entry.folder] = entry
            else:
                touches[entry.number] = entry
        self._touches = [touches[number] for number in sorted(touches)]
        self._latest = {touch.path: touch for touch in self._touches}
        self._unseen = {touch.path: 0 for touch in self._touches if not touch.is_seen}
        for path in (os.fsdecode(touch.path) for touch in self._touches if touch.is_named):
            with contextlib.suppress(OSError), disk.parent_of(path) as (folder, name):
                clear_abandoned(folder, draft_name(name))

    @property
    def is_pending(self) -> bool:
        return bool(self._touches)

    def quiet_paths(self) -> list[bytes]:
        long_ago = time.monotonic() - QUIET_SECONDS
        return [path for path, when in self._unseen.items() if when < long_ago]

    def see(self, paths: Iterable[bytes]) -> None:
        """Note how the agent has left these, so that a later change is known to be another's."""
        self._reread_markers()
        for path in [path for path in paths if path in self._unseen]:
            touch = self._latest[path]
            touch.new, touch.is_seen = self._describe(touch), True
            del self._unseen[path]
            self._to_log.append(touch)
            self._progress.tell("Recording changed files for undo")
        self.flush()

    def settle(
        self, held: Collection[bytes] = (), *, is_last: bool = False, died: float | None = None
    ) -> None:
        """End a span. A path that a command still `held` open waits for a later span, if any."""
        self._reread_markers()
        for path in held:
            if touch := self._latest.get(path):
                touch.minor, touch.is_seen = not touch.is_named, False
                self._unseen[path] = 0
        staying = [] if is_last else [self._latest[path] for path in held if path in self._latest]
        numbers = {touch.number for touch in staying}
        for touch in self._latest.values():
            if not (touch.is_seen and self._has_moved_on(touch)):
                continue
            if self._is_no_change(touch):
                self._unseen[touch.path] = 0  # the call may have been slow to take effect
            elif self._is_back(touch):
                touch.new = touch.old
        doubtful = [path for path in self._unseen if died and _changed_at(path) > died]
        for touch in (self._latest[path] for path in self._unseen):
            if touch.number not in numbers:
                touch.new = self._describe(touch)
                self._progress.tell("Recording changed files for undo")
        for touch in self._latest.values():
            if touch.new and touch.new.inode in self._linked:  # its removal failed
                self._stop_linking(touch.path, touch.new.inode)
            elif touch.new and touch.is_moved:
                self._keep_if_out_of_sight(touch.path, touch.new)
        ended = [touch for touch in self._touches if touch.number not in numbers]
        for folder in self._undone_as_files:
            self._repositories.pop(folder, None)
        span = settled(ended, self._repositories, self.contents, self._kinds_now)
        span.doubtful = doubtful
        staying = [replace(touch, number=number) for number, touch in enumerate(staying)]
        self.record.append([span, *staying])
        self._count_in(span)
        needed = self._needed | {touch.old.kept for touch in staying if touch.old}
        for old in (touch.old for touch in ended):
            if old and old.kept and not old.digest and old.kept not in needed:
                self.contents.drop(old)  # a large file that was opened, but not changed
        self._touches, self._latest = staying, {touch.path: touch for touch in staying}
        self._unseen = dict.fromkeys(self._latest, 0)
        self._unkept, self._linked, self._repositories, self._to_log = {}, {}, {}, []
        self._names = None

    def close(self, at: int | None = None) -> bool:
        """After the last `settle`. False if nothing changed, and so nothing is stored."""
        if self._has_spans:
            self.record.finish(self.contents.drop_all_but(self._needed), at)
        else:
            self.record.delete()
        return self._has_spans

    # Before a change.

    def _reread_markers(self) -> None:
        """Only in a folder that the agent made does a marker of its own count for old files."""
        while self._marked:
            self._kinds_now.forget(folder := self._marked.pop())
            if folder in self._made:
                self._kinds_before.forget(folder)

    def _worth_noting(self, path: bytes) -> bytes | None:
        kinds = self._kinds_before
        if os.path.basename(path) in MARKERS:
            self._marked.add(os.path.dirname(path))
        kind = kinds.of(path)
        if kind not in DISPOSABLE and os.path.isdir(path) and not os.path.islink(path):
            kind = kinds.of(path, is_folder=True)
        if kind == "packages":
            self.packages.add(kinds.top_of(path))
        is_known = path in self._latest
        return None if kind in DISPOSABLE and not is_known else path

    def _note(self, act: Act, paths: list[bytes | None], given: list[bytes | None]) -> None:
        if act in ("move", "swap"):
            self._note_move(paths[0], paths[1], given)
            if act == "swap":
                self._note_move(paths[1], paths[0], given[::-1])
        elif act == "link":
            for name in filter(None, paths):
                self._touch(name)
            if paths[0] and not paths[1]:  # through its new name it can change unseen
                self._keep(paths[0], is_going=False)
        elif (path := paths[0]) and not (act == "make" and os.path.lexists(path)):
            touch = self._touch(path)
            touch.is_removed |= act == "remove"
            self._made.update([path] * (act == "make"))
            if act in ("write", "remove"):
                self._keep(path, is_going=act == "remove")

    def _note_move(
        self, source: bytes | None, target: bytes | None, given: list[bytes | None]
    ) -> None:
        if target:
            self._touch(target)
            self._keep(target, is_going=True)
            source = source or given[0]  # what leaves a disposable folder is followed too
        if not (source or target) or not given[0]:
            return
        for suffix in reaching.tree(given[0]):
            if source and not (suffix and not target and self._is_disposable(source + suffix)):
                touch = self._touch(source + suffix)
                touch.is_removed = touch.is_moved = True
                if not target:  # it leaves our sight, and can change there
                    self._keep(source + suffix, is_going=False)
            if target:
                self._touch(target + suffix).is_moved = True

    def _is_disposable(self, path: bytes) -> bool:
        return self._kinds_before.of(path) in DISPOSABLE

    def _touch(self, path: bytes) -> Touch:
        touch = self._latest.get(path)
        if touch and touch.is_seen:
            if self._has_moved_on(touch) and not self._is_no_change(touch):
                touch = None  # another has saved it since, and their version must be kept too
            else:
                if touch.new and touch.new.kept not in ("", touch.old and touch.old.kept):
                    self.contents.drop(touch.new)
                touch.new, touch.is_seen = None, False
                self._to_log.append(touch)
        if touch is None:
            if (folder := git_folder_of(path)) and not is_passing(path):
                self._note_repository(folder)
            touch = self._add(path, look(path))
            if touch.old and touch.old.is_file:
                self._unkept.setdefault(touch.old.inode, []).append(touch)
        self._unseen[path] = time.monotonic()
        self._progress.tell("Keeping files for undo")
        return touch

    def _add(self, path: bytes, old: Version | None) -> Touch:
        is_ignored = old and self._kinds_before.of(path, is_folder=old.is_folder) != "plain"
        touch = self._latest[path] = Touch(len(self._touches), path, old, minor=bool(is_ignored))
        self._touches.append(touch)
        self._to_log.append(touch)
        self._unseen[path] = time.monotonic()
        return touch

    def _note_repository(self, folder: bytes) -> None:
        if folder not in self._repositories:
            from elelem.workspace.undo.repositories.changes import read_state

            self._repositories[folder] = RepositoryTouch(folder, read_state(folder))
            self._to_log.append(self._repositories[folder])

    def _keep(self, path: bytes, *, is_going: bool) -> None:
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
            for name in self._other_names(path, now.inode):
                self._touch(name)
        kept = None
        if is_going and info.st_nlink == 1 and info.st_size > SMALL_BYTES:
            kept = self.contents.keep_link(path, now)
        if kept:
            self._linked[now.inode] = touches
        self._give(touches, kept or self._copy(path, now))
        del self._unkept[now.inode]

    def _other_names(self, path: bytes, inode: int) -> list[bytes]:
        """The hard links to a file change with it. Finding them takes a walk, once in a span."""
        if self._names is None:
            self._names = hard_links(self._root, self._kinds_before)
        return [name for name in self._names.get(inode, ()) if name != path]

    def _stop_linking(self, path: bytes, inode: int) -> None:
        touches = self._linked[inode]
        linked = touches[0].old
        assert linked
        self._give(touches, self._copy(path, linked))
        del self._linked[inode]
        self.flush()
        self.contents.drop(linked)

    def _copy(self, path: bytes, version: Version) -> Version:
        return self.contents.keep_copy(path, version, self._progress.copying(path, version.size))

    def _give(self, touches: list[Touch], kept: Version) -> None:
        for touch in touches:
            assert touch.old
            touch.old = replace(touch.old, size=kept.size, digest=kept.digest, kept=kept.kept)
        self._to_log += touches

    def flush(self) -> None:
        if self._to_log:
            self.record.append({id(entry): entry for entry in self._to_log}.values())
            self._to_log = []

    # After a change.

    def _has_moved_on(self, touch: Touch) -> bool:
        if touch.new and touch.new.is_file:
            with contextlib.suppress(OSError):
                now = version_of(os.lstat(touch.path))
                return not (now and now.inode == touch.new.inode and are_alike(now, touch.new))
        return not are_alike(_look_if_allowed(touch.path), touch.new)

    def _keep_if_out_of_sight(self, path: bytes, moved: Version) -> None:
        """Its move may have made a file look like a cache or a package, which nobody follows."""
        touches = self._unkept.get(moved.inode)
        if not touches or self._kinds_now.of(path) not in DISPOSABLE:
            return
        if not all(self._is_disposable(touch.path) for touch in touches):
            with contextlib.suppress(OSError, CannotKeep):  # it is still followed by its inode
                self._give(touches, self._copy(path, moved))
                del self._unkept[moved.inode]

    def _is_no_change(self, touch: Touch) -> bool:
        return are_alike(touch.old, touch.new)

    def _is_back(self, touch: Touch) -> bool:
        """As when elelem itself has repaired a protected path."""
        now, old = _look_if_allowed(touch.path), touch.old
        if now and old:
            return now.mode == old.mode and self.contents.is_at(touch.path, now, old)
        return now is old

    def _describe(self, touch: Touch) -> Version | None:
        """What is there now, with as much of its content as a diff and a later undo need."""
        path = touch.path
        try:
            now = look(path)
        except OSError:
            return touch.old  # behind another user's closed folder, it is as good as untouched
        if now and not touch.old and not touch.is_named:
            touch.minor |= self._kinds_now.of(path, is_folder=now.is_folder) != "plain"
        if not now or not now.is_file or now.size > SHOWN_BYTES:
            return now
        with contextlib.suppress(OSError):  # its size and time will have to do
            if not touch.minor or is_state(path):
                kept = self.contents.keep_copy(path, now)
                return kept if kept.digest else replace(kept, digest=digest_at(path))
            is_one_of_many = touch.is_moved and len(self._touches) > _MANY_PATHS
            if now.size <= SMALL_BYTES and not is_one_of_many:
                return replace(now, digest=digest_at(path))
        return now

    def _count_in(self, span: Span) -> None:
        self._has_spans |= bool(span.steps or span.repositories)
        self._undone_as_files.update(each.folder for each in span.repositories if each.fate)
        self._needed.update(
            side.kept for step in span.steps for side in (step.old, step.new) if side and side.kept
        )


def _look_if_allowed(path: bytes) -> Version | None:
    with contextlib.suppress(OSError):
        return look(path)
    return None


def _changed_at(path: bytes) -> float:
    """0 for what is gone: bringing that back overwrites nothing."""
    with contextlib.suppress(OSError):
        info = os.lstat(path)
        return 0 if stat.S_ISDIR(info.st_mode) else info.st_ctime
    return 0
