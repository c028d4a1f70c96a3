"""Refs in a reftable. Git reads and changes a copy of the tables, which then takes their place."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from elelem.workspace import disk
from elelem.workspace.undo.repositories.records import STASH, SYMBOLIC, is_id
from elelem.workspace.undo.repositories.refs import is_of_one_worktree
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, locked
from elelem.workspace.writing import whole

_TABLE = re.compile(rb"\w[\w.-]*")
_ENTRY = re.compile(rb"(\w+) (.*) <(.*)> (\d+ [-+]\d+)\t(.*)")
_LEFT_BEHIND = (b"ORIG_HEAD", b"AUTO_MERGE")


class Reftable:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._stacks = {
            folder: _Stack(repository, folder) for folder in (repository.common, repository.folder)
        }

    def _stack(self, name: bytes) -> "_Stack":
        repository = self._repository
        return self._stacks[repository.folder if is_of_one_worktree(name) else repository.common]

    def value(self, name: bytes) -> bytes:
        return self._stack(name).values.get(name, b"")

    def names(self) -> set[bytes]:
        found = {name for stack in self._stacks.values() for name in stack.values}
        return {name for name in found if self.value(name) and name not in _LEFT_BEHIND}

    def log(self, name: bytes) -> tuple[bytes, ...]:
        """Only the stashes are read."""
        if name != STASH or not self.value(name):
            return ()
        layout = "--format=%H %gn <%ge> %gd%x09%gs"
        listed = self._stack(name).git("log", "--walk-reflogs", "--date=raw", layout, name, "--")
        entries = re.sub(rb"(?m)> (?:refs/)?stash@\{([^}]*)\}\t", rb"> \1\t", listed)
        return tuple(reversed(entries.split(b"\n")[:-1]))

    def move(self, name: bytes, old: bytes, new: bytes) -> bool:
        stack = self._stack(name)
        with stack.changing():
            if self.value(name) != old:
                return False
            if not new:
                stack.git("update-ref", "--no-deref", "-d", name)
            elif is_id(new):
                stack.git("update-ref", "--no-deref", "-m", "elelem: undo or redo", name, new)
            else:
                stack.git("symbolic-ref", name, new.removeprefix(SYMBOLIC))
        return True

    def write_log(self, name: bytes, entries: Sequence[bytes]) -> None:
        if name != STASH:
            return
        stack = self._stack(name)
        with stack.changing():
            stack.git("update-ref", "-d", name)
            for found in filter(None, map(_ENTRY.fullmatch, entries)):
                commit, who, email, when, message = map(os.fsdecode, found.groups())
                stack.git(
                    *("update-ref", "--create-reflog", "-m", message or "stash", name, commit),
                    GIT_COMMITTER_NAME=who,
                    GIT_COMMITTER_EMAIL=email,
                    GIT_COMMITTER_DATE=f"@{when}",
                )


class _Stack:
    """The tables of one git folder."""

    def __init__(self, repository: Repository, folder: bytes) -> None:
        self._repository, self._folder = repository, folder + b"/reftable/"

    @property
    def _copy(self) -> Path:
        return self._repository.scratch / ".git/reftable"

    def _tables(self) -> list[bytes]:
        listed = self._repository.content(self._folder + b"tables.list")
        if listed is None or not all(map(_TABLE.fullmatch, listed.split())):
            raise Unreadable("the reftable is damaged")
        return listed.split()

    def _load(self) -> list[bytes]:
        shutil.rmtree(self._copy, ignore_errors=True)
        self._copy.mkdir()
        tables = self._tables()
        for table in (*tables, b"tables.list"):
            content = self._repository.content(self._folder + table)
            (self._copy / os.fsdecode(table)).write_bytes(content or b"")
        return tables

    _is_changing = False

    def git(self, *arguments: str | bytes, **env: str) -> bytes:
        if not self._is_changing:
            self._load()
        return self._repository.git(*arguments, stdin=b"", **env)

    @functools.cached_property
    def values(self) -> dict[bytes, bytes]:
        layout = "%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
        listed = self.git("for-each-ref", "--include-root-refs", f"--format={layout}")
        found = dict(line.split(b" ", 1) for line in listed.splitlines())
        with contextlib.suppress(Unreadable):  # detached
            found[b"HEAD"] = SYMBOLIC + self.git("symbolic-ref", "--no-recurse", "HEAD").strip()
        return found

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        with locked(self._folder + b"tables.list") as listing:
            before = self._load()
            self.__dict__.pop("values", None)
            self._is_changing = True
            try:
                yield
            finally:
                self._is_changing = False
                self.__dict__.pop("values", None)
            listed = (self._copy / "tables.list").read_bytes()
            for table in map(os.fsdecode, set(listed.split()) - set(before)):
                content = (self._copy / table).read_bytes()
                whole.create(Path(os.fsdecode(self._folder), table), content)
            listing.replace(listed)
        with disk.open_folder(os.fsdecode(self._folder[:-1])) as folder:
            for merged in set(before) - set(listed.split()):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(merged, dir_fd=folder)
