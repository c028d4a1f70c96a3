"""A seccomp filter for what neither mounts nor Landlock can refuse."""

import errno
import os
import socket
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Which of a pair of system call numbers applies: the first on x86-64, the second on ARM and RISC-V.
COLUMN = os.uname().machine != "x86_64"


def as_int(register: int) -> int:
    """An argument as the kernel reads a C `int`."""
    return (register + (1 << 31)) % (1 << 32) - (1 << 31)


class Pause(NamedTuple):
    """A system call to pause: always, or only when that argument has one of these bits."""

    number: int
    argument: int | None = None
    bits: int = 0

    def fits(self, arguments: Sequence[int]) -> bool:
        return self.argument is None or bool(arguments[self.argument] & self.bits)


class SocketCalls(NamedTuple):
    socket: int
    bind: int
    connect: int
    listen: int
    setsockopt: int
    sendto: int
    sendmsg: int
    sendmmsg: int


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
_X86_SOCKET_CALLS = SocketCalls(41, 49, 42, 50, 54, 44, 46, 307)
_GENERIC_SOCKET_CALLS = SocketCalls(198, 200, 203, 201, 208, 206, 211, 269)
_IO_URING_SETUP = 425  # a ring opens sockets without calling socket()
# A detached mount gives a file a path of the command's choosing, by which it would be judged.
_DETACHED_MOUNTS = (428, 430, 432, 467)  # open_tree, fsopen, fsmount and open_tree_attr
_NEWER_ATTRIBUTE_CALLS = (463, 466, 469)  # setxattrat, removexattrat and file_setattr
_SETS_FILE_FLAGS = (0x40086602, 0x40046602, 0x401C5820, 0x40087602)  # as `chattr` does
_X32 = 0x40000000
_AF_NETLINK = 16
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_THIRD_ARGUMENT, _FOURTH_ARGUMENT = 32, 40
_MSG_FASTOPEN, _NEW_LISTENER = 0x20000000, 8
# Options that would send a connection elsewhere than `connect` says, by level.
_DETOURS = {
    socket.IPPROTO_IP: (4,),  # IP_OPTIONS, for source routes
    socket.IPPROTO_IPV6: (5, 6, 57),  # IPV6_2292RTHDR, IPV6_2292PKTOPTIONS, IPV6_RTHDR
    socket.IPPROTO_TCP: (30, 31),  # TCP_FASTOPEN_CONNECT, TCP_ULP
}
_PR_SET_DUMPABLE = 4
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_IF_ANY_BIT = 0x45
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06


def supported() -> bool:
    return os.uname().machine in _MACHINES and struct.calcsize("P") == 8


def socket_calls() -> SocketCalls:
    return _GENERIC_SOCKET_CALLS if COLUMN else _X86_SOCKET_CALLS


def program(
    *, internet: bool, unix: bool, chmod: bool, has_mounts: bool, gated: bool = False
) -> bytes:
    """A filter that lets a command open only the named kinds of socket, and maybe not chmod.

    If `connect` and `listen` are `gated`, it may also open those that are useless without them.
    """
    machine = _MACHINES[os.uname().machine]
    allow, deny, absent = _op(_RETURN, _ALLOW), _fail(errno.EPERM), _fail(errno.ENOSYS)
    kind = _op(_LOAD, _SECOND_ARGUMENT) + _op(_AND, 0xF)
    # A datagram socket, even one end of a pair, can send to any address without connecting.
    connected = kind + _when(socket.SOCK_STREAM, allow) + _when(socket.SOCK_SEQPACKET, allow) + deny
    plain = _switch(_THIRD_ARGUMENT, {0: allow, socket.IPPROTO_TCP: allow})  # not MPTCP or SCTP
    tcp = kind + _when(socket.SOCK_STREAM, plain + _fail(errno.EPROTONOSUPPORT))
    inet = allow if internet else tcp * gated + _fail(errno.ENETUNREACH)
    sockets = _switch(
        _FIRST_ARGUMENT,
        {
            socket.AF_UNIX: allow if unix else connected if gated else deny,
            socket.AF_INET: inet,
            socket.AF_INET6: inet,
            _AF_NETLINK: allow,
        },
    )
    requests = (_TIOCSTI, _TIOCLINUX, *(() if has_mounts else _SETS_FILE_FLAGS))
    calls = {
        machine.socket: sockets + deny,
        machine.socketpair: allow if unix else connected,
        machine.ioctl: _switch(_SECOND_ARGUMENT, dict.fromkeys(requests, deny)) + allow,
        # Were elelem's listener to close, a command's own could let paused calls go on.
        machine.seccomp: _unless_flag(_SECOND_ARGUMENT, _NEW_LISTENER, errno.EBUSY),
    } | dict.fromkeys((_IO_URING_SETUP, *machine.keyring), absent)
    calls |= dict.fromkeys(() if chmod else machine.permissions, deny)
    calls |= dict.fromkeys(() if has_mounts else _DETACHED_MOUNTS + _NEWER_ATTRIBUTE_CALLS, absent)
    if gated and not internet:
        calls |= _ways_around_connect()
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


def _ways_around_connect() -> dict[int, bytes]:
    numbers, allow, unknown = socket_calls(), _op(_RETURN, _ALLOW), _fail(errno.ENOPROTOOPT)
    levels = {
        level: _switch(_THIRD_ARGUMENT, dict.fromkeys(options, unknown)) + allow
        for level, options in _DETOURS.items()
    }
    return {
        numbers.setsockopt: _switch(_SECOND_ARGUMENT, levels) + allow,
        numbers.sendto: _unless_flag(_FOURTH_ARGUMENT, _MSG_FASTOPEN, errno.EOPNOTSUPP),
        numbers.sendmsg: _unless_flag(_THIRD_ARGUMENT, _MSG_FASTOPEN, errno.EOPNOTSUPP),
        numbers.sendmmsg: _unless_flag(_FOURTH_ARGUMENT, _MSG_FASTOPEN, errno.EOPNOTSUPP),
    }


def _unless_flag(field: int, flag: int, error: int) -> bytes:
    return _op(_LOAD, field) + _when(flag, _fail(error), _IF_ANY_BIT) + _op(_RETURN, _ALLOW)


def _op(code: int, value: int, otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, otherwise, value)


def _fail(code: int) -> bytes:
    return _op(_RETURN, 0x00050000 | code)


def _when(value: int, then: bytes, test: int = _IF_EQUAL) -> bytes:
    return _op(test, value, otherwise=len(then) // 8) + then


def _switch(field: int, cases: dict[int, bytes]) -> bytes:
    return _op(_LOAD, field) + b"".join(_when(value, then) for value, then in cases.items())
