"""Keeps denied files closed under Landlock, which cannot deny anything inside a writable folder.

No call that could open a file for reading ever goes on: the file is opened here, and handed over.
Nor does one that could give a denied file another name. Landlock is not asked about what is done
here, so its rules are applied as well. Only a jail that can reach a denied file has this handler.
"""

import contextlib
import errno
import os
import stat
import threading
from functools import partial

from elelem.workspace.sandbox import caller as callers, terminals
from elelem.workspace.sandbox.caller import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_FOLLOW,
    Caller,
    Found,
    Missing,
    refusal,
)
from elelem.workspace.sandbox.command_server import LANDLOCK_CREATE_RULESET, call
from elelem.workspace.sandbox.denied_paths import DeniedPaths, moving
from elelem.workspace.sandbox.landlock import Rights
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.policy import Policy
from elelem.workspace.sandbox.seccomp import COLUMN, Pause, as_int
from elelem.workspace.sandbox.write_calls import WriteCall, calls_here

_OPENAT2, _RENAME_EXCHANGE = 437, 2
_RENAMEAT2 = (316, 276)[COLUMN]
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_OF_THE_NAME = os.O_NOFOLLOW | _EXCLUSIVE  # flags that mean nothing once the file is found
_NEVER_A_FILES_CONTENT = os.O_PATH | os.O_DIRECTORY
_CONTROLLING_TERMINAL = os.makedev(5, 0)
_ATTEMPTS = 8  # to create a file that another process keeps making and removing
_PATIENCE = 0.1  # seconds between looks at whether a caller still waits for its FIFO


