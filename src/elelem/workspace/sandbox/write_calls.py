"""The system calls that can change a file, and the paths that a paused one is about to use."""

import functools
import os
import struct
from typing import Literal, NamedTuple

from elelem.workspace.sandbox.seccomp import COLUMN, Pause, as_int

# "write" may change content, "make" fails if the path exists, and "mode" leaves content alone.
Act = Literal["write", "make", "remove", "mode", "move", "swap", "link"]
_Place = tuple[int | None, int | None]  # which arguments hold a folder's descriptor, and a path


class WriteCall(NamedTuple):
    numbers: tuple[int | None, int | None]  # on x86-64, and on ARM and RISC-V
    act: Act
    places: tuple[_Place, ...]
    flags: int | None = None  # which argument holds them


_FIRST, _AT, _PAIR, _PAIR_AT = ((None, 0),), ((0, 1),), ((None, 0), (None, 1)), ((0, 1), (2, 3))
_OPENAT2 = WriteCall((437, 437), "write", _AT)  # its flags are in memory, beyond a filter's sight
CALLS = (
    WriteCall((2, None), "write", _FIRST, flags=1),  # open
    WriteCall((257, 56), "write", _AT, flags=2),  # openat
    _OPENAT2,
    WriteCall((85, None), "write", _FIRST),  # creat
    WriteCall((76, 45), "write", _FIRST),  # truncate
    WriteCall((87, None), "remove", _FIRST),  # unlink
    WriteCall((84, None), "remove", _FIRST),  # rmdir
    WriteCall((263, 35), "remove", _AT),  # unlinkat
    WriteCall((82, None), "move", _PAIR),  # rename
    WriteCall((264, 38), "move", _PAIR_AT),  # renameat
    WriteCall((316, 276), "move", _PAIR_AT, flags=4),  # renameat2
    WriteCall((86, None), "link", _PAIR),  # link
    WriteCall((265, 37), "link", _PAIR_AT, flags=4),  # linkat
    WriteCall((83, None), "make", _FIRST),  # mkdir
    WriteCall((258, 34), "make", _AT),  # mkdirat
    WriteCall((88, None), "make", ((None, 1),)),  # symlink
    WriteCall((266, 36), "make", ((1, 2),)),  # symlinkat
    WriteCall((133, None), "make", _FIRST),  # mknod
    WriteCall((259, 33), "make", _AT),  # mknodat
    WriteCall((90, None), "mode", _FIRST),  # chmod
    WriteCall((91, 52), "mode", ((0, None),)),  # fchmod
    WriteCall((268, 53), "mode", _AT),  # fchmodat
    WriteCall((452, 452), "mode", _AT),  # fchmodat2
)
MAKES_FOLDER = [call for call in CALLS if call.numbers[0] in (83, 258)]
OPENS_TO_CHANGE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_AT_FDCWD, _AT_SYMLINK_FOLLOW, _RENAME_EXCHANGE, _RESOLVE_IN_ROOT = -100, 0x400, 2, 0x10
_PATH_MAX, _MAX_LINKS = 4096, 40


@functools.cache
def calls_here() -> dict[int, WriteCall]:
    return {number: call for call in CALLS if (number := call.numbers[COLUMN]) is not None}


def write_pauses() -> list[Pause]:
    return [
        Pause(number, call.flags, OPENS_TO_CHANGE) if call.act == "write" else Pause(number)
        for number, call in calls_here().items()
    ]


def first_path(thread: int, call: WriteCall, arguments: list[int]) -> bytes:
    """As the caller spelt it."""
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return _text(memory, arguments[call.places[0][1] or 0])
    finally:
        os.close(memory)


def intent(thread: int, call: WriteCall, arguments: list[int]) -> tuple[Act, list[bytes]] | None:
    """What a paused call is about to do, and to which real paths. None if it changes no file."""
    act, flags = call.act, 0 if call.flags is None else arguments[call.flags]
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        names = [b"" if at is None else _text(memory, arguments[at]) for _, at in call.places]
        if call is _OPENAT2:
            flags, _, resolve = struct.unpack("QQQ", os.pread(memory, 24, arguments[2]))
            if not flags & OPENS_TO_CHANGE:
                return None
            if resolve & _RESOLVE_IN_ROOT:
                names = [names[0].lstrip(b"/")]
    finally:
        os.close(memory)
    if act == "write" and flags & os.O_DIRECTORY:
        return None  # O_TMPFILE: it has no name until it is linked
    if act == "write" and flags & _EXCLUSIVE == _EXCLUSIVE:
        act = "make"
    elif act == "move" and flags & _RENAME_EXCHANGE:
        act = "swap"
    follows = act in ("write", "mode") or (act == "link" and bool(flags & _AT_SYMLINK_FOLLOW))
    paths: list[bytes] = []
    for (folder_at, _), name in zip(call.places, names, strict=True):
        if not name.startswith(b"/"):
            folder = _AT_FDCWD if folder_at is None else as_int(arguments[folder_at])
            start = b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder
            name = os.path.join(os.readlink(b"/proc/%d/%s" % (thread, start)), name)
        paths.append(resolve_in(thread, name, follows=follows and not paths))
    return act, paths


def _text(memory: int, address: int) -> bytes:
    text, end, _ = os.pread(memory, 256, address).partition(b"\0")
    return text if end else os.pread(memory, _PATH_MAX, address).partition(b"\0")[0]


def resolve_in(thread: int, path: bytes, *, follows: bool) -> bytes:
    """As `realpath` in that thread, which has mounts of its own and another /proc/self."""
    root = b"/proc/%d/root" % thread
    folder, name = os.path.split(path.rstrip(b"/"))
    if name not in (b"", b".", b"..") and _is_real(root, folder):
        real, pending = folder.rstrip(b"/"), [name]
    else:
        real, pending = b"", path.rstrip(b"/").split(b"/")[::-1]
    links = 0
    while pending and links <= _MAX_LINKS:
        name = pending.pop()
        if name == b"..":
            real = real.rpartition(b"/")[0]
        elif name not in (b"", b"."):
            step = real + b"/" + name
            if step in (b"/proc/self", b"/proc/thread-self"):
                real = b"/proc/self"
            elif (pending or follows) and (target := _target(root, step)):
                links += 1
                real = b"" if target.startswith(b"/") else real
                pending += target.split(b"/")[::-1]
            else:
                real = step
    return real or b"/"


def _is_real(root: bytes, folder: bytes) -> bool:
    try:
        descriptor = os.open(root + folder, os.O_PATH | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor) == folder
    finally:
        os.close(descriptor)


def _target(root: bytes, path: bytes) -> bytes | None:
    own = path.startswith(b"/proc/self/")
    try:
        return os.readlink(root.removesuffix(b"/root") + path[10:] if own else root + path)
    except OSError:
        return None
