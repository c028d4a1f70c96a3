"""Asks the kernel which sockets are listening in one network namespace (sock_diag)."""

import os
import socket
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from elelem.workspace.sandbox.command_server import NETLINK_SOCK_DIAG
from elelem.workspace.sandbox.socket_calls import Endpoint, unmapped

_HEADER, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("HH")
_BY_FAMILY, _DUMP, _ERROR, _DONE = 20, 0x301, 2, 3
_LISTENING, _UNCONNECTED = 10, 7
_V6_ONLY, _NAME, _FILE = 11, 0, 1

FileId = tuple[int, int]  # the low 32 bits of the inode's number, and the kernel's device number


class UnixSocket(NamedTuple):
    cookie: int  # the kernel's name for a socket, which is never used again
    listening: bool
    name: bytes
    file: FileId | None


class SocketTable:
    def __init__(self, channel: socket.socket) -> None:
        """`channel` is a sock_diag socket that was made in the namespace. The table owns it."""
        self._channel, self._lock = channel, threading.Lock()
        channel.setblocking(True)

    def close(self) -> None:
        with self._lock:
            self._channel.close()

    @classmethod
    def of_this_process(cls) -> "SocketTable":
        return cls(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG))

    def tcp_listeners(self, target: Endpoint) -> set[int]:
        """The cookies of all that could be given a connection to `target`."""
        cookies = set()
        for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
            request = struct.pack("BBxxI", family, socket.IPPROTO_TCP, 1 << _LISTENING)
            for reply in self._dump(request + target.port.to_bytes(2) + bytes(46)):
                host = unmapped(reply[8 : 8 + size])
                takes_both = host == bytes(16) and _attributes(reply[72:]).get(_V6_ONLY) != b"\1"
                if takes_both or host in (target.host, bytes(len(target.host))):
                    cookies.add(_cookie(reply[44:52]))
        return cookies

    def unix_sockets(self) -> Iterator[UnixSocket]:
        """Those that listen, or may be about to."""
        states, shown = 1 << _LISTENING | 1 << _UNCONNECTED, 1 << _NAME | 1 << _FILE
        for reply in self._dump(struct.pack("BxxxIII8x", socket.AF_UNIX, states, 0, shown)):
            found = _attributes(reply[16:])
            file = struct.unpack("II", found[_FILE]) if _FILE in found else None
            yield UnixSocket(
                _cookie(reply[8:16]), reply[2] == _LISTENING, found.get(_NAME, b""), file
            )

    def _dump(self, request: bytes) -> list[bytes]:
        replies: list[bytes] = []
        with self._lock:
            header = _HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP, 0, 0)
            self._channel.send(header + request)
            while True:
                data, sender = self._channel.recvfrom(1 << 15)
                while data and sender == (0, 0):  # the kernel
                    size, kind, *_ = _HEADER.unpack_from(data)
                    body, data = data[_HEADER.size : size], data[_aligned(size) :]
                    if kind not in (_DONE, _ERROR):
                        replies.append(body)
                    elif error := -struct.unpack_from("i", body)[0]:
                        raise OSError(error, f"sock_diag: {os.strerror(error)}")
                    else:
                        return replies


def file_id(thread: int, descriptor: int) -> FileId | None:
    """How the table names a file that we opened among that thread's mounts.

    `stat` gives another device on btrfs and overlayfs.
    """
    with open(f"/proc/self/fdinfo/{descriptor}") as lines:
        facts = dict(line.split() for line in lines)
    inode = int(facts.get("ino:") or os.fstat(descriptor).st_ino)  # listed from Linux 5.14
    with open(f"/proc/{thread}/mountinfo", "rb") as mounts:
        for mount, _, device, _ in (line.split(maxsplit=3) for line in mounts):
            if int(mount) == int(facts["mnt_id:"]):
                major, minor = map(int, device.split(b":"))
                return inode & 0xFFFFFFFF, major << 20 | minor
    return None


def _cookie(halves: bytes) -> int:
    return int.from_bytes(halves, "little")


def _aligned(size: int) -> int:
    return (size + 3) & ~3


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        size, kind = _ATTRIBUTE.unpack_from(data)
        found[kind], data = data[_ATTRIBUTE.size : size], data[_aligned(size) :]
    return found
