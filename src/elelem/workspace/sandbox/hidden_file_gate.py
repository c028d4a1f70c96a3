"""Lets git work around the hidden files that it tracks, and lets nothing else open them.

Git reads a notice, which `GitView`'s filter turns into what the index holds. No other program gets
the notice, so no copy or archive can hold it. When git rewrites such a file it writes to memory,
and is stopped if the file really had to change. The real content never goes to a command.
"""

import contextlib
import errno
import os
import struct
from functools import partial

from elelem.workspace import disk
from elelem.workspace.sandbox import command_server, index_stat
from elelem.workspace.sandbox.gitview import NOTICE, GitView, blob_in_index, has_content, is_blob
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.notes import printable
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.seccomp import Pause
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts, folder_of
from elelem.workspace.sandbox.write_calls import OPENS_TO_CHANGE, calls_here, first_path
from elelem.workspace.subpaths import inside

_READ_WITHOUT_FILTERS = {b"grep", b"hash-object", b"merge-file", b"config", b"archive"}
_OPTIONS_WITH_A_VALUE = (b"-C", b"-c", b"--git-dir", b"--work-tree", b"--namespace")
_RECENT_GITS = 256
_MFD_CLOEXEC = 1
_LARGEST = 16 << 20


class HiddenFileGate:
    """The listener's handler. It comes first, since what it answers changes no file of the user's.

    Opens for reading are paused only in a jail that hides a tracked file.
    """

    def __init__(self, policy: Policy, view: GitView, checkouts: WholeCheckouts) -> None:
        self._policy, self._view, self._checkouts = policy, view, checkouts
        self._names = {os.fsencode(os.path.basename(path)) for path in view.tracked}
        self._calls = {
            number: each
            for number, each in calls_here().items()
            if (each.act == "move" and not policy.read_only)
            or (view.tracked and each.act == "remove")
            or (view.tracked and each.act == "write" and each.flags is not None)
        }
        self.pauses = [Pause(number) for number in self._calls]
        self._has_filter: dict[int, None] = {}  # the gits that have read our config, in order
        self._seen: dict[str, list[os.stat_result]] = {}  # what git may record for each file
        self._told: set[str] = set()
        self._notes: list[str] = []

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        notes, self._notes = self._notes, []
        return [Refusal(printable(note)) for note in notes]

    def handle(self, call: PausedCall) -> bool:
        described = self._calls[call.number]
        try:
            if described.act == "move":
                return self._move(call)
            flags = 0 if described.flags is None else call.arguments[described.flags]
            if described.act == "remove" or flags & OPENS_TO_CHANGE:
                return self._change(call, flags)
            name = first_path(call.thread, described, call.arguments)
            return not flags & (os.O_PATH | os.O_DIRECTORY) and self._read(call, name, flags)
        except (OSError, OverflowError, struct.error):
            return False  # the file stays as closed as it is to any other program

    def _read(self, call: PausedCall, name: bytes, flags: int) -> bool:
        thread = call.thread
        if name == os.fsencode(self._view.config):
            self._has_filter[thread] = None
            if len(self._has_filter) > _RECENT_GITS:
                del self._has_filter[next(iter(self._has_filter))]
            return False
        is_attributes = name.endswith(b"info/attributes")
        if not (is_attributes or name.rpartition(b"/")[2] in self._names):
            return False
        top = os.fsdecode(folder_of(thread))
        path = os.path.normpath(os.path.join(top, os.fsdecode(name)))
        is_served = thread in self._has_filter and _converts_what_it_reads(thread)
        if is_attributes:
            return is_served and self._attributes(call, path, top, flags)
        if path not in self._view.tracked or self._policy.access(path) is AccessLevel.NONE:
            return False
        if is_served and os.path.lexists(f"{top}/.git") and not name.startswith((b"/", b"../")):
            size = os.lstat(f"/proc/{thread}/root{path}").st_size
            self._seen.setdefault(path, [])
            return _supply(call, NOTICE.ljust(min(size, 1 << 16)), size, flags)
        if self._policy.overrides_ownership and os.path.lexists(path):  # it could read a stand-in
            call.fail(errno.EACCES)
            return True
        return False

    def _attributes(self, call: PausedCall, path: str, top: str, flags: int) -> bool:
        """This file wins over every .gitattributes, so no other filter gets the notice."""
        if not (ours := self._view.attributes(top)):
            return False
        real = os.path.realpath(path)
        is_hidden = any(inside(real, each) for each in (*self._view.hidden, *self._view.tracked))
        is_open = self._policy.access(real) and real.endswith("/info/attributes") and not is_hidden
        text = ((is_open and disk.read_if_regular(real, _LARGEST)) or b"") + ours
        return _supply(call, text, len(text), flags)

    def _change(self, call: PausedCall, flags: int) -> bool:
        if not call.paths_to_change or not call.write_intent:
            return False
        act, path = call.write_intent[0], os.fsdecode(call.paths_to_change[0])
        if path not in self._view.tracked or not os.path.isfile(path):
            return False
        if call.thread not in self._has_filter or act not in ("remove", "make"):
            return False
        if act == "remove":
            if not self._checkouts.pretend(call.thread, path, lambda: True):
                return False
            call.succeed()
            return True
        memory = open(_file_in_memory(), "rb", buffering=0)  # noqa: SIM115
        is_needed = partial(self._had_to_change, path, memory.fileno(), _is_executable(call))
        if not self._checkouts.pretend(call.thread, path, is_needed, memory):
            memory.close()
            return False
        call.supply(memory.fileno(), flags)
        return True

    def _had_to_change(self, path: str, memory: int, is_executable: bool) -> bool:
        status = os.fstat(memory)
        self._seen[path] = [status]
        data, blob = os.pread(memory, _LARGEST, 0), blob_in_index(path)
        is_same = (blob and is_blob(data, blob)) or data == disk.read_if_regular(path, _LARGEST)
        return not is_same or is_executable != bool(os.lstat(path).st_mode & 0o100)

    def _move(self, call: PausedCall) -> bool:
        if len(call.paths_to_change) != 2:
            return False
        old, new = map(os.fsdecode, call.paths_to_change)
        if self._policy.access(old) is not AccessLevel.WRITE:
            return False
        if self._view.tracked and old == f"{new}.lock" and new.endswith("/index"):
            self._checkouts.judge_pretences(call.thread)
            self._keep_changes_visible(old)
        elif os.path.isdir(old) and not os.path.islink(old):
            self._view.follow(old, new)
        return False

    def _keep_changes_visible(self, index: str) -> None:
        """Or the user's own git would take a changed file for the index's, and overwrite it."""
        for path, statuses in self._seen.items():
            with contextlib.suppress(OSError, KeyError):
                is_held = partial(has_content, path)
                digits = len(self._view.tracked[path])
                differs = index_stat.forget(index, [*statuses, os.lstat(path)], digits, is_held)
                if differs and path not in self._told:
                    self._told.add(path)
                    self._notes.append(
                        f"The sandbox hides {path}, so git neither commits nor discards any "
                        "changes that the user has made to it."
                    )


def _supply(call: PausedCall, text: bytes, size: int, flags: int) -> bool:
    with open(_file_in_memory(), "wb", buffering=0) as memory:
        memory.write(text)
        memory.truncate(size)
        memory.seek(0)
        call.supply(memory.fileno(), flags)
    return True


def _file_in_memory() -> int:
    """conda's Python is built without `os.memfd_create`."""
    return command_server.call("memfd_create", b"hidden", _MFD_CLOEXEC)


def _is_executable(call: PausedCall) -> bool:
    """Whether an `open` asks for a file that can be run. Its mode follows its flags."""
    return bool(call.arguments[(calls_here()[call.number].flags or 0) + 1] & 0o100)


def _converts_what_it_reads(thread: int) -> bool:
    with open(f"/proc/{thread}/cmdline", "rb") as file:
        program, *words = file.read().split(b"\0")
    while words and words[0].startswith(b"-"):
        del words[: 1 + (words[0] in _OPTIONS_WITH_A_VALUE)]
    is_git = os.path.basename(program) == b"git"
    return is_git and b"--no-index" not in words and _READ_WITHOUT_FILTERS.isdisjoint(words[:1])
