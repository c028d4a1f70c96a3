"""Changes modes, owners, times and extended attributes for commands: Landlock does not see them.

None of these calls ever goes on. Each is made here, if its file is one that may be written.
"""

import errno
import os
import stat
from collections.abc import Callable
from typing import Literal, NamedTuple

from elelem.workspace.sandbox import caller as callers
from elelem.workspace.sandbox.caller import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_NOFOLLOW,
    Caller,
    Found,
    refusal,
)
from elelem.workspace.sandbox.command_server import call
from elelem.workspace.sandbox.landlock import Rights
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.seccomp import COLUMN, Pause, as_int

_Change = Callable[[Caller, bytes, list[int]], object]  # given a path and the remaining arguments
_XATTR_SIZE_MAX = 1 << 16


def _mode(_: Caller, path: bytes, values: list[int]) -> None:
    os.chmod(path, values[0] & 0o7777)


def _owner(_: Caller, path: bytes, values: list[int]) -> None:
    call("chown", path, values[0] & 0xFFFFFFFF, values[1] & 0xFFFFFFFF)


def _nanoseconds(caller: Caller, path: bytes, values: list[int]) -> None:
    call("utimensat", AT_FDCWD, path, caller.read(values[0], 32) if values[0] else None, 0)


def _microseconds(caller: Caller, path: bytes, values: list[int]) -> None:
    call("utimes", path, caller.read(values[0], 32) if values[0] else None)


def _seconds(caller: Caller, path: bytes, values: list[int]) -> None:
    call("utime", path, caller.read(values[0], 16) if values[0] else None)


def _set_attribute(caller: Caller, path: bytes, values: list[int]) -> None:
    name, value, size, flags = values[:4]
    if size > _XATTR_SIZE_MAX:
        raise refusal(errno.E2BIG)
    os.setxattr(path, caller.text(name), caller.read(value, size) if size else b"", as_int(flags))


def _remove_attribute(caller: Caller, path: bytes, values: list[int]) -> None:
    os.removexattr(path, caller.text(values[0]))


class _AttributeCall(NamedTuple):
    numbers: tuple[int, int | None]  # on x86-64, and on ARM and RISC-V
    change: _Change
    named_by: Literal["path", "link", "descriptor", "folder and path"]
    flags: int | None = None  # which argument holds them


ATTRIBUTE_CALLS = (
    _AttributeCall((90, None), _mode, "path"),
    _AttributeCall((91, 52), _mode, "descriptor"),
    _AttributeCall((268, 53), _mode, "folder and path"),
    _AttributeCall((452, 452), _mode, "folder and path", flags=3),
    _AttributeCall((92, None), _owner, "path"),
    _AttributeCall((93, 55), _owner, "descriptor"),
    _AttributeCall((94, None), _owner, "link"),
    _AttributeCall((260, 54), _owner, "folder and path", flags=4),
    _AttributeCall((132, None), _seconds, "path"),
    _AttributeCall((235, None), _microseconds, "path"),
    _AttributeCall((261, None), _microseconds, "folder and path"),
    _AttributeCall((280, 88), _nanoseconds, "folder and path", flags=3),
    _AttributeCall((188, 5), _set_attribute, "path"),
    _AttributeCall((189, 6), _set_attribute, "link"),
    _AttributeCall((190, 7), _set_attribute, "descriptor"),
    _AttributeCall((197, 14), _remove_attribute, "path"),
    _AttributeCall((198, 15), _remove_attribute, "link"),
    _AttributeCall((199, 16), _remove_attribute, "descriptor"),
)
_TIMES = (_seconds, _microseconds, _nanoseconds)


class AttributeGate:
    """The listener's handler. `is_off_limits` knows the exceptions inside writable folders."""

    def __init__(self, rights: Rights, is_off_limits: Callable[[str], bool]) -> None:
        self._rights, self._is_off_limits, self._top = rights, is_off_limits, 0
        self._calls = {
            n: each for each in ATTRIBUTE_CALLS if (n := each.numbers[COLUMN]) is not None
        }
        self.pauses = [Pause(number) for number in self._calls]

    def start(self, top: int) -> None:
        self._top = top

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        overrides = self._rights.overrides_ownership
        callers.answer(call, self._top, self._change, overrides_ownership=overrides)
        return True

    def _change(self, caller: Caller, paused: PausedCall) -> None:
        described = self._calls[paused.number]
        file, values = _file_and_values(caller, described, paused.arguments)
        if self._rights.may_change(file.path) or file.is_anonymous:
            if self._is_off_limits(file.path):
                raise refusal(errno.EPERM)
            if described.change is _mode and stat.S_ISLNK(file.status.st_mode):
                raise refusal(errno.EOPNOTSUPP)
            described.change(caller, file.link.encode(), values)
        elif not _is_idle(described, file):
            raise refusal(errno.EPERM)
        paused.succeed()


def _file_and_values(
    caller: Caller, described: _AttributeCall, arguments: list[int]
) -> tuple[Found, list[int]]:
    first, second = arguments[:2]
    if described.named_by == "descriptor":
        if as_int(first) < 0:
            raise refusal(errno.EBADF)
        return caller.held(as_int(first)), arguments[1:]
    if described.named_by != "folder and path":
        follows = described.named_by == "path"
        return caller.find(AT_FDCWD, caller.text(first), follows=follows), arguments[1:]
    flags = 0 if described.flags is None else as_int(arguments[described.flags])
    if flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW):
        raise refusal(errno.EINVAL)
    has_no_path = not second and described.change in _TIMES  # as futimens calls it
    path = b"" if has_no_path else caller.text(second)
    if has_no_path or (not path and flags & AT_EMPTY_PATH):
        return caller.held(as_int(first)), arguments[2:]
    return caller.find(as_int(first), path, follows=not flags & AT_SYMLINK_NOFOLLOW), arguments[2:]


def _is_idle(described: _AttributeCall, file: Found) -> bool:
    """Scripts run `touch /dev/null`, and programs set the mode of their own terminal."""
    return stat.S_ISCHR(file.status.st_mode) and (
        described.change in _TIMES or file.path.startswith("/dev/pts/")
    )
