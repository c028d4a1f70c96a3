"""Pauses each command just before it changes a file, so that what was there can be kept.

The kernel holds the system call until this answers, and fails it if elelem has gone. This guards
against accidents, not attacks: a program could change a path in its memory after it was read.
"""

import contextlib
import errno
import fcntl
import os
import re
import select
import struct
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Protocol

from elelem.workspace.errors import CannotKeep
from elelem.workspace.sandbox.bubblewrap import has_capability
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts
from elelem.workspace.sandbox.write_calls import Act, calls_here, intent

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NOTIFICATION, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE, _WAKE_ON_THIS_CPU = 1, 1
_CAP_SYS_PTRACE = 19
_SHARED_AND_WRITABLE = re.compile(rb"^\S+ .w.s \S+ \S+ \S+ +(/.*)$", re.MULTILINE)


class WriteObserver(Protocol):
    def before_write(self, act: Act, paths: list[bytes | None]) -> None:
        """A path is None if it is scratch. Raising refuses the call."""

    async def before_unwatched_command(self) -> None: ...


class WriteWatch:
    """Answers the listener of one jail, whose first process is `top`, until that has ended."""

    def __init__(
        self,
        listener: int,
        top: int,
        policy: Policy,
        scratch: Collection[str],
        observer: WriteObserver,
        is_protected: Callable[[str], bool],
        *,
        must_keep: bool,
    ) -> None:
        self._listener, self._top, self._observer = listener, top, observer
        self._must_keep = must_keep
        self._areas = policy.areas | dict.fromkeys(scratch, AccessLevel.NONE)
        self._covered = _covering(self._areas)
        self._calls = calls_here()
        self._refusals: list[str] = []
        self.checkouts = WholeCheckouts(policy, is_protected, self._announce, _descendants)
        with contextlib.suppress(OSError):  # before Linux 6.6, answers are only slower
            fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)
        threading.Thread(target=self._serve, daemon=True).start()

    def take_refusal(self) -> str:
        """A note on the calls that were refused since the last note, if any were."""
        refusals, self._refusals = self._refusals, []
        if not refusals:
            return ""
        more = f" (and {len(refusals) - 1:,} more changes)" if refusals[1:] else ""
        return (
            f"Refused, because it could not be undone: {refusals[0]}{more}. "
            "Only the user can allow that. Do not try to get around it."
        )

    def files_held_open(self) -> set[bytes]:
        """What the jail's processes can still write to without another call that is watched."""
        held = set()
        for process in _descendants(self._top):
            with contextlib.suppress(OSError):
                for name in os.listdir(f"/proc/{process}/fd"):
                    with contextlib.suppress(OSError):
                        link = os.fsencode(f"/proc/{process}/fd/{name}")
                        if os.lstat(link).st_mode & 0o200:
                            held.add(os.readlink(link))
                with open(f"/proc/{process}/maps", "rb") as maps:
                    held.update(_SHARED_AND_WRITABLE.findall(maps.read()))
        return {path for path in held if self._covered(path) and os.path.isfile(path)}

    def _serve(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        try:
            while waiting.poll()[0][1] & select.POLLIN:
                notification = bytearray(_NOTIFICATION.size)
                with contextlib.suppress(FileNotFoundError, InterruptedError):  # it was killed
                    fcntl.ioctl(self._listener, _RECEIVE, notification)
                    key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
                    error = self._decide(thread, number, arguments)
                    answer = _ANSWER.pack(key, 0, -error, 0 if error else _CONTINUE)
                    fcntl.ioctl(self._listener, _SEND, answer)
        finally:
            os.close(self._listener)

    def _decide(self, thread: int, number: int, arguments: list[int]) -> int:
        """The error for the call to fail with, or 0 to let it go on."""
        try:
            found = intent(thread, self._calls[number], arguments)
        except PermissionError:
            return self._refuse("a program hides from elelem which file it is about to change")
        except (OSError, OverflowError, struct.error):
            return 0  # a bad address or descriptor, which the kernel will refuse too
        if found is None:
            return 0
        act, paths = found
        covered = [path if self._covered(path) else None for path in paths]
        refusal = 0
        if any(covered):
            try:
                self._observer.before_write(act, covered)
            except Exception as error:  # whatever failed, the call is not covered
                refusal = self._refuse(str(error))
        goes_on = self.checkouts.allows(thread, act, paths, is_kept=not refusal)
        return refusal if goes_on else errno.EPERM

    def _announce(self, path: bytes) -> None:
        """Tell the observer of a change that is made from here, to take one of git's back."""
        if self._covered(path):
            with contextlib.suppress(CannotKeep):
                self._observer.before_write("write", [path])

    def _refuse(self, reason: str) -> int:
        if not self._must_keep:
            return 0
        self._refusals.append(reason)
        return errno.EPERM


def _covering(areas: dict[str, AccessLevel]) -> Callable[[bytes], bool]:
    deepest_first = sorted(areas, key=len, reverse=True)
    folders = [os.fsencode(area.rstrip("/")) for area in deepest_first]
    pattern = re.compile(b"|".join(b"(%s)(?:/|\\Z)" % re.escape(folder) for folder in folders))

    def is_covered(path: bytes) -> bool:
        found = pattern.match(path)
        area = deepest_first[found.lastindex - 1] if found and found.lastindex else None
        return area is not None and areas[area] is AccessLevel.WRITE

    return is_covered


def _descendants(top: int) -> Iterator[int]:
    pending = [top]
    while pending:
        yield (process := pending.pop())
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):
                with (
                    contextlib.suppress(OSError),
                    open(f"/proc/{process}/task/{thread}/children") as children,
                ):
                    pending += map(int, children.read().split())


def obstacle(*, trial: bool = True) -> str | None:
    """Why commands' writes cannot be watched here. Without a `trial`, one cause is missed."""
    if sys.platform != "linux":
        return "only Linux can pause a command at its writes"
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 8):
        return "it needs Linux 5.8 or later"
    if not os.path.exists("/proc/thread-self/children"):
        return "this kernel does not list a process's children"
    with contextlib.suppress(OSError), open("/proc/sys/kernel/yama/ptrace_scope") as setting:
        if int(setting.read()) > 1 + has_capability(_CAP_SYS_PTRACE):
            return "kernel.yama.ptrace_scope hides a command's memory"
    if trial and not _can_listen():
        return "another program already listens to system calls, as in WSL or some containers"
    return None


def _can_listen() -> bool:
    from elelem.base.threads import start_thread
    from elelem.workspace.sandbox import command_server, seccomp

    def listen() -> bool:  # a filter stays with its thread
        command_server.call("prctl", command_server.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        listeners = command_server.listen(*seccomp.watching_program())
        for listener in listeners:
            os.close(listener)
        return bool(listeners)

    return seccomp.supported() and start_thread(listen).result()
