"""Makes a jail's sockets for it, where `pidfd_getfd` is forbidden, as in Docker's containers.

elelem can then connect a command's socket through the copy that it kept. A copy would keep a closed
socket's port or connection alive, so it goes once the socket listens or connects, and a bound
socket's goes before its port can be asked for again.
"""

import contextlib
import errno
import os
import socket
import threading
from collections.abc import Callable

from elelem.workspace.sandbox import seccomp
from elelem.workspace.sandbox.command_server import call as call_libc
from elelem.workspace.sandbox.listener import PausedCall
from elelem.workspace.sandbox.seccomp import Pause
from elelem.workspace.sandbox.socket_calls import BorrowedSocket

_UNUSED_LIMIT = 128  # copies; the oldest are mostly of sockets that were closed unused
_CONNECTED_LIMIT = 4096


class SocketMaker:
    def __init__(self, on_made: Callable[[int], None], *, unix: bool) -> None:
        """`on_made` is given each socket's cookie."""
        self._on_made = on_made
        self._families = {socket.AF_INET, socket.AF_INET6, *[socket.AF_UNIX] * unix}
        self._numbers = numbers = seccomp.socket_calls()
        self.pauses = [Pause(n) for n in (numbers.socket, numbers.bind)]
        self._unused: dict[int, int] = {}  # our descriptors, by inode
        self._bound: dict[int, tuple[int, int]] = {}  # the thread and its descriptor, by inode
        self._connected: dict[int, None] = {}
        self._lock = threading.Lock()

    def handle(self, call: PausedCall) -> bool:
        """Answer any of the gate's calls but the first `connect` of a socket."""
        try:
            if call.number == self._numbers.socket:
                self._make(call)
            elif call.number == self._numbers.bind:
                self._drop_closed()
                owner = call.thread, call.integer(0)
                self._bound[_inode(*owner)] = owner
                call.go_on()
            elif call.number == self._numbers.listen:
                self._drop(_inode(call.thread, call.integer(0)))
                call.go_on()  # every TCP socket is tied to loopback already
            elif _inode(call.thread, call.integer(0)) in self._connected:
                call.fail(errno.EISCONN)
            else:
                return False
        except OSError as error:
            call.fail(error.errno or errno.EIO)
        return True

    def borrow(self, thread: int, descriptor: int) -> BorrowedSocket:
        inode = _inode(thread, descriptor)
        with self._lock:
            if inode not in self._unused:
                raise OSError(errno.EPERM, "no copy of this socket was kept")
            return BorrowedSocket(os.dup(self._unused[inode]), lambda: self._mark_connected(inode))

    def close(self) -> None:
        for inode in list(self._unused):
            self._drop(inode)

    def _make(self, call: PausedCall) -> None:
        family, kind, protocol = map(call.integer, range(3))
        if family not in self._families:
            call.go_on()  # its arguments are in registers, which no other thread can change
            return
        descriptor = call_libc("socket", family, kind | socket.SOCK_CLOEXEC, protocol)
        with self._lock:
            self._unused[os.fstat(descriptor).st_ino] = descriptor
            if len(self._unused) > _UNUSED_LIMIT:
                os.close(self._unused.pop(next(iter(self._unused))))
            made = BorrowedSocket(descriptor)
            if family != socket.AF_UNIX:
                made.keep_to_loopback()
            self._on_made(made.cookie)
            call.return_descriptor(descriptor, closes_on_exec=bool(kind & socket.SOCK_CLOEXEC))

    def _mark_connected(self, inode: int) -> None:
        self._drop(inode)
        with self._lock:
            self._connected[inode] = None
            if len(self._connected) > _CONNECTED_LIMIT:
                del self._connected[next(iter(self._connected))]

    def _drop_closed(self) -> None:
        for inode, owner in list(self._bound.items()):
            with contextlib.suppress(OSError):
                if inode in self._unused and _inode(*owner) == inode:
                    continue
            self._drop(inode)
            del self._bound[inode]

    def _drop(self, inode: int) -> None:
        with self._lock:
            if inode in self._unused:
                os.close(self._unused.pop(inode))


def _inode(thread: int, descriptor: int) -> int:
    try:
        return os.stat(f"/proc/{thread}/fd/{descriptor}").st_ino
    except FileNotFoundError:
        raise OSError(errno.EBADF, "no such descriptor") from None
