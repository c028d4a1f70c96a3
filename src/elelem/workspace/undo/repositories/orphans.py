"""Packs the objects that a change leaves unreachable, which a later `git gc` is free to prune."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from elelem.workspace.undo.repositories.index import needed_by
from elelem.workspace.undo.repositories.records import (
    HEAD,
    STASH,
    SYMBOLIC,
    RepositoryChange,
    id_of,
    is_id,
)
from elelem.workspace.undo.repositories.ref_stores import RefStore
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, locked

_LARGEST_PACK = 32 << 20  # it is held in memory; beyond this, git's own grace period must do


def packed(repository: Repository, refs: RefStore, change: RepositoryChange) -> tuple[bytes, ...]:
    """A pack of what only the old side of `change` reaches, if there is anything."""
    commits = {ref.old for ref in change.refs if is_id(ref.old) and not ref.forward}
    for log in change.logs:
        if log.name == STASH:
            commits.update(map(id_of, set(log.old) - set(log.new)))
    blobs = {name for entry in change.index for name in needed_by(entry.old)}
    if not commits and not blobs:
        return ()
    tips = _tips(refs) if commits else set()
    heads = {refs.value(HEAD), *(ref.old for ref in change.refs if ref.name == HEAD)}
    branches = {head.removeprefix(SYMBOLIC) for head in heads if not is_id(head)}
    heads |= {*map(refs.value, branches), *(ref.old for ref in change.refs if ref.name in branches)}
    # What is checked out and stays reachable accounts for most of the index.
    tips.update(head + b"^{tree}" for head in heads - commits if is_id(head))
    asked = _lines([*commits, *blobs, *(b"^" + tip for tip in tips)])
    listing = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
    with contextlib.suppress(Unreadable):  # some are pruned already, and come back as files
        found = repository.git(*listing, "--no-object-names", stdin=asked)
        if found and _size(repository, found) <= _LARGEST_PACK:
            return (repository.git("pack-objects", "-q", "--stdout", "--window=0", stdin=found),)
    return ()


def unpack(repository: Repository, packs: Iterable[bytes]) -> None:
    """Add those of the objects that the repository lacks."""
    for pack in packs:
        repository.git("unpack-objects", "-q", stdin=pack)
    for file in (repository.scratch / ".git/objects").glob("??/*"):
        name = os.fsencode(f"/objects/{file.parent.name}/{file.name}")
        with locked(repository.common + name) as target:
            target.replace(file.read_bytes())
        file.unlink()


def whole(repository: Repository, refs: RefStore, names: set[bytes]) -> set[bytes]:
    """Those of these objects that are there with all their history. A ref to another is damage."""
    tips = set(repository.types(_tips(refs))) if names else set()
    # A partial clone lacks files on purpose.
    is_partial = any(Path(os.fsdecode(repository.common), "objects/pack").glob("*.promisor"))
    walk = ("rev-list", "--quiet", "--stdin", *(() if is_partial else ("--objects",)))

    def sift(some: list[bytes]) -> list[bytes]:
        with contextlib.suppress(Unreadable):
            repository.git(*walk, stdin=_lines([*some, *(b"^" + tip for tip in tips)]))
            return some
        half = len(some) // 2
        return sift(some[:half]) + sift(some[half:]) if half else []

    return set(sift(list(repository.types(names)))) if names else set()


def _tips(refs: RefStore) -> set[bytes]:
    """Stashes are left out, being soon dropped."""
    return set(filter(is_id, map(refs.value, refs.names() - {STASH})))


def _lines(words: Iterable[bytes]) -> bytes:
    return b"".join(word + b"\n" for word in words)


def _size(repository: Repository, names: bytes) -> int:
    sizes = repository.git("cat-file", "--buffer", "--batch-check=%(objectsize:disk)", stdin=names)
    return sum(int(size) for size in sizes.splitlines() if size.isdigit())
