"""Gives a jail System V IPC and shared memory of its own, as namespaces do under bubblewrap."""

import contextlib
import errno
import os
import weakref
from typing import NamedTuple

from elelem.workspace.sandbox import command_server
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.seccomp import COLUMN, Pause
from elelem.workspace.sandbox.write_calls import write_pauses

_PRIVATE, _CREATE, _EXCLUSIVE, _REMOVE = 0, 0o1000, 0o2000, 0
_SHARED_MEMORY = "/dev/shm/"


class _Family(NamedTuple):
    get: int
    flags: int  # which argument of `get` holds them
    control: int
    command: int  # which argument of `control` holds it
    uses: tuple[int, ...]


_FAMILIES = (
    _Family((29, 194)[COLUMN], 2, (31, 195)[COLUMN], 1, ((30,), (196,))[COLUMN]),  # memory
    _Family((64, 190)[COLUMN], 2, (66, 191)[COLUMN], 2, ((65, 220), (192, 193))[COLUMN]),
    _Family((68, 186)[COLUMN], 1, (71, 187)[COLUMN], 1, ((69, 70), (188, 189))[COLUMN]),
)


class IpcGate:
    """The listener's handler. Objects are made here without a key, and only those can be used."""

    def __init__(self) -> None:
        self._families = {n: f for f in _FAMILIES for n in (f.get, f.control, *f.uses)}
        self._made: set[tuple[_Family, int]] = set()
        self._by_key: dict[tuple[_Family, int], int] = {}
        self.pauses = [Pause(number) for number in self._families]
        weakref.finalize(self, _remove, self._made)

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        family = self._families[call.number]
        if call.number == family.get:
            try:
                call.succeed(self._get(family, call))
            except OSError as error:
                call.fail(error.errno or errno.EIO)
            return True
        if (family, named := call.integer(0)) not in self._made:
            call.fail(errno.EINVAL)
            return True
        if call.number == family.control and call.integer(family.command) == _REMOVE:
            kept = self._by_key.items()
            self._by_key = {key: it for key, it in kept if (key[0], it) != (family, named)}
        return False

    def _get(self, family: _Family, call: PausedCall) -> int:
        key, flags = call.integer(0), call.integer(family.flags)
        if (known := self._by_key.get((family, key))) is not None:
            if flags & _CREATE and flags & _EXCLUSIVE:
                raise OSError(errno.EEXIST, "that key is taken")
            return known
        if key != _PRIVATE and not flags & _CREATE:
            raise OSError(errno.ENOENT, "no object has that key")
        made = command_server.call("syscall", family.get, _PRIVATE, *call.arguments[1:3])
        self._made.add((family, made))
        if key != _PRIVATE:
            self._by_key[family, key] = made
        return made


def _remove(made: set[tuple[_Family, int]]) -> None:
    for family, each in made:
        with contextlib.suppress(OSError):
            command_server.call("syscall", family.control, each, _REMOVE, _REMOVE, 0)


class SharedMemoryGate:
    """The listener's handler for /dev/shm, which Landlock has to grant whole.

    `own` has the names there that the conversation's commands made. A call that passes goes on, so
    this guards against accidents, not attacks.
    """

    def __init__(self, own: set[str]) -> None:
        self._own, self._refused = own, ""
        self.pauses = write_pauses()

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        path, self._refused = self._refused, ""
        note = f"The sandbox refused {path!a}, which another program made. Use another name."
        return [Refusal(note)] if path else []

    def is_foreign(self, path: str) -> bool:
        if not path.startswith(_SHARED_MEMORY):
            return False
        return (entry := _entry(path)) not in self._own and os.path.lexists(entry)

    def handle(self, call: PausedCall) -> bool:
        for path in map(os.fsdecode, call.paths_to_change):
            if self.is_foreign(path):
                self._refused = path
                call.fail(errno.EACCES)
                return True
            if path.startswith(_SHARED_MEMORY) and call.write_intent:
                is_going = call.write_intent[0] == "remove" and os.path.isfile(_entry(path))
                (self._own.discard if is_going else self._own.add)(_entry(path))
        return False


def _entry(path: str) -> str:
    return "/".join(path.split("/")[:4])
