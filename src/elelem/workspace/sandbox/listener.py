"""Pauses chosen system calls of a jail's processes, and hands each to the handlers that want it.

The kernel holds a call until it is answered, and fails it if elelem has gone. A process can change
its memory after a handler has read it, so a handler that must hold against a hostile program makes
the call itself, and does not let the process's own go on.
"""

import contextlib
import copy
import errno
import fcntl
import functools
import os
import re
import select
import signal
import struct
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

from elelem.workspace.sandbox import seccomp
from elelem.workspace.sandbox.bubblewrap import has_capability
from elelem.workspace.sandbox.seccomp import Pause
from elelem.workspace.sandbox.write_calls import Act, calls_here, intent

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_ADD_DESCRIPTOR, _AND_RETURN_IT = 0x40182103, 2
_ID_VALID = 0x80082102  # its first number, which every kernel knows
_NOTIFICATION, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE, _WAKE_ON_THIS_CPU = 1, 1
_CAP_SYS_PTRACE = 19
_HANDLED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGWINCH, signal.SIGALRM)


class Refusal(NamedTuple):
    """A note for the command's reader, and what a grant would have to hold."""

    note: str
    network: bool = False
    paths: tuple[str, ...] = ()
    beyond_undo: bool = False


class PausedCall:
    def __init__(self, listener: int, notification: bytearray) -> None:
        self._listener = listener
        self.thread: int
        self.number: int
        self.arguments: list[int]
        self._key, self.thread, _, self.number, _, _, *self.arguments = _NOTIFICATION.unpack(
            notification
        )

    def integer(self, index: int) -> int:
        return seccomp.as_int(self.arguments[index])

    def confirm(self) -> None:
        """Raise OSError if the thread has gone, as its id may then have named another's."""
        fcntl.ioctl(self._listener, _ID_VALID, struct.pack("Q", self._key))

    def answer_on_a_thread(self, answer: Callable[["PausedCall"], None]) -> None:
        """For an answer that may take long, and so outlast the listener."""
        later = copy.copy(self)

        def work() -> None:
            try:
                answer(later)
            except BaseException:
                later.fail(errno.EIO)
                raise
            finally:
                os.close(later._listener)

        try:
            later._listener = os.dup(self._listener)
            threading.Thread(target=work, daemon=True).start()
        except OSError as error:
            self.fail(error.errno or errno.EIO)
        except RuntimeError:  # no more threads
            os.close(later._listener)
            self.fail(errno.ENOMEM)

    @functools.cached_property
    def write_intent(self) -> tuple[Act, list[bytes]] | None:
        """The `intent` of one of the calls that can change a file, read once for all handlers."""
        return intent(self.thread, calls_here()[self.number], self.arguments)

    @property
    def paths_to_change(self) -> list[bytes]:
        """Those of `write_intent`, or none if they cannot be read."""
        try:
            return found[1] if (found := self.write_intent) else []
        except (OSError, OverflowError, struct.error):
            return []

    def succeed(self, value: int = 0) -> None:
        """The handler has made the call."""
        self._answer(value, 0, 0)

    def supply(self, descriptor: int, flags: int) -> None:
        """Answer an `open` that has these flags with a copy of `descriptor`."""
        self.return_descriptor(descriptor, closes_on_exec=bool(flags & os.O_CLOEXEC))

    def return_descriptor(self, descriptor: int, *, closes_on_exec: bool) -> None:
        """The call's result is a copy of ours. This needs Linux 5.14."""
        flags = os.O_CLOEXEC if closes_on_exec else 0
        request = struct.pack("QIIII", self._key, _AND_RETURN_IT, descriptor, 0, flags)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)

    def go_on(self) -> None:
        self._answer(0, 0, _CONTINUE)

    def fail(self, error: int) -> None:
        self._answer(0, -error, 0)

    def _answer(self, value: int, error: int, flags: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # it was killed
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(self._key, value, error, flags))


class CallHandler(Protocol):
    @property
    def pauses(self) -> Collection[Pause]: ...

    def start(self, top: int) -> None:
        """The jail is running and its calls can be paused. `top` is its first process."""

    def handle(self, call: PausedCall) -> bool:
        """True if it has answered the call. Otherwise the next handler gets it, or it goes on."""

    def take_refusals(self) -> list[Refusal]:
        """Those since the last call."""


def serve(listener: int, top: int, handlers: Sequence[CallHandler], faults: set[str]) -> None:
    """Answer on a thread, which closes `listener` once the jail has ended.

    A call whose handler raises is refused, and `faults` gets a note about it.
    """
    by_number: dict[int, list[tuple[Pause, CallHandler]]] = {}
    for handler in handlers:
        handler.start(top)
        for pause in handler.pauses:
            by_number.setdefault(pause.number, []).append((pause, handler))

    def answer(call: PausedCall) -> None:
        wanting = (each for pause, each in by_number[call.number] if pause.fits(call.arguments))
        try:
            if not any(handler.handle(call) for handler in wanting):
                call.go_on()
        except Exception as error:  # without this thread, no later command could open a file
            faults.add(f"The sandbox refused a call that it failed to judge ({error!r:.200}).")
            with contextlib.suppress(OSError):  # it had been answered
                call.fail(errno.EIO)

    def work() -> None:
        # An answer with a descriptor cannot be given again once a signal has interrupted it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        try:
            while waiting.poll()[0][1] & select.POLLIN:
                notification = bytearray(_NOTIFICATION.size)
                try:
                    fcntl.ioctl(listener, _RECEIVE, notification)
                except (FileNotFoundError, InterruptedError):  # it was killed
                    continue
                answer(PausedCall(listener, notification))
        finally:
            os.close(listener)

    with contextlib.suppress(OSError):  # before Linux 6.6, answers are only slower
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)
    threading.Thread(target=work, daemon=True).start()


def descendants(top: int) -> Iterator[int]:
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
    """Why calls cannot be paused here. Without a `trial`, one cause is missed."""
    if sys.platform != "linux":
        return "only Linux can pause a command at a system call"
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


def can_pause() -> bool:
    return obstacle() is None


@functools.cache
def _can_listen() -> bool:
    from elelem.base.threads import start_thread
    from elelem.workspace.sandbox import command_server

    def listen() -> bool:  # a filter stays with its thread
        command_server.call("prctl", command_server.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        listeners = command_server.listen(*seccomp.pausing_program(()))
        for listener in listeners:
            os.close(listener)
        return bool(listeners)

    return seccomp.supported() and start_thread(listen).result()
