"""Turns the paths that a tool call touched into the steps that it really made."""

import os
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from elelem.workspace import disk
from elelem.workspace.undo.contents import Contents
from elelem.workspace.undo.path_kinds import DISPOSABLE, PathKinds
from elelem.workspace.undo.records import RepositoryTouch, Span, Touch
from elelem.workspace.undo.repositories.folders import git_folder_of
from elelem.workspace.undo.versions import Step, Version


def settled(
    touches: list[Touch],
    repositories: Mapping[bytes, RepositoryTouch],
    contents: Contents,
    kinds: PathKinds,
    packages: Collection[bytes],
) -> Span:
    """Each touch has its `new`. What happened in a git folder is judged by what it means."""
    span = Span([], [], packages=sorted(packages))
    in_git: dict[bytes, list[Step]] = {folder: [] for folder in repositories}
    for step in _steps(touches, contents, kinds):
        folder = git_folder_of(step.path)
        (in_git.setdefault(folder, []) if folder else span.steps).append(step)
    # A virtual environment's folder comes and goes with its packages, unless it holds more.
    bare = set(packages) - {os.path.dirname(step.path) for step in span.steps}
    span.steps = [step for step in span.steps if not (step.path in bare and _is_of_a_folder(step))]
    removed = {touch.path for touch in touches if touch.is_removed and not _is_still_there(touch)}
    for folder, steps in in_git.items():
        if steps:
            from elelem.workspace.undo.repositories.changes import interpret

            before = repositories[folder].state if folder in repositories else None
            steps = [replace(step, minor=False) for step in steps]
            read = partial(_read, contents)
            steps, change = interpret(folder, before, steps, read, removed=removed)
            span.steps += steps
            span.repositories += [change] if change else []
    return span


def _is_still_there(touch: Touch) -> bool:
    """As after a failed move. A new file can get a removed one's inode, but not its time."""
    old, new = touch.old, touch.new
    return bool(old and new and (old.inode, old.modified) == (new.inode, new.modified))


def _steps(touches: list[Touch], contents: Contents, kinds: PathKinds) -> Iterator[Step]:
    latest = {touch.path: touch for touch in touches}
    homes = {t.new.inode: t for t in latest.values() if t.new and t.new.is_file}
    carried = _carried(touches, homes)
    for touch in touches:
        old, new = touch.old, touch.new
        if old and old.is_file and not old.kept:
            is_in_place = new and new.inode == old.inode
            old = _followed(old, touch if is_in_place else homes.get(old.inode))
        if _is_unchanged(touch.path, old, new, contents):
            continue
        is_by_product = new and not (old or touch.is_named or touch.path in carried)
        if new and is_by_product and kinds.of(touch.path, is_folder=new.is_folder) in DISPOSABLE:
            continue
        is_lost = old and old.is_file and not (old.kept or old.at)
        if not (is_lost and kinds.of(touch.path) in DISPOSABLE):
            yield Step(touch.path, old, new, touch.minor, touch.continues)


def _carried(touches: list[Touch], homes: Mapping[int, Touch]) -> set[bytes]:
    """Where moves have put what was there before, with the folders above.

    pytest and cargo fill a new folder and then rename it to their cache, which carries nothing.
    """
    olds = [touch.old for touch in touches if touch.old and touch.is_moved]
    targets = {old.target for old in olds if old.is_link}
    arrived = [homes[old.inode] for old in olds if old.is_file and old.inode in homes]
    arrived += [t for t in touches if t.is_moved and t.new and t.new.target in targets]
    carried: set[bytes] = set()
    for path in (touch.path for touch in arrived):
        while path not in carried:
            carried.add(path)
            path = os.path.dirname(path)
    return carried


def _followed(old: Version, home: Touch | None) -> Version:
    """A file whose content was never in danger, and that is now at `home`."""
    if not home or not home.new or home.new.size != old.size:
        return old
    return replace(
        old, digest=home.new.digest, kept=home.new.kept, at=b"" if home.new.kept else home.path
    )


def _is_of_a_folder(step: Step) -> bool:
    return all(side.is_folder for side in (step.old, step.new) if side)


def _is_unchanged(
    path: bytes, old: Version | None, new: Version | None, contents: Contents
) -> bool:
    if old is None or new is None:
        return old is new
    if old.is_file and not (old.kept or old.digest) and old.inode != new.inode:
        return False
    return old.mode == new.mode and (old.at == path or contents.is_at(path, new, old))


def _read(contents: Contents, version: Version) -> bytes:
    if version.kept:
        return contents.read(version)
    return (version.at and disk.read_if_regular(os.fsdecode(version.at), version.size)) or b""
