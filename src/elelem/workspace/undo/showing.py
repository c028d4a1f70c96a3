"""Steps as people see them: a list of files, a patch, or counts of lines."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from elelem.workspace.change import FileChange
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.store import HUGE, Entry
from elelem.workspace.undo.contents import SHOWN_BYTES, Contents
from elelem.workspace.undo.net_change import NetChange
from elelem.workspace.undo.path_kinds import PathKinds
from elelem.workspace.undo.repositories.folders import git_folder_of
from elelem.workspace.undo.versions import Step, Version

_NAMED = 10  # more than these are counted, or shown as the ignored folder that holds them


class FileStat(Struct, frozen=True):
    """The counts of lines are None for a binary, large or ignored file."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    added: int | None
    removed: int | None


def shown_path(path: bytes, root: bytes) -> str:
    """From the project's root, or whole if it lies outside."""
    return os.fsdecode(path.removeprefix(root.rstrip(b"/") + b"/") if path != root else b".")


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED:,} more" if ordered[_NAMED:] else ""
    return ", ".join(ordered[:_NAMED]) + more


def file_changes(steps: list[Step], root: bytes) -> list[FileChange]:
    """Ignored files come last. A git folder, or an ignored one with many changes, is one entry."""
    plain, aside = _parted(steps)
    return [*_changes(plain, root), *_folded(aside, root)]


def notes_on(net: NetChange, root: bytes) -> list[str]:
    """What a turn did that its list of files does not show."""
    notes = []
    if net.repositories:
        from elelem.workspace.undo.repositories.changes import describe

        notes += describe(net.repositories, lambda path: shown_path(path, root))
    unkept = (step for step in net.steps if step.old and step.old.is_file)
    lost = (step.path for step in unkept if step.old and not (step.old.kept or step.old.at))
    if names := listed(shown_path(path, root) for path in lost):
        notes.append(f"No copy was kept, so undo cannot restore: {names}")
    return notes


def patch(steps: list[Step], root: bytes, contents: Contents, *, exact: bool) -> bytes:
    """Ignored files are named before the diff, where `git apply` passes over them."""
    from elelem.workspace.trees.patch import patch_bytes

    plain, aside = _parted(steps)
    sides = _Sides(contents)
    shown = [
        PathStep(os.fsencode(shown_path(step.path, root)), *sides.of(step))
        for step in plain
        if step.path.startswith(root.rstrip(b"/") + b"/")
    ]
    aside += [step for step in plain if not step.path.startswith(root.rstrip(b"/") + b"/")]
    named = (f"Not shown: {change.path!r} was {change.kind}\n" for change in _folded(aside, root))
    return "".join(named).encode() + patch_bytes(sides, shown, exact=exact)


def stats(steps: list[Step], root: bytes, contents: Contents) -> list[FileStat]:
    from elelem.workspace.hunks import hunks

    sides, counts = _Sides(contents), dict[str, tuple[int, int]]()
    for step in _parted(steps)[0]:
        entries = [entry for entry in sides.of(step) if entry]
        if entries and all(entry.covered for entry in entries):
            old, new = (sides.get(entry.digest) if entry else b"" for entry in sides.of(step))
            if b"\0" not in old and b"\0" not in new:
                signs = [line[:1] for line in hunks(old, new)]
                counts[shown_path(step.path, root)] = signs.count(b"+"), signs.count(b"-")
    return [
        FileStat(change.path, change.kind, *counts.get(change.path, (None, None)))
        for change in file_changes(steps, root)
    ]


class _Sides:
    """Versions as the entries and store that a patch is made from."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._versions: list[Version] = []

    def of(self, step: Step) -> tuple[Entry | None, Entry | None]:
        return self._entry(step.old), self._entry(step.new)

    def get(self, digest: bytes) -> bytes:
        version = self._versions[int(digest)]
        return version.target if version.is_link else self._contents.read(version)

    def _entry(self, version: Version | None) -> Entry | None:
        if version is None or version.is_folder:
            return None
        self._versions.append(version)
        is_shown = version.is_link or (
            version.size <= SHOWN_BYTES and self._contents.holds(version)
        )
        return Entry(version.mode if is_shown else HUGE, b"%d" % (len(self._versions) - 1))


def _parted(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    plain, aside = list[Step](), list[Step]()
    for step in sorted(steps, key=lambda step: step.path.split(b"/")):
        (aside if step.minor or git_folder_of(step.path) else plain).append(step)
    return plain, aside


def _folded(steps: list[Step], root: bytes) -> Iterator[FileChange]:
    kinds, by_top = PathKinds(root), defaultdict[bytes, list[Step]](list)
    own = {step.path: step for step in steps}
    for step in steps:
        is_folder = any(side and side.is_folder for side in (step.old, step.new))
        top = git_folder_of(step.path) or kinds.top_of(step.path + b"/." * is_folder)
        by_top[top.removesuffix(b"/.")].append(step)
    for top, inside in by_top.items():
        if len(inside) <= _NAMED and not git_folder_of(top):
            yield from _changes(inside, root)
        else:
            if not git_folder_of(top):
                top = os.path.commonpath([step.path for step in inside])
            was, now = (bool(own[top].old), bool(own[top].new)) if top in own else (True, True)
            yield _change(shown_path(top, root) + "/", was, now)


def _changes(steps: list[Step], root: bytes) -> Iterator[FileChange]:
    """A folder is named only if its mode has changed, or nothing in it is named."""
    parents = {os.path.dirname(step.path) for step in steps}
    for step in steps:
        path, sides = shown_path(step.path, root), (step.old, step.new)
        was_file, is_file = (bool(side and not side.is_folder) for side in sides)
        was_folder, is_folder = (bool(side and side.is_folder) for side in sides)
        if was_file or is_file:
            yield _change(path, was_file, is_file)
        if (was_folder and is_folder) or ((was_folder or is_folder) and step.path not in parents):
            yield _change(path + "/", was_folder, is_folder)


def _change(path: str, was_there: bool, is_there: bool) -> FileChange:
    return FileChange(path, "added" if not was_there else "modified" if is_there else "deleted")
