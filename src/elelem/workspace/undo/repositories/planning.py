"""Decides what undo does to each repository, and what stays."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from elelem.base.text import counted
from elelem.workspace.undo.repositories import index, orphans
from elelem.workspace.undo.repositories.net import net_changes
from elelem.workspace.undo.repositories.records import (
    HEAD,
    STASH,
    SYMBOLIC,
    IndexChange,
    LogChange,
    RefChange,
    RepositoryChange,
    RepositoryPlan,
    id_of,
    is_id,
)
from elelem.workspace.undo.repositories.ref_stores import log_of, refs_of
from elelem.workspace.undo.repositories.refs import is_of_one_worktree, names_clash
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, content_of
from elelem.workspace.undo.repositories.wording import (
    BRANCHES,
    REMOTES,
    TAGS,
    Namer,
    Place,
    short_name,
    shown,
    title,
)


def plan_undo(
    changes: Sequence[RepositoryChange], name: Namer, *, force: bool, exactly: bool
) -> RepositoryPlan:
    """Plan to reverse a turn's changes, given oldest first.

    With `exactly` they are an earlier plan's, and nothing of them stays.
    """
    plan = RepositoryPlan()
    for change in net_changes(changes):
        repository = None if change.fate else Repository.at(change.folder)
        with repository or contextlib.nullcontext():
            try:
                part = _Planner(change, repository, name, force, exactly).plan()
            except Unreadable:
                part = _Planner(change, None, name, force, exactly).plan()
        plan.changes += part.changes
        plan.conflicts += part.conflicts
        plan.notes += part.notes
    return plan


class _Planner:
    """Without a `repository`, the file steps are about to bring it back as the change left it."""

    def __init__(
        self,
        change: RepositoryChange,
        repository: Repository | None,
        name: Namer,
        force: bool,
        exactly: bool,
    ) -> None:
        self._change, self._repository, self._name = change, repository, name
        self._force, self._exactly = force, exactly
        self._refs = refs_of(repository) if repository else None
        self._place = Place(change.folder, name)
        self._conflicts: list[str] = []
        self._notes: list[str] = []

    def plan(self) -> RepositoryPlan:
        staying = [ref for ref in self._change.refs if self._stays(ref)]
        going = [ref for ref in self._change.refs if ref not in staying]
        moves = [move for ref in going if (move := self._move_back(ref))]
        head = next((move.new for move in moves if move.name == HEAD), self._now(HEAD, b""))
        for ref in staying:
            self._note_staying(ref, head)
        logs = [*self._logs(), *self._logs_of_deleted(moves)]
        undoing = RepositoryChange(
            self._change.folder, refs=tuple(moves), logs=tuple(logs), index=tuple(self._index())
        )
        return RepositoryPlan(
            [replace(undoing, packs=self._packs(undoing))]
            if undoing != RepositoryChange(undoing.folder)
            else [],
            list(map(self._place.says, self._conflicts)),
            list(map(self._place.says, self._notes)),
        )

    def _packs(self, undoing: RepositoryChange) -> tuple[bytes, ...]:
        """What undo takes out of the index is needed by redo. Commits are kept by refs."""
        if not (self._repository and self._refs):
            return self._change.packs
        unstaging = RepositoryChange(undoing.folder, index=undoing.index)
        added = orphans.packed(self._repository, self._refs, unstaging)
        return tuple(dict.fromkeys((*self._change.packs, *added)))

    def _now(self, name: bytes, expected: bytes) -> bytes:
        return self._refs.value(name) if self._refs else expected

    def _stays(self, ref: RefChange) -> bool:
        if self._exactly or not ref.new or (ref.name != HEAD and is_of_one_worktree(ref.name)):
            return False
        if not ref.old:
            # A ref that the turn deleted has the first claim to its name.
            returning = (other.name for other in self._change.refs if not other.new)
            return not any(names_clash(ref.name, other) for other in returning)
        if ref.name.startswith(REMOTES):
            return True  # it tells where the remote is, and undo does not change that
        if ref.forward or ref.name.startswith(TAGS) or not (is_id(ref.old) and is_id(ref.new)):
            return ref.forward
        return self._repository is not None and self._repository.is_ancestor(ref.old, ref.new)

    def _move_back(self, ref: RefChange) -> RefChange | None:
        now = self._now(ref.name, ref.new)
        if now == ref.old:
            return None
        if now != ref.new and not self._force:
            since = f"is at {shown(now)} now" if now else "has been deleted"
            back = f"go back to {shown(ref.old)}" if ref.old else "be deleted"
            what = title(ref.name)
            self._conflicts.append(f"{_capital(what)} was to {back}, but {since}.")
            return None
        return RefChange(ref.name, now, ref.old)

    def _note_staying(self, ref: RefChange, head: bytes) -> None:
        now, what = self._now(ref.name, ref.new), title(ref.name)
        if ref.name.startswith(REMOTES) or now in (b"", ref.old):
            return
        if now != ref.new:
            self._notes.append(
                f"{_capital(what)} stays as it is: it has moved on from {shown(ref.new)}, "
                "where the turn left it."
            )
        elif ref.old:
            number = self._count(ref)
            commits = f"The commit {shown(ref.new)} stays"
            if number > 1:
                commits = f"{counted(number, 'commit')} up to {shown(ref.new)} stay"
            them = "them" if number > 1 else "it"
            self._notes.append(f"{commits} on {what}. To drop {them}: {self._reset(ref, head)}")
        else:
            self._notes.append(
                f"{_capital(what)} stays, with the commit {shown(ref.new)}. "
                f"To drop it: {self._delete(ref.name, head)}"
            )

    def _count(self, ref: RefChange) -> int:
        if self._repository is None:
            return 1
        return int(self._repository.git("rev-list", "--count", ref.new, b"^" + ref.old))

    def _reset(self, ref: RefChange, head: bytes) -> str:
        place = self._place if ref.name == HEAD else self._where_checked_out(ref.name, head)
        if place is None or self._change.ended:  # git refuses a soft reset during a merge
            return self._place.command("update-ref", ref.name, shown(ref.old))
        return place.command("reset", "--soft", shown(ref.old))

    def _delete(self, name: bytes, head: bytes) -> str:
        if name.startswith(BRANCHES) and not self._where_checked_out(name, head):
            return self._place.command("branch", "-D", short_name(name))
        if name.startswith(TAGS):
            return self._place.command("tag", "-d", short_name(name))
        return self._place.command("update-ref", "-d", name)

    def _where_checked_out(self, branch: bytes, head: bytes) -> Place | None:
        if head == SYMBOLIC + branch:
            return self._place
        linked = self._change.folder + b"/worktrees/"
        for each in os.listdir(linked) if os.path.isdir(linked) else ():
            if (content_of(linked + each + b"/HEAD") or b"").strip() == SYMBOLIC + branch:
                pointer = (content_of(linked + each + b"/gitdir") or b"").strip()
                exists = os.path.isabs(pointer) and os.path.isfile(pointer)
                return Place(pointer if exists else linked + each, self._name)
        return None

    def _logs(self) -> Iterator[LogChange]:
        for log in self._change.logs:
            now = log_of(self._refs, log.name) if self._refs else log.new
            old, new, there = set(log.old), set(log.new), set(now)
            back = [entry for entry in log.old if entry in there or entry not in new]
            later = [entry for entry in now if entry not in old]
            if log.name == STASH and self._exactly:
                later = [entry for entry in later if entry not in new]
            target = (*back, *later)
            if log.name == STASH:
                self._note_stashes(target, new - old)
            if target != now:
                yield LogChange(log.name, now, target)

    def _note_stashes(self, entries: Sequence[bytes], made: set[bytes]) -> None:
        for place, entry in reversed(list(enumerate(reversed(entries)))):
            if entry in made:  # the oldest first, so that each drop leaves the next one's number
                command = self._place.command("stash", "drop", f"stash@{{{place}}}")
                self._notes.append(f"The stash {shown(id_of(entry))} stays. To drop it: {command}")

    def _logs_of_deleted(self, moves: Sequence[RefChange]) -> Iterator[LogChange]:
        for move in moves:
            if not move.new and self._refs and (entries := self._refs.log(move.name)):
                yield LogChange(move.name, entries, ())

    def _index(self) -> Iterator[IndexChange]:
        changes = self._change.index
        now = {change.path: change.new for change in changes}
        if self._repository and changes:
            with contextlib.suppress(Unreadable):  # a file step is about to mend it
                now = index.entries(self._repository, now)
        kept = 0
        for change in changes:
            if now[change.path] == change.new:
                yield IndexChange(change.path, change.new, change.old)
            elif now[change.path] != change.old:
                kept += 1
        if kept:
            self._notes.append(f"What has since been staged for {counted(kept, 'file')} stays.")


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]
