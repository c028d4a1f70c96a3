"""Makes the changes of a plan. Each is made only if still due, so a second run finishes a first."""

import os
from collections.abc import Iterator, Sequence

from elelem.base.text import counted
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.undo.repositories import index, orphans
from elelem.workspace.undo.repositories.records import (
    HEAD,
    STASH,
    LogChange,
    RefChange,
    RepositoryChange,
    id_of,
    is_id,
)
from elelem.workspace.undo.repositories.ref_stores import log_of, refs_of, stashes
from elelem.workspace.undo.repositories.refs import names_clash
from elelem.workspace.undo.repositories.repository import Repository, Unreadable
from elelem.workspace.undo.repositories.wording import Namer, Place, shown, stash_count, title

_KEPT = b"refs/elelem/kept/"


def carry_out(changes: Sequence[RepositoryChange], name: Namer = os.fsdecode) -> list[str]:
    """Returns sentences on what was done, and on what could not be."""
    lines: list[str] = []
    for change in changes:
        place = Place(change.folder, name)
        repository = Repository.at(change.folder)
        if repository is None:
            lines.append(
                f"The refs and the index of {name(change.folder)} are left as they are: "
                "it is no working repository, or git is not installed."
            )
            continue
        try:
            with repository:
                lines += map(place.says, _Carrier(repository, place).carry_out(change))
        except (OSError, Unreadable) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise WorkspaceError(
                f"Could not change the repository {name(change.folder)}: {cause}. Check it with "
                f"{place.command('fsck')}, and that it holds no links. Then run this again."
            ) from error
    return lines


class _Carrier:
    def __init__(self, repository: Repository, place: Place) -> None:
        self._repository, self._place, self._refs = repository, place, refs_of(repository)

    def carry_out(self, change: RepositoryChange) -> Iterator[str]:
        orphans.unpack(self._repository, change.packs)
        wanted = {ref.new for ref in change.refs if is_id(ref.new)}
        wanted |= {id_of(entry) for log in change.logs for entry in log.new}
        present = orphans.whole(self._repository, self._refs, wanted)
        moves = []
        for ref in change.refs:
            if is_id(ref.new) and ref.new not in present:
                yield f"Could not restore {title(ref.name)}: git has pruned a part of its history."
            elif self._refs.value(ref.name) != ref.new:
                moves.append(ref)
        logs = {log.name: self._merged(log, present) for log in change.logs}
        stashed = stashes(self._refs)
        yield from self._keep(moves, stashed, logs.get(STASH, stashed))
        for ref in sorted(moves, key=lambda ref: (bool(ref.new), ref.name == HEAD)):
            yield self._move(ref)
        for log in change.logs:
            yield from self._write_log(log, present)
        if change.index:
            made, impossible = index.apply(self._repository, change.index)
            if made:
                yield f"Restored git's index for {counted(made, 'file')}."
            if impossible:
                files = counted(impossible, "file")
                yield f"Could not restore git's index for {files}: git has pruned the content."
        arrived = {ref.new for ref in change.refs if self._refs.value(ref.name) == ref.new}
        self._release(arrived | set(map(id_of, stashes(self._refs))))

    def _move(self, ref: RefChange) -> str:
        what = title(ref.name)
        if not ref.old and (other := self._in_the_way(ref.name)):
            return f"Could not restore {what} at {shown(ref.new)}: {title(other)} is in the way."
        if not self._refs.move(ref.name, ref.old, ref.new):
            return f"Left {what} as it is: it has just been moved."
        if not ref.new:
            return f"Deleted {what} (was {shown(ref.old)})."
        if not ref.old:
            return f"Restored {what} at {shown(ref.new)}."
        return f"Moved {what} from {shown(ref.old)} to {shown(ref.new)}."

    def _in_the_way(self, name: bytes) -> bytes | None:
        return next((other for other in self._refs.names() if names_clash(name, other)), None)

    def _merged(self, log: LogChange, present: set[bytes]) -> tuple[bytes, ...]:
        """The log as planned, with whatever has happened to it since."""
        now = log_of(self._refs, log.name)
        old, new, there = set(log.old), set(log.new), set(now)
        planned = (e for e in log.new if e in there or (e not in old and id_of(e) in present))
        return (*planned, *(entry for entry in now if entry not in old and entry not in new))

    def _write_log(self, log: LogChange, present: set[bytes]) -> Iterator[str]:
        now, target = log_of(self._refs, log.name), self._merged(log, present)
        if target != now and (log.name == STASH or self._refs.value(log.name)):
            self._refs.write_log(log.name, target)
        if log.name != STASH:
            return
        if back := len(set(target) - set(now)):
            yield f"Restored {stash_count(back)}."
        if dropped := len(set(now) - set(target)):
            yield f"Dropped {stash_count(dropped)}."
        if pruned := len(set(log.new) - set(log.old) - set(target)):
            yield f"Could not restore {stash_count(pruned)}: git has pruned the content since."

    def _keep(
        self, moves: Sequence[RefChange], stashed: Sequence[bytes], to_be: Sequence[bytes]
    ) -> Iterator[str]:
        """Give a ref to whatever would have none afterwards."""
        leaving = {ref.old for ref in moves if is_id(ref.old)}
        leaving |= set(map(id_of, set(stashed) - set(to_be)))
        if not leaving:
            return
        values = {name: self._refs.value(name) for name in self._refs.names() - {STASH}}
        values |= {ref.name: ref.new for ref in moves}
        tips = {*filter(is_id, values.values()), *map(id_of, to_be)}
        types = self._repository.types(leaving - tips)
        commits = [name for name, kind in types.items() if kind == b"commit"]
        asked = b"".join(line + b"\n" for line in (*commits, *(b"^" + tip for tip in tips)))
        beyond = set(
            self._repository.git("rev-list", "--ignore-missing", "--stdin", stdin=asked).split()
        )
        for name in sorted(types):
            if name in beyond or name not in commits:
                self._refs.move(_kept_name(name), b"", name)
                drop = self._place.command("update-ref", "-d", _kept_name(name))
                kind = types[name].decode()
                yield f"The {kind} {shown(name)} stays, on no branch. To drop it: {drop}"

    def _release(self, reachable: set[bytes]) -> None:
        for name in filter(is_id, reachable):
            if self._refs.value(_kept_name(name)) == name:
                self._refs.move(_kept_name(name), name, b"")


def _kept_name(name: bytes) -> bytes:
    return _KEPT + name[:12]
