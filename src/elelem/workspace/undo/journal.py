"""Keeps what stands at a path just before the agent changes it, and later notes what it left."""

import contextlib
import hashlib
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
from elelem.workspace.undo import outcomes, reaching
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.coverage import Coverage
from elelem.workspace.undo.keeping import ContentKeeper
from elelem.workspace.undo.looking import are_alike, look
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Record, RepositoryTouch, Span, Touch
from elelem.workspace.undo.repositories.folders import git_folder_of, is_passing
from elelem.workspace.undo.settling import settled
from elelem.workspace.undo.versions import Version
from elelem.workspace.writing.draft import clear_abandoned, draft_name
from elelem.workspace.writing.whole import ChangedMeanwhile

QUIET_SECONDS = 0.25  # after this long, a call that was let through is taken to have been made


class Journal:
    """The writer of one record. Its caller lets one thread in at a time."""

    def __init__(self, root: Path, record: Record, limit: float, progress: Progress) -> None:
        self._root, self.record, self._progress = os.fsencode(root), record, progress
        self.contents = Contents(record.folder.parent, record.folder.name, limit)
        self.coverage = Coverage(self._root)
        self._keeper = ContentKeeper(
            self._root, self.contents, self.coverage, progress, touch=self._touch, log=self._log
        )
        self._touches: list[Touch] = []
        self._latest: dict[bytes, Touch] = {}
        self._unseen: dict[bytes, float] = {}  # path -> when it was last touched
        self._repositories: dict[bytes, RepositoryTouch] = {}
        self._undone_as_files: set[bytes] = set()  # git folders that were made or damaged
        self._to_log: list[Touch | RepositoryTouch] = []
        self._needed: set[str] = set()
        self._has_spans = False
        self._first_scanned = 0

    def before(self, act: Act, paths: list[bytes | None]) -> None:
        """A path is None if it is scratch. Raises `CannotKeep` if undo could not take this back."""
        named, began = next(filter(None, paths)), time.monotonic()
        if act == "make" and os.path.lexists(named):
            return  # the call will fail
        self.coverage.reread_markers()
        try:
            self._note(act, [path and self._followed(path) for path in paths], paths)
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
            self._keeper.keep(path, is_going=False)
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
        # After a kill, this tells the tool's content from a later save.
        touch.new = Version(stat.S_IFREG, digest=hashlib.sha256(content).hexdigest())
        self._to_log.append(touch)
        with contextlib.suppress(OSError):
            self.flush()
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
        self.coverage.reread_markers()
        for path in [path for path in paths if path in self._unseen]:
            touch = self._latest[path]
            touch.new, touch.is_seen = self._describe(touch), True
            del self._unseen[path]
            self._to_log.append(touch)
        self.flush()

    def settle(
        self, held: Collection[bytes] = (), *, is_last: bool = False, died: float | None = None
    ) -> None:
        """End a span. A path that a command still `held` open waits for a later span, if any."""
        self.coverage.reread_markers()
        for path in held:
            if touch := self._latest.get(path):
                touch.minor, touch.is_seen = not touch.is_named, False
                self._unseen[path] = 0
        staying = [] if is_last else [self._latest[path] for path in held if path in self._latest]
        numbers = {touch.number for touch in staying}
        for touch in self._latest.values():
            if not (touch.is_seen and outcomes.has_moved_on(touch)):
                continue
            if are_alike(touch.old, touch.new):
                self._unseen[touch.path] = 0  # the call may have been slow to take effect
            elif outcomes.is_back(touch, self.contents):
                touch.new = touch.old
        doubtful = [
            path for path in self._unseen if died and outcomes.is_doubtful(self._latest[path], died)
        ]
        for touch in (self._latest[path] for path in self._unseen):
            if touch.number not in numbers:
                touch.new = self._describe(touch)
        for touch in self._latest.values():
            self._keeper.secure(touch)
        ended = [touch for touch in self._touches if touch.number not in numbers]
        for folder in self._undone_as_files:
            self._repositories.pop(folder, None)
        kinds, packages = self.coverage.now, self.coverage.packages
        span = settled(ended, self._repositories, self.contents, kinds, packages)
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
        self._repositories, self._to_log = {}, []
        self._keeper.end_span()

    def close(self, at: int | None = None) -> bool:
        """After the last `settle`. False if nothing changed, and so nothing is stored."""
        if self._has_spans:
            self.record.finish(self.contents.drop_all_but(self._needed), at)
        else:
            self.record.delete()
        return self._has_spans

    def _followed(self, path: bytes) -> bytes | None:
        return path if self.coverage.judge(path) or path in self._latest else None

    def _note(self, act: Act, paths: list[bytes | None], given: list[bytes | None]) -> None:
        if act in ("move", "swap"):
            self._note_move(paths[0], paths[1], given)
            if act == "swap":
                self._note_move(paths[1], paths[0], given[::-1])
        elif act == "link":
            for name in filter(None, paths):
                self._touch(name)
            if paths[0] and not paths[1]:  # through its new name it can change unseen
                self._keeper.keep(paths[0], is_going=False)
        elif path := paths[0]:
            touch = self._touch(path)
            touch.is_removed |= act == "remove"
            self.coverage.made.update([path] * (act == "make"))
            if act in ("write", "remove"):
                self._keeper.keep(path, is_going=act == "remove")
            elif act == "mode":
                self._keeper.touch_other_names(path)

    def _note_move(
        self, source: bytes | None, target: bytes | None, given: list[bytes | None]
    ) -> None:
        if target:
            self._touch(target)
            self._keeper.keep(target, is_going=True)
            source = source or given[0]  # what leaves a disposable folder is followed too
        if not (source or target) or not given[0]:
            return
        if target:
            self.coverage.before_move(given[0], target)
        for suffix in reaching.tree(given[0]):
            if source and not (
                suffix and not target and self.coverage.was_disposable(source + suffix)
            ):
                touch = self._touch(source + suffix)
                touch.is_removed = touch.is_moved = True
                if not target:  # it leaves our sight, and can change there
                    self._keeper.keep(source + suffix, is_going=False)
            if target:
                self._touch(target + suffix).is_moved = True

    def _touch(self, path: bytes) -> Touch:
        touch = self._latest.get(path)
        if touch and touch.is_seen:
            if outcomes.has_moved_on(touch) and not are_alike(touch.old, touch.new):
                touch = None  # another has saved it since, and their version must be kept too
            else:
                if touch.new and touch.new.kept not in ("", touch.old and touch.old.kept):
                    self.contents.drop(touch.new)
                touch.new, touch.is_seen = None, False
                self._to_log.append(touch)
        if touch is None:
            if (folder := git_folder_of(path)) and not is_passing(path):
                self._note_repository(folder)
            self._keeper.follow(touch := self._add(path, look(path)))
            self._progress.tell("Keeping files for undo")
        self._unseen[path] = time.monotonic()
        return touch

    def _add(self, path: bytes, old: Version | None) -> Touch:
        is_ignored = old and self.coverage.before.of(path, is_folder=old.is_folder) != "plain"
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

    def _describe(self, touch: Touch) -> Version | None:
        self._progress.tell("Recording changed files for undo")
        return outcomes.describe(touch, self.contents, self.coverage.now, len(self._touches))

    def _log(self, touches: list[Touch]) -> None:
        self._to_log += touches
        self.flush()

    def flush(self) -> None:
        if self._to_log:
            self.record.append({id(entry): entry for entry in self._to_log}.values())
            self._to_log = []

    def _count_in(self, span: Span) -> None:
        self._has_spans |= bool(span.steps or span.repositories)
        self._undone_as_files.update(each.folder for each in span.repositories if each.fate)
        self._needed.update(
            side.kept for step in span.steps for side in (step.old, step.new) if side and side.kept
        )
