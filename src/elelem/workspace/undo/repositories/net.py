"""Adds a turn's changes up to one for each repository."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from elelem.workspace.undo.repositories.records import (
    IndexChange,
    LogChange,
    RefChange,
    RepositoryChange,
)


def net_changes(changes: Sequence[RepositoryChange]) -> list[RepositoryChange]:
    """What follows a change with a `fate` is undone as plain files, and so is left out."""
    totals: dict[bytes, RepositoryChange] = {}
    for change in changes:
        total = totals.get(change.folder)
        totals[change.folder] = _sum(total, change) if total else change
    return [total for total in totals.values() if not _is_void(total)]


def _is_void(change: RepositoryChange) -> bool:
    return change == RepositoryChange(change.folder, packs=change.packs)


def _sum(first: RepositoryChange, then: RepositoryChange) -> RepositoryChange:
    if first.fate == "made":
        return RepositoryChange(first.folder) if then.fate == "removed" else first
    if first.fate:
        return replace(first, fate="replaced" if then.fate == "made" else then.fate or first.fate)
    cancels = first.began and first.began == then.ended
    return RepositoryChange(
        first.folder,
        then.fate,
        _refs((*first.refs, *then.refs)),
        _logs((*first.logs, *then.logs)),
        _index((*first.index, *then.index)),
        (*first.packs, *then.packs),
        first.lost_objects + then.lost_objects,
        began=then.began or ("" if cancels else first.began),
        ended=first.ended or ("" if cancels else then.ended),
    )


def _refs(changes: Iterable[RefChange]) -> tuple[RefChange, ...]:
    found: dict[bytes, RefChange] = {}
    for change in changes:
        first = found.get(change.name, change)
        found[change.name] = replace(
            first, new=change.new, forward=first.forward and change.forward
        )
    return tuple(change for change in found.values() if change.old != change.new)


def _logs(changes: Iterable[LogChange]) -> tuple[LogChange, ...]:
    found: dict[bytes, LogChange] = {}
    for change in changes:
        first = found.get(change.name, LogChange(change.name, change.old, change.old))
        known = {*first.old, *first.new}
        between = tuple(entry for entry in change.old if entry not in known)  # by someone else
        found[change.name] = LogChange(change.name, first.old + between, change.new)
    return tuple(change for change in found.values() if change.old != change.new)


def _index(changes: Iterable[IndexChange]) -> tuple[IndexChange, ...]:
    found: dict[bytes, IndexChange] = {}
    for change in changes:
        first = found.get(change.path)
        # If the two do not meet, the user staged something between them, and that is to return.
        old = first.old if first and first.new == change.old else change.old
        found[change.path] = IndexChange(change.path, old, change.new)
    return tuple(change for change in found.values() if change.old != change.new)
