"""The names of refs, and refs and reflogs that are stored as files."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterable, Sequence

from elelem.workspace import disk
from elelem.workspace.undo.repositories.records import HEAD, STASH, id_of, is_id
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, locked

_NAME = re.compile(rb"HEAD|refs(?:/(?!\.)[^\0- \x7f~^:?*\[\\/]+(?<!\.lock))+")
_VALUE = re.compile(rb"ref: refs/[^\0- ]+|[0-9a-f]{40}|[0-9a-f]{64}")
_PACKED = re.compile(rb"^([0-9a-f]{40,64}) (\S+)$", re.MULTILINE)
_ENTRY = re.compile(rb"^[0-9a-f]{40,64} ([0-9a-f]{40,64} .*)$", re.MULTILINE)
_OF_ONE_WORKTREE = (HEAD, b"refs/bisect/", b"refs/rewritten/", b"refs/worktree/")


def is_ref_name(name: bytes) -> bool:
    return _NAME.fullmatch(name) is not None


def names_clash(one: bytes, other: bytes) -> bool:
    """`a` and `a/b` cannot both exist."""
    return one.startswith(other + b"/") or other.startswith(one + b"/")


def is_of_one_worktree(name: bytes) -> bool:
    return name.startswith(_OF_ONE_WORKTREE) or not name.startswith(b"refs/")


class RefFiles:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._packed_file = repository.common + b"/packed-refs"

    def _path(self, name: bytes, under: bytes = b"/") -> bytes:
        repository = self._repository
        return (repository.folder if is_of_one_worktree(name) else repository.common) + under + name

    @functools.cached_property
    def packed(self) -> dict[bytes, bytes]:
        text = self._repository.content(self._packed_file) or b""
        found = {name: value for value, name in _PACKED.findall(text)}
        if len(found) != len(re.findall(rb"(?m)^[^#^]", text)):
            raise Unreadable("packed-refs is damaged")
        return found

    def value(self, name: bytes) -> bytes:
        loose = self._repository.content(self._path(name))
        if loose is None:
            return self.packed.get(name, b"")
        return loose.strip() if _VALUE.fullmatch(loose.strip()) else b""

    def names(self) -> set[bytes]:
        found = {HEAD, *self.packed}
        for top in {self._repository.folder, self._repository.common}:
            for folder, _, files in os.walk(top + b"/refs"):
                found.update(folder[len(top) + 1 :] + b"/" + file for file in files)
        return set(filter(is_ref_name, found))

    def log(self, name: bytes) -> tuple[bytes, ...]:
        text = self._repository.content(self._path(name, b"/logs/"))
        return tuple(_ENTRY.findall(text or b""))

    def move(self, name: bytes, old: bytes, new: bytes) -> bool:
        with locked(self._path(name)) as file:
            self.__dict__.pop("packed", None)
            if self.value(name) != old:
                return False
            if new:
                self._note(name, old, new)
                file.replace(new + b"\n")
            else:
                self._unpack(name)
                file.remove()
                with locked(self._path(name, b"/logs/")) as log:
                    log.remove()
        if not new:
            self._remove_empty_folders(name)
        return True

    def write_log(self, name: bytes, entries: Sequence[bytes]) -> None:
        if name == STASH and not entries:
            self.move(STASH, self.value(STASH), b"")
            return
        with locked(self._path(name)) as ref, locked(self._path(name, b"/logs/")) as log:
            log.replace(b"".join(self._lines(entries)))
            if name == STASH:
                ref.replace(id_of(entries[-1]) + b"\n")

    def _lines(self, entries: Sequence[bytes]) -> Iterable[bytes]:
        previous = self._repository.no_id
        for entry in entries:
            yield b"%s %s\n" % (previous, entry)
            previous = id_of(entry)

    def _note(self, name: bytes, old: bytes, new: bytes) -> None:
        """Add a line to the ref's log, if it has one."""
        old, new = (each if is_id(each) else each and self.value(each[5:]) for each in (old, new))
        if not is_id(new):
            return
        old = old if is_id(old) else self._repository.no_id
        line = b"%s %s elelem <elelem> %d +0000\telelem: undo or redo\n" % (old, new, time.time())
        path = os.fsdecode(self._path(name, b"/logs/"))
        with contextlib.suppress(OSError), disk.open_file(path, os.O_WRONLY | os.O_APPEND) as log:
            if os.fstat(log[0]).st_nlink == 1:  # another name could lie outside the git folder
                os.write(log[0], line)

    def _unpack(self, name: bytes) -> None:
        if name in self.packed:
            with locked(self._packed_file) as file:
                text = self._repository.content(self._packed_file) or b""
                file.replace(re.sub(rb"(?m)^\w+ %s\n(?:\^\w+\n)?" % re.escape(name), b"", text))
            del self.packed[name]

    def _remove_empty_folders(self, name: bytes) -> None:
        while (name := os.path.dirname(name)).count(b"/") > 0:
            if name in (b"refs/heads", b"refs/tags"):
                return
            for under in (b"/", b"/logs/"):
                path = os.fsdecode(self._path(name + b"/", under)[:-1])
                with contextlib.suppress(OSError), disk.parent_of(path) as (folder, last):
                    os.rmdir(last, dir_fd=folder)
