"""One way to read and change refs and reflogs, however a repository stores them."""

from collections.abc import Sequence
from typing import Protocol

from elelem.workspace.undo.repositories.records import STASH
from elelem.workspace.undo.repositories.refs import RefFiles
from elelem.workspace.undo.repositories.reftable import Reftable
from elelem.workspace.undo.repositories.repository import Repository


class RefStore(Protocol):
    def value(self, name: bytes) -> bytes: ...

    def names(self) -> set[bytes]: ...

    def log(self, name: bytes) -> tuple[bytes, ...]: ...

    def move(self, name: bytes, old: bytes, new: bytes) -> bool:
        """False if the ref is no longer at `old`."""

    def write_log(self, name: bytes, entries: Sequence[bytes]) -> None:
        """For the stashes, this also sets the ref."""


def refs_of(repository: Repository) -> RefStore:
    return Reftable(repository) if repository.state.reftable else RefFiles(repository)


def stashes(refs: RefStore) -> tuple[bytes, ...]:
    """Git lists none without the ref, whatever its log holds."""
    return refs.log(STASH) if refs.value(STASH) else ()


def log_of(refs: RefStore, name: bytes) -> tuple[bytes, ...]:
    return stashes(refs) if name == STASH else refs.log(name)
