"""A paused process's socket, borrowed so that elelem can make the call on it.

Python's socket objects are not used for it, as they would change its blocking mode.
"""

import contextlib
import ctypes
import errno
import functools
import os
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple

from elelem.workspace.sandbox.command_server import call

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_SO_DOMAIN, _SO_COOKIE, _SO_BINDTOIFINDEX = 39, 57, 62
_LOOPBACK_DEVICE = 1  # its index in every network namespace
_MAPPED = bytes(10) + b"\xff\xff"
LOCALHOST, LOCALHOST6 = b"\x7f\0\0\1", bytes(15) + b"\1"


class Endpoint(NamedTuple):
    host: bytes  # 4 bytes for IPv4, mapped or not, and 16 for IPv6
    port: int

    @classmethod
    def parse(cls, address: bytes) -> "Endpoint":
        """Where connecting to a `sockaddr` leads: the wildcard address leads to loopback."""
        if family_of(address) == socket.AF_INET and len(address) >= 16:
            host = address[4:8]
        elif family_of(address) == socket.AF_INET6 and len(address) >= 24:
            host = unmapped(address[8:24])
        else:
            raise OSError(errno.EINVAL, "not an internet address")
        if not any(host):
            host = LOCALHOST if len(host) == 4 else LOCALHOST6
        return cls(host, int.from_bytes(address[2:4]))

    @property
    def is_loopback(self) -> bool:
        return self.host[0] == 127 if len(self.host) == 4 else self.host == LOCALHOST6

    def sockaddr(self, family: int) -> bytes:
        start = struct.pack("H", family) + self.port.to_bytes(2)
        if family == socket.AF_INET6:
            return start + bytes(4) + (_MAPPED + self.host)[-16:] + bytes(4)
        if len(self.host) != 4:
            raise OSError(errno.EAFNOSUPPORT, "not an IPv4 address")
        return start + self.host + bytes(8)

    def __str__(self) -> str:
        if len(self.host) == 4:
            return f"{socket.inet_ntop(socket.AF_INET, self.host)}:{self.port}"
        return f"[{socket.inet_ntop(socket.AF_INET6, self.host)}]:{self.port}"


class BorrowedSocket:
    def __init__(self, descriptor: int, on_connected: Callable[[], None] = lambda: None) -> None:
        self._descriptor, self._on_connected = descriptor, on_connected

    def close(self) -> None:
        os.close(self._descriptor)

    @property
    def family(self) -> int:
        return self._option(_SO_DOMAIN)

    @property
    def is_datagram(self) -> bool:
        return self._option(socket.SO_TYPE) == socket.SOCK_DGRAM

    @property
    def cookie(self) -> int:
        return self._option(_SO_COOKIE)

    def keep_to_loopback(self) -> None:
        """Tie it to the loopback device, which only a privileged process can undo.

        It keeps its address, so a server on `::` still answers on both 127.0.0.1 and ::1.
        """
        if not self._option(_SO_BINDTOIFINDEX):
            device = struct.pack("i", _LOOPBACK_DEVICE)
            call("setsockopt", self._descriptor, socket.SOL_SOCKET, _SO_BINDTOIFINDEX, device, 4)
        if self._option(_SO_BINDTOIFINDEX) != _LOOPBACK_DEVICE:
            raise OSError(errno.ENETUNREACH, "the socket is tied to another device")

    def listen(self, backlog: int) -> None:
        call("listen", self._descriptor, backlog)

    def connect(self, address: bytes) -> None:
        while True:
            try:
                call("connect", self._descriptor, address, len(address))
            except InterruptedError:  # by a signal that was meant for elelem
                continue
            except BlockingIOError as error:
                if error.errno == errno.EINPROGRESS:
                    self._on_connected()
                raise
            return self._on_connected()

    def _option(self, name: int) -> int:
        value, size = ctypes.c_uint64(), ctypes.c_uint32(8)
        places = ctypes.addressof(value), ctypes.addressof(size)
        call("getsockopt", self._descriptor, socket.SOL_SOCKET, name, *places)
        return value.value


def borrow(thread: int, descriptor: int) -> BorrowedSocket:
    with open(f"/proc/{thread}/status", "rb") as lines:
        process = next(int(line[5:]) for line in lines if line.startswith(b"Tgid:"))
    return BorrowedSocket(_copy(process, descriptor))


def read_address(thread: int, place: int, size: int) -> bytes:
    if not 2 <= size <= 128:
        raise OSError(errno.EINVAL, "no address has that size")
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        with contextlib.suppress(OSError, OverflowError):
            if len(address := os.pread(memory.fileno(), size, place)) == size:
                return address
        raise OSError(errno.EFAULT, "the address cannot be read")


def family_of(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def unmapped(host: bytes) -> bytes:
    return host.removeprefix(_MAPPED)


@functools.cache
def can_borrow() -> bool:
    with open(os.devnull) as own:
        try:
            os.close(_copy(os.getpid(), own.fileno()))
        except OSError:
            return False
    return True


def _copy(process: int, descriptor: int) -> int:
    handle = call("syscall", _PIDFD_OPEN, process, 0)
    try:
        return call("syscall", _PIDFD_GETFD, handle, descriptor, 0)
    finally:
        os.close(handle)