class ReadGate:
    """The listener's handler."""

    def __init__(self, policy: Policy, rights: Rights, denied: DeniedPaths) -> None:
        self._policy, self._rights, self._denied, self._top = policy, rights, denied, 0
        self._calls = {
            number: each
            for number, each in calls_here().items()
            if each.act in ("move", "link") or (each.act == "write" and each.flags is not None)
        }
        self.pauses = [Pause(each) for each in (*self._calls, _OPENAT2, LANDLOCK_CREATE_RULESET)]

    def start(self, top: int) -> None:
        self._top = top

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        if (described := self._calls.get(call.number)) is None:
            # Programs do without both. A command's own Landlock rules would not bind what is
            # opened here, so it had better know that it has none.
            call.fail(errno.ENOSYS)
            return True
        if described.act == "write" and not _can_read(call.arguments[described.flags or 0]):
            return False
        make = {"write": self._open, "move": self._move, "link": self._link}[described.act]
        callers.answer(call, self._top, make, overrides_ownership=self._policy.overrides_ownership)
        return True

    def _open(self, caller: Caller, paused: PausedCall) -> None:
        described = self._calls[paused.number]
        at = described.flags or 0
        flags, mode = as_int(paused.arguments[at]), paused.arguments[at + 1]
        ((folder, path),) = _places(caller, described, paused.arguments)
        follows, may_create = not flags & os.O_NOFOLLOW, bool(flags & os.O_CREAT)
        for _ in range(_ATTEMPTS):
            try:
                file = caller.find(folder, path, follows=follows, may_create=may_create)
            except Missing as missing:
                if not may_create:
                    raise
                with contextlib.suppress(FileExistsError):
                    return paused.supply(self._create(caller, missing, flags, mode), flags)
            else:
                return self._open_existing(caller, paused, file, flags)
        raise refusal(errno.EAGAIN)

    def _open_existing(self, caller: Caller, paused: PausedCall, file: Found, flags: int) -> None:
        kind, source = stat.S_IFMT(file.status.st_mode), file.link
        writes = bool(flags & (os.O_ACCMODE | os.O_TRUNC))
        if kind == stat.S_IFLNK:
            raise refusal(errno.ELOOP)
        if file.path in self._denied:
            raise refusal(errno.EACCES)
        if kind == stat.S_IFCHR and file.status.st_rdev == _CONTROLLING_TERMINAL:
            source = terminals.controlling(caller.thread)  # here it would be the user's
        elif not (
            kind == stat.S_IFDIR
            or self._rights.may_open(file.path, writes=writes)
            or file.is_anonymous
            or terminals.is_own(file, self._top)
        ):
            raise refusal(errno.EACCES)
        own_flags = flags & ~_OF_THE_NAME | os.O_NOCTTY
        if kind == stat.S_IFIFO and not (file.is_anonymous or flags & (os.O_NONBLOCK | os.O_RDWR)):
            paused.answer_on_a_thread(partial(_await_writer, os.dup(file.descriptor), flags))
        else:
            paused.supply(caller.keep(os.open(source, own_flags)), flags)

    def _create(self, caller: Caller, missing: Missing, flags: int, mode: int) -> int:
        self._check_entry(caller.describe(missing.folder), missing.name)
        mask = int(caller.status("Umask"), 8)
        mode &= 0o7777 & ~mask
        made = caller.keep(os.open(missing.name, flags | _EXCLUSIVE, mode, dir_fd=missing.folder))
        if os.fstat(made).st_mode & 0o7777 != mode:  # elelem's own mask is stricter
            with contextlib.suppress(OSError):
                os.fchmod(made, mode)
        return made

    def _move(self, caller: Caller, paused: PausedCall) -> None:
        described = self._calls[paused.number]
        flags = 0 if described.flags is None else paused.arguments[described.flags]
        places = _places(caller, described, paused.arguments)
        with moving:
            (source, name), (target, new_name) = (caller.find_parent(*each) for each in places)
            old, new = self._check_entry(source, name), self._check_entry(target, new_name)
            if not self._policy.fixed.isdisjoint((old, new)):
                raise refusal(errno.EBUSY)
            if not self._denied.follow(old, new, swaps=bool(flags & _RENAME_EXCHANGE)):
                raise refusal(errno.EXDEV)  # so `mv` copies what it can read
            ends = (source.descriptor, name, target.descriptor, new_name)
            call("syscall", _RENAMEAT2, *ends, flags & 0xFFFFFFFF)
        paused.succeed()

    def _link(self, caller: Caller, paused: PausedCall) -> None:
        described = self._calls[paused.number]
        flags = 0 if described.flags is None else paused.arguments[described.flags]
        (folder, path), place = _places(caller, described, paused.arguments)
        if not path and flags & AT_EMPTY_PATH:
            file = caller.held(folder)
        else:
            file = caller.find(folder, path, follows=bool(flags & AT_SYMLINK_FOLLOW))
        target, name = caller.find_parent(*place)
        self._check_entry(target, name)
        if file.path in self._denied:
            raise refusal(errno.EACCES)
        if not self._rights.may_change(os.path.dirname(file.path)):
            raise refusal(errno.EXDEV)  # as Landlock answers, so that the program copies instead
        call("linkat", AT_FDCWD, file.link.encode(), target.descriptor, name, AT_SYMLINK_FOLLOW)
        paused.succeed()

    def _check_entry(self, folder: Found, name: bytes) -> str:
        """The path of a name that is to be made, moved or replaced."""
        path = os.path.join(folder.path, os.fsdecode(name).rstrip("/"))
        if path in self._denied or not self._rights.may_change(folder.path):
            raise refusal(errno.EACCES)
        return path


def _can_read(flags: int) -> bool:
    """Whether an `open` could give the content of a file that exists. Flags cannot be raced."""
    is_write_only = flags & os.O_ACCMODE == os.O_WRONLY
    return not (is_write_only or flags & _NEVER_A_FILES_CONTENT or flags & _EXCLUSIVE == _EXCLUSIVE)


def _places(caller: Caller, described: WriteCall, arguments: list[int]) -> list[tuple[int, bytes]]:
    return [
        (AT_FDCWD if folder is None else as_int(arguments[folder]), caller.text(arguments[at or 0]))
        for folder, at in described.places
    ]


def _await_writer(fifo: int, flags: int, paused: PausedCall) -> None:
    """Opening a FIFO waits for its other end, which the listener's own thread must not."""
    link = f"/proc/self/fd/{fifo}"

    def supply() -> None:
        try:
            opened = os.open(link, flags & ~_OF_THE_NAME)
            try:
                paused.supply(opened, flags)
            finally:
                os.close(opened)
        except OSError as error:
            paused.fail(error.errno or errno.EIO)

    opener = threading.Thread(target=supply, daemon=True)
    opener.start()
    while opener.is_alive():
        opener.join(_PATIENCE)
        try:
            paused.confirm()
        except OSError:  # nobody waits any more, so be the other end
            with contextlib.suppress(OSError):
                if opener.is_alive():
                    os.close(os.open(link, os.O_WRONLY | os.O_NONBLOCK))
    os.close(fifo)
