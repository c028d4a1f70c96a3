"""Tells objects that a command destroyed from those that it merely packed anew."""

import os
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from elelem.workspace.undo.repositories.repository import Repository, Unreadable
from elelem.workspace.undo.versions import Step, Version

_LOOSE = re.compile(rb"/objects/([0-9a-f]{2})/([0-9a-f]{38}|[0-9a-f]{62})\Z")
_PACK = re.compile(rb"(.*/objects/pack/[^/]+)\.(?:pack|idx|rev|mtimes|promisor|keep)", re.DOTALL)
_INDEX_START = b"\xfftOc\0\0\0\2"
_NAMES_AT = len(_INDEX_START) + 256 * 4


def losses(
    repository: Repository, steps: Sequence[Step], read: Callable[[Version], bytes]
) -> tuple[list[Step], int]:
    """Of the steps in `objects` and `lfs`, those that bring something back; and how many objects.

    They are minor, since a file that has that name later has the same content.
    """
    harmed = [step for step in steps if _is_harmed(step)]
    lost = [step for step in harmed if step.path.startswith(repository.folder + b"/lfs/objects/")]
    count = len(lost)
    loose = {b"".join(at.groups()): step for step in harmed if (at := _LOOSE.search(step.path))}
    present = _present(repository, [name for name, step in loose.items() if step.new is None])
    for name in loose.keys() - present:
        lost.append(loose[name])
        count += 1
    packs: dict[bytes, list[Step]] = {}
    for step in harmed:
        if pack := _PACK.fullmatch(step.path):
            packs.setdefault(pack[1], []).append(step)
    for parts in packs.values():
        if missing := _missing_from(repository, parts, read):
            lost += parts
            count += missing
    above = {os.path.dirname(step.path) for step in lost}
    above |= {os.path.dirname(folder) for folder in above}
    lost += [step for step in steps if step.path in above and step.old and not step.new]
    return [replace(step, minor=True) for step in lost], count


def _is_harmed(step: Step) -> bool:
    old, new = step.old, step.new
    if old is None or not old.is_file:
        return False
    if new is None or not new.is_file or new.size != old.size:
        return True
    if old.digest and new.digest:
        return old.digest != new.digest
    # Git puts a whole new file in place of one with the same name, and never writes into one.
    return old.inode == new.inode and old.modified != new.modified


def _present(repository: Repository, names: Sequence[bytes]) -> set[bytes]:
    try:
        return set(repository.types(names))
    except Unreadable:
        return set()


def _missing_from(
    repository: Repository, parts: Sequence[Step], read: Callable[[Version], bytes]
) -> int:
    """How many of a pack's objects are gone, or 1 if that cannot be told."""
    index = next((step.old for step in parts if step.path.endswith(b".idx")), None)
    if index is None or any(step.new for step in parts):
        return int(any(step.path.endswith((b".pack", b".idx")) for step in parts))
    content, size = read(index), len(repository.no_id) // 2
    if not content.startswith(_INDEX_START):
        return 1
    end = _NAMES_AT + size * int.from_bytes(content[_NAMES_AT - 4 : _NAMES_AT])
    missing, batch = 0, size * 100_000
    for start in range(_NAMES_AT, min(end, len(content)), batch):
        names = content[start : min(start + batch, end)].hex(" ", size).encode().split()
        missing += len(names) - len(_present(repository, names))
    return missing
