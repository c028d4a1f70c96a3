"""Works out what the steps of one tool call in a git folder mean."""

import re
from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from elelem.workspace.undo.repositories import index, objects, orphans
from elelem.workspace.undo.repositories.folders import is_object, is_passing
from elelem.workspace.undo.repositories.records import (
    HEAD,
    STASH,
    Fate,
    LogChange,
    RefChange,
    RepositoryChange,
    RepositoryState,
    is_id,
)
from elelem.workspace.undo.repositories.ref_stores import RefStore, refs_of, stashes
from elelem.workspace.undo.repositories.refs import RefFiles, is_ref_name
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, read_state
from elelem.workspace.undo.versions import Step, Version

_REFS = re.compile(rb"HEAD|packed-refs|(?:refs|logs|reftable)(?:/.*)?", re.DOTALL)
_INDEX = re.compile(rb"index|sharedindex\.\w+")
_OF_NO_VALUE = re.compile(
    rb"ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|\w+_EDITMSG|gc\.log|info/refs|fsmonitor--daemon.*"
)
_OPERATIONS = {
    b"MERGE_HEAD": "merge",
    b"rebase-merge": "rebase",
    b"rebase-apply": "rebase",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"REVERT_HEAD": "revert",
    b"BISECT_START": "bisection",
}


def interpret(
    folder: bytes,
    before: RepositoryState | None,
    steps: list[Step],
    read: Callable[[Version], bytes],
    *,
    removed: Collection[bytes],
) -> tuple[list[Step], RepositoryChange | None]:
    """The steps to reverse as plain files, and the rest by its meaning.

    After a change with a `fate`, pass None as `before` for the rest of the turn.
    """
    steps = [step for step in steps if not is_passing(step.path)]
    after = read_state(folder)
    fate = _fate(folder, before, after, steps, removed)
    if before and not fate:
        earlier = {step.path: step.old for step in steps}
        # The user may have run git again since, so what is kept comes before what is on disk.
        later = {step.path: step.new for step in steps if not step.new or step.new.kept}
        try:
            with (
                Repository(folder, before, earlier, read) as old,
                Repository(folder, before, later, read) as new,
            ):
                return _by_meaning(old, new, steps, read)
        except Unreadable:
            fate = "" if before.reftable else "broken"  # a reftable may be too new for this git
    plain = [
        replace(step, minor=True) if _OF_NO_VALUE.fullmatch(step.path, len(folder) + 1) else step
        for step in steps
    ]
    return plain, RepositoryChange(folder, fate) if fate else None


def _fate(
    folder: bytes,
    before: RepositoryState | None,
    after: RepositoryState | None,
    steps: list[Step],
    removed: Collection[bytes],
) -> Fate:
    head = next((step for step in steps if step.path == folder + b"/HEAD"), None)
    if head and not head.old:
        return "made"
    if head and not head.new:
        return "removed"
    if folder + b"/HEAD" in removed:  # git itself tries, in vain, to remove the folder
        return "replaced"
    return "broken" if before and before != after else ""


def _by_meaning(
    old: Repository, new: Repository, steps: list[Step], read: Callable[[Version], bytes]
) -> tuple[list[Step], RepositoryChange | None]:
    named = {step.path[len(new.folder) + 1 :]: step for step in steps if not is_object(step.path)}

    def take(pattern: re.Pattern[bytes]) -> dict[bytes, Step]:
        return {name: named.pop(name) for name in list(named) if pattern.fullmatch(name)}

    take(_OF_NO_VALUE)
    plain, lost = objects.losses(new, [step for step in steps if is_object(step.path)], read)
    change = RepositoryChange(new.folder, lost_objects=lost)
    if touched := take(_REFS):
        if old.state.reftable:  # git reads no ref whose object is missing
            old.borrow(step.path for step in plain)
        was, now = refs_of(old), refs_of(new)
        refs = tuple(_ref_changes(new, was, now, touched))
        change = replace(change, refs=refs, logs=tuple(_log_changes(was, now, touched)))
    if touched := take(_INDEX):
        try:
            change = replace(change, index=index.differences(old, new))
        except Unreadable:
            plain += touched.values()
    change = replace(change, packs=orphans.packed(new, refs_of(new), change))
    for name, operation in _OPERATIONS.items():
        if (step := named.get(name)) and not (step.old and step.new):
            change = replace(change, **{"ended" if step.old else "began": operation})
    if (shallow := named.get(b"shallow")) and shallow.new:
        del named[b"shallow"]  # the commits that were fetched stay, and need it
    plain += [replace(step, minor=name == b"config") for name, step in named.items()]
    return plain, None if change == RepositoryChange(new.folder) else change


def _ref_changes(
    repository: Repository, was: RefStore, now: RefStore, touched: Collection[bytes]
) -> Iterator[RefChange]:
    if isinstance(was, RefFiles) and isinstance(now, RefFiles):
        names = set(touched)
        if b"packed-refs" in touched:
            names.update(name for name, _ in was.packed.items() ^ now.packed.items())
        names = set(filter(is_ref_name, names))
    else:
        names = was.names() | now.names()
    for name in sorted(names - {STASH}):
        old, new = was.value(name), now.value(name)
        if old != new:
            can_advance = (name == HEAD or name.startswith(b"refs/heads/")) and is_id(old)
            forward = can_advance and is_id(new) and repository.is_ancestor(old, new)
            yield RefChange(name, old, new, forward)


def _log_changes(was: RefStore, now: RefStore, touched: Collection[bytes]) -> Iterator[LogChange]:
    """Any change to the stashes, and the other logs that lost an entry."""
    names = {name.removeprefix(b"logs/") for name in touched if name.startswith(b"logs/")}
    for name in sorted(filter(is_ref_name, names - {STASH})):
        old, new = was.log(name), now.log(name)
        if set(old) - set(new):
            yield LogChange(name, old, new)
    if any(name.startswith((b"reftable", b"packed-refs")) or STASH in name for name in touched):
        old, new = stashes(was), stashes(now)
        if old != new:
            yield LogChange(STASH, old, new)
