"""Pseudo-terminals under Landlock, where granting /dev/pts would grant the user's terminals too."""

import contextlib
import errno
import os
import re

from elelem.workspace.sandbox import caller as callers
from elelem.workspace.sandbox.caller import AT_FDCWD, Caller, Found, refusal
from elelem.workspace.sandbox.listener import PausedCall, Refusal, descendants
from elelem.workspace.sandbox.seccomp import Pause, as_int
from elelem.workspace.sandbox.write_calls import OPENS_TO_CHANGE, calls_here

_TERMINAL = re.compile(r"/dev/pts/(\d+)")
_TERMINALS_MAJOR = 136


class TerminalGate:
    """The listener's handler, which opens a terminal for the jail that holds its other end."""

    def __init__(self) -> None:
        self._top = 0
        self._flags_at = {
            number: each.flags
            for number, each in calls_here().items()
            if each.act == "write" and each.flags is not None
        }
        self.pauses = [Pause(n, at, OPENS_TO_CHANGE) for n, at in self._flags_at.items()]

    def start(self, top: int) -> None:
        self._top = top

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        if not any(_TERMINAL.fullmatch(os.fsdecode(path)) for path in call.paths_to_change):
            return False
        callers.answer(call, self._top, self._open, overrides_ownership=False)
        return True

    def _open(self, caller: Caller, paused: PausedCall) -> None:
        file = caller.find(AT_FDCWD, paused.paths_to_change[0], follows=False)
        if not is_own(file, self._top):
            raise refusal(errno.EACCES)
        flags = as_int(paused.arguments[self._flags_at[paused.number]])
        kept = flags & (os.O_ACCMODE | os.O_NONBLOCK | os.O_APPEND)
        paused.supply(caller.keep(os.open(file.link, kept | os.O_NOCTTY)), flags)


def is_own(file: Found, top: int) -> bool:
    """Whether `file` is a terminal whose other end a process of the jail holds."""
    if (terminal := _TERMINAL.fullmatch(file.path)) is None:
        return False
    for process in descendants(top):
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{process}/fdinfo"):
                with contextlib.suppress(OSError), open(f"/proc/{process}/fdinfo/{name}") as info:
                    if f"\ntty-index:\t{terminal[1]}\n" in info.read():
                        return True
    return False


def controlling(thread: int) -> str:
    """What /dev/tty is to that thread."""
    with open(f"/proc/{thread}/stat", "rb") as status:
        device = int(status.read().rpartition(b")")[2].split()[4])
    if os.major(device) != _TERMINALS_MAJOR:
        raise refusal(errno.ENXIO)
    return f"/dev/pts/{os.minor(device)}"
