"""What is stored about a repository and a change to it."""

from typing import Literal

from msgspec import Struct

HEAD = b"HEAD"
STASH = b"refs/stash"
SYMBOLIC = b"ref: "

Fate = Literal["", "made", "removed", "replaced", "broken"]


class RepositoryState(Struct, frozen=True):
    """How a working repository is stored. What it held is read from the steps' old versions."""

    hashing: str = "sha1"
    reftable: bool = False


class RefChange(Struct, frozen=True, array_like=True):
    """A value is an object's id, or `ref: ` and another ref's name. Empty is absence."""

    name: bytes
    old: bytes
    new: bytes
    forward: bool = False  # `old` is an ancestor of `new`


class LogChange(Struct, frozen=True, array_like=True):
    """A reflog's entries, oldest first, each `ID WHO WHEN<tab>MESSAGE`. The stashes are one."""

    name: bytes
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]


class IndexChange(Struct, frozen=True, array_like=True):
    """A path's entries, one for each stage: `TAG MODE ID STAGE`."""

    path: bytes
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]


class RepositoryChange(Struct, frozen=True, omit_defaults=True):
    """With a `fate`, the git folder is undone as plain files, and the rest is empty."""

    folder: bytes
    fate: Fate = ""
    refs: tuple[RefChange, ...] = ()
    logs: tuple[LogChange, ...] = ()
    index: tuple[IndexChange, ...] = ()
    packs: tuple[bytes, ...] = ()  # of objects that either side needs and git may prune
    lost_objects: int = 0
    began: str = ""  # a merge, rebase or the like that is left half done
    ended: str = ""  # one that was half done before


class RepositoryPlan(Struct):
    """In `changes`, the old side is what stands now."""

    changes: list[RepositoryChange] = []
    conflicts: list[str] = []
    notes: list[str] = []


def id_of(entry: bytes) -> bytes:
    """The commit of a reflog's entry."""
    return entry.partition(b" ")[0]


def is_id(value: bytes) -> bool:
    return bool(value) and not value.startswith(SYMBOLIC)
