"""A seccomp filter for what neither mounts nor Landlock can refuse."""

import errno
import os
import socket
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Pause(NamedTuple):
    """A system call to pause: always, or only when that argument has one of these bits."""

    number: int
    argument: int | None = None
    bits: int = 0

    def fits(self, arguments: Sequence[int]) -> bool:
        return self.argument is None or bool(arguments[self.argument] & self.bits)


class _Calls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    ioctl: int
    prctl: int
    seccomp: int
    keyring: tuple[int, ...]
    permissions: tuple[int, ...]  # the chmod, chown and setxattr families


_GENERIC = (198, 199, 29, 167, 277, (217, 218, 219), (5, 6, 7, 52, 53, 54, 55, 452, 463))
_MACHINES = {
    "x86_64": _Calls(
        *(0xC000003E, 41, 53, 16, 157, 317),
        (248, 249, 250),
        (*range(90, 95), 188, 189, 190, 260, 268, 452, 463),
    ),
    "aarch64": _Calls(0xC00000B7, *_GENERIC),
    "riscv64": _Calls(0xC00000F3, *_GENERIC),
}
_IO_URING_SETUP = 425  # a ring opens sockets without calling socket()
_X32 = 0x40000000
_AF_NETLINK = 16
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_PR_SET_DUMPABLE = 4
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_IF_ANY_BIT = 0x45
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06


def supported() -> bool:
    return os.uname().machine in _MACHINES and struct.calcsize("P") == 8


def program(*, internet: bool, unix: bool, chmod: bool) -> bytes:
    """A filter that lets a command open only the named kinds of socket, and maybe not chmod."""
    machine = _MACHINES[os.uname().machine]
    allow, deny, absent = _op(_RETURN, _ALLOW), _fail(errno.EPERM), _fail(errno.ENOSYS)
    inet = allow if internet else _fail(errno.ENETUNREACH)
    sockets = _switch(
        _FIRST_ARGUMENT,
        {
            socket.AF_UNIX: allow if unix else deny,
            socket.AF_INET: inet,
            socket.AF_INET6: inet,
            _AF_NETLINK: allow,
        },
    )
    # One end of a datagram pair can still send to any socket file.
    connected = _when(socket.SOCK_STREAM, allow) + _when(socket.SOCK_SEQPACKET, allow)
    pairs = allow if unix else _op(_LOAD, _SECOND_ARGUMENT) + _op(_AND, 0xF) + connected + deny
    calls = {
        machine.socket: sockets + deny,
        machine.socketpair: pairs,
        machine.ioctl: _switch(_SECOND_ARGUMENT, {_TIOCSTI: deny, _TIOCLINUX: deny}) + allow,
    } | dict.fromkeys((_IO_URING_SETUP, *machine.keyring), absent)
    calls |= dict.fromkeys(() if chmod else machine.permissions, deny)
    native = _switch(_NUMBER, calls) + _when(_X32, absent, _IF_AT_LEAST) + allow
    return _switch(_ARCHITECTURE, {machine.architecture: native}) + absent


def pausing_program(pauses: Iterable[Pause]) -> tuple[int, bytes]:
    """The number of the `seccomp` call, and a filter that hands these calls to a listener."""
    machine = _MACHINES[os.uname().machine]
    allow, notify = _op(_RETURN, _ALLOW), _op(_RETURN, _NOTIFY)
    # An undumpable program would hide its paths, so asking to be one only seems to work.
    calls = {machine.prctl: _switch(_FIRST_ARGUMENT, {_PR_SET_DUMPABLE: _fail(0)}) + allow}
    for pause in pauses:
        test = notify
        if pause.argument is not None:
            flags = _op(_LOAD, _FIRST_ARGUMENT + 8 * pause.argument)
            test = flags + _when(pause.bits, notify, _IF_ANY_BIT)
        calls[pause.number] = test + calls.get(pause.number, allow)
    return machine.seccomp, _switch(_NUMBER, calls) + allow


def _op(code: int, value: int, otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, otherwise, value)


def _fail(code: int) -> bytes:
    return _op(_RETURN, 0x00050000 | code)


def _when(value: int, then: bytes, test: int = _IF_EQUAL) -> bytes:
    return _op(test, value, otherwise=len(then) // 8) + then


def _switch(field: int, cases: dict[int, bytes]) -> bytes:
    return _op(_LOAD, field) + b"".join(_when(value, then) for value, then in cases.items())
