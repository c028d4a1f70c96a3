"""Works out which of a turn's steps can be reversed on the files as they are now."""

import errno
import os
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from elelem.workspace.undo import reaching
from elelem.workspace.undo.contents import SMALL_BYTES, Contents
from elelem.workspace.undo.looking import are_alike, digest_at, look
from elelem.workspace.undo.path_kinds import PathKinds
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.repositories.changes import is_only_refreshed
from elelem.workspace.undo.repositories.folders import is_index
from elelem.workspace.undo.versions import Step, Version


class Plan(Struct):
    """`steps` go from what is there now, each folder before what it holds."""

    steps: list[Step] = []
    conflicts: set[bytes] = set()
    changed_since: list[Step] = []  # minor, and so left alone
    overwritten: set[bytes] = set()  # by force
    homeless: list[Step] = []  # a file comes back in the place of their folder
    staying: list[Step] = []  # moved files that cannot go back
    lost: list[Step] = []  # their content was never kept, or is gone
    occupied: list[bytes] = []  # folders that stay, because they hold something else
    emptied: dict[bytes, set[bytes]] = {}  # folders that go, with the names that were in them


class Planner:
    """With `force`, later changes are overwritten. `is_resumed` expects a half-done plan."""

    def __init__(
        self, root: bytes, contents: Contents, progress: Progress, *, force: bool, is_resumed: bool
    ) -> None:
        self._contents, self._progress, self._kinds = contents, progress, PathKinds(root)
        self._force, self._is_resumed = force, is_resumed
        self._listings: dict[bytes, Collection[bytes] | None] = {}
        self._steps: dict[bytes, Step] = {}
        self._plan = Plan()

    def plan(self, wanted: Iterable[Step], doubtful: Collection[bytes] = ()) -> Plan:
        """Each wanted step expects `old` to be there, and is to leave `new`."""
        for step in wanted:
            self._consider(step, step.path in doubtful)
            self._progress.tell("Checking files")
        if not self._is_resumed:
            self._drop_what_has_no_folder()
            self._drop_what_has_no_content()
            self._follow_later_changes()
            for step in list(self._steps.values()) if self._force else ():
                if step.path.endswith(b"/.git") and not step.new:
                    self._take_whole(step.path)
        for step in list(self._steps.values()):
            if step.new:
                self._make_way(step)
        needed = {os.path.dirname(path) for path, step in self._steps.items() if step.new}
        for path in sorted(self._steps, reverse=True):
            step = self._steps[path]
            if step.old and step.old.is_folder and not (step.new and step.new.is_folder):
                self._empty(step, is_needed=path in needed)
        self._plan.steps = [self._steps[path] for path in sorted(self._steps)]
        return self._plan

    def changed_meanwhile(self, plan: Plan) -> list[bytes]:
        """What somebody has saved since the plan was made, and it would destroy."""
        changed = [s.path for s in plan.steps if not are_alike(self._look(s.path), s.old)]
        for folder, known in plan.emptied.items():
            changed += [folder + b"/" + name for name in set(self._names(folder) or ()) - known]
        return changed

    def _consider(self, step: Step, is_doubtful: bool) -> None:
        path, expected, wanted = step.path, step.old, step.new
        now = self._look(path)
        is_elsewhere = wanted and wanted.at not in (b"", path) and self._is(path, now, expected)
        if self._is(path, now, wanted) and not (is_elsewhere and not self._is_resumed):
            return
        stays_a_folder = now and now.is_folder and wanted and wanted.is_folder
        if stays_a_folder and not (self._is_resumed or self._is(path, now, expected)):
            return  # somebody has made it, or set its mode
        if self._is(path, now, expected) and not (is_doubtful and not self._force):
            known = now and expected and replace(now, digest=expected.digest, kept=expected.kept)
            self._steps[path] = replace(step, old=known)
        elif self._is_harmless(step, now):
            self._steps[path] = replace(step, old=now)
        elif self._force:
            if now and now.is_file and now.size <= SMALL_BYTES:
                now = replace(now, digest=digest_at(path))  # if it is moved, no copy gives it one
            self._steps[path] = replace(step, old=now)
            self._plan.overwritten.add(path)
        elif step.minor and not (self._is_resumed and wanted and wanted.at):
            self._plan.changed_since.append(step)
        else:
            self._plan.conflicts.add(path)

    def _is_harmless(self, step: Step, now: Version | None) -> bool:
        """Whether going on loses nothing, though the path is not as expected."""
        if now is None:
            return step.minor or self._is_resumed
        if now.is_folder:
            return any(side and side.is_folder for side in (step.old, step.new))
        if is_index(step.path) and step.old and self._contents.holds(step.old):
            return is_only_refreshed(step.path, step.old, self._contents.read)
        sides = [side for side in (step.old, step.new) if side and self._is_resumed]
        is_known = any(self._contents.is_at(step.path, now, side) for side in sides)
        return is_known or (self._is_resumed and self._is_torn(step, now))

    def _is_torn(self, step: Step, now: Version) -> bool:
        """A file with several names is restored in place, which an interrupt can cut short."""
        if not (now.is_file and step.new and step.new.inode == now.inode):
            return False
        is_shared = reaching.status(step.path).st_nlink > 1
        return is_shared and self._contents.begins_as(step.new, step.path)

    def _is(self, path: bytes, now: Version | None, version: Version | None) -> bool:
        if now is None or version is None:
            return now is version
        return now.mode == version.mode and self._contents.is_at(path, now, version)

    def _drop_what_has_no_folder(self) -> None:
        """Another's file in a folder that the turn has put in the place of a file."""
        files = {path for path, step in self._steps.items() if step.new and not step.new.is_folder}
        folders = {os.path.dirname(path) for path, step in self._steps.items() if step.new}
        taken = {folder for folder in folders if not files.isdisjoint(_upwards(folder))}
        for step in list(self._steps.values()) if taken else ():
            if step.new and os.path.dirname(step.path) in taken:
                self._plan.homeless.append(self._steps.pop(step.path))
                if step.old:
                    self._steps[step.path] = replace(step, new=None)

    def _drop_what_has_no_content(self) -> None:
        """Dropping a step can strand a moved file, which must then stay where it is."""
        dropped = [*self._plan.changed_since, *self._plan.homeless]
        while True:
            for source in (step.new.at for step in dropped if step.new):
                if (there := self._steps.get(source)) and there.old and there.old.is_file:
                    dropped.append(self._steps.pop(source))
                    self._plan.staying.append(dropped[-1])
            if not (dropped := [s for s in self._steps.values() if not self._has_content(s)]):
                return
            for step in dropped:
                self._plan.lost.append(self._steps.pop(step.path))

    def _follow_later_changes(self) -> None:
        """A moved file that has changed since goes back, by force, as it is now."""
        for step in list(self._steps.values()):
            source = step.new and self._steps.get(step.new.at)
            if step.new and source and source.old and source.path in self._plan.overwritten:
                wanted = replace(source.old, mode=step.new.mode, at=source.path)
                self._steps[step.path] = replace(step, new=wanted)

    def _take_whole(self, folder: bytes) -> None:
        """Half of a repository is of no use, neither in the project nor in the record."""
        for path in (folder + b"/" + name for name in self._names(folder) or ()):
            if path not in self._steps and (now := self._look(path)):
                self._steps[path] = Step(path, now, None)
                self._plan.overwritten.update([path] * (not now.is_folder))
            self._take_whole(path)

    def _has_content(self, step: Step) -> bool:
        wanted = step.new
        if not wanted or not wanted.is_file or self._contents.holds(wanted):
            return True
        if not wanted.at:
            return False
        if source := self._steps.get(wanted.at):
            return bool(source.old and source.old.is_file)
        return self._is(wanted.at, self._look(wanted.at), wanted)

    def _make_way(self, step: Step) -> None:
        """Plan the folders that a step needs, unless something else stands there."""
        path = step.path
        while self._names(path := os.path.dirname(path)) is None:
            planned = self._steps.get(path)
            if planned and planned.new and planned.new.is_folder:
                return
            if planned.new if planned else self._look(path):
                self._plan.conflicts.add(path)
                return
            there = planned.old if planned else None
            self._steps[path] = Step(path, there, Version(0o040755), step.minor)

    def _empty(self, step: Step, *, is_needed: bool) -> None:
        """A folder stays for as long as anything in it does, caches apart."""
        inside = [step.path + b"/" + name for name in self._names(step.path) or ()]
        staying = [path for path in inside if path not in self._steps or self._steps[path].new]
        if not (is_needed or any(self._is_more_than_a_cache(path) for path in staying)):
            self._plan.emptied[step.path] = set(self._names(step.path) or ())
            return
        del self._steps[step.path]
        if step.new:
            self._plan.conflicts.update(staying)
        else:
            self._plan.occupied.append(step.path)

    def _is_more_than_a_cache(self, path: bytes) -> bool:
        is_folder = self._names(path) is not None
        return not is_folder or self._kinds.of(path, is_folder=True) != "cache"

    def _look(self, path: bytes) -> Version | None:
        """Names are exact, also where the file system ignores their case."""
        folder, name = os.path.split(path)
        return look(path) if name in (self._names(folder) or ()) or not name else None

    def _names(self, folder: bytes) -> Collection[bytes] | None:
        """None if it is no folder."""
        if folder not in self._listings:
            names: Collection[bytes] | None = None
            try:
                names = set(reaching.names_in(folder))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    error.filename = os.fsdecode(folder)
                    raise
            self._listings[folder] = names
        return self._listings[folder]


def _upwards(path: bytes) -> Iterator[bytes]:
    while path != b"/":
        yield path
        path = os.path.dirname(path)
