"""Keeps commands to their own processes under Landlock, which has no namespace for them.

Each call names its target in a register, which cannot change once it is paused.
"""

import contextlib
import errno
import os

from elelem.workspace.sandbox import landlock
from elelem.workspace.sandbox.caller import is_in_jail
from elelem.workspace.sandbox.listener import PausedCall, Refusal, descendants
from elelem.workspace.sandbox.seccomp import COLUMN, Pause

# prlimit, sched_setparam, sched_setscheduler, sched_setaffinity and sched_setattr
_SETTERS = [pair[COLUMN] for pair in ((302, 261), (142, 118), (144, 119), (203, 122), (314, 274))]
# setpriority and ioprio_set, and the first argument by which each means one process
_PRIORITIES = {(141, 140)[COLUMN]: 0, (251, 30)[COLUMN]: 1}
_KILL, _PIDFD_SEND_SIGNAL = (62, 129)[COLUMN], 424
# tkill, tgkill, rt_sigqueueinfo and rt_tgsigqueueinfo
_SIGNALS = [pair[COLUMN] for pair in ((200, 130), (234, 131), (129, 138), (297, 240))]
_ANY_BIT = 0xFFFFFFFF


class ProcessGate:
    """The listener's handler."""

    def __init__(self) -> None:
        self._top = 0
        # A target of 0 is the caller itself, or for `kill` its own group.
        self.pauses = [*(Pause(each, 0, _ANY_BIT) for each in _SETTERS), *map(Pause, _PRIORITIES)]
        if landlock.abi() < landlock.SIGNAL_ABI:
            self.pauses += [Pause(each, 0, _ANY_BIT) for each in (_KILL, *_SIGNALS)]
            self.pauses.append(Pause(_PIDFD_SEND_SIGNAL))

    def start(self, top: int) -> None:
        self._top = top

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        if error := self._judge(call):
            call.fail(error)
        return bool(error)

    def _judge(self, call: PausedCall) -> int:
        if call.number == _PIDFD_SEND_SIGNAL:  # its descriptor could be swapped
            return errno.ENOSYS
        target = call.integer(0)
        if call.number in _PRIORITIES:
            if target != _PRIORITIES[call.number]:
                return errno.EPERM
            target = call.integer(1) or call.thread
        if call.number == _KILL and target < 0:
            return 0 if self._has_group(-target) else errno.ESRCH
        if is_in_jail(target, self._top):
            return 0
        return errno.EPERM if os.path.exists(f"/proc/{target}") else errno.ESRCH

    def _has_group(self, group: int) -> bool:
        """A group lies within one session, and each command has a session of its own."""
        for process in descendants(self._top):
            with contextlib.suppress(OSError):
                if process != self._top and group > 1 and os.getpgid(process) == group:
                    return True
        return False
