"""What is piped to `ask`. A slow program is waited for, and a launcher's idle pipe is not."""

import contextlib
import os
import select
import stat
import sys
from pathlib import Path

from elelem.base.user_text import user_text
from elelem.host.display.streams import say
from elelem.host.errors import UsageError

MAX_STDIN_BYTES = 16 << 20
_QUIET_SECONDS = 2
_MORE_FOR_A_LAUNCHER = 4


def piped_input(*, may_skip: bool) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if may_skip and not _is_ready(_QUIET_SECONDS):
        if _has_a_producer():
            say("Waiting for piped input. If there is none, add </dev/null.")
        elif not _is_ready(_MORE_FOR_A_LAUNCHER):
            say(
                f"Nothing came on stdin in {_QUIET_SECONDS + _MORE_FOR_A_LAUNCHER} s, so going on "
                "without it. To wait for it, send the prompt there too; to skip it, add </dev/null."
            )
            return ""
    data = _read_to_the_end() if may_skip else sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError("the piped input is over 16 MiB; save it to a file and name the file")
    return user_text(data, "the piped input").strip("\n").rstrip()


def _read_to_the_end() -> bytes:
    """A part of the input is never taken for all of it, but a wait for the rest is explained."""
    data, has_said = bytearray(), False
    while len(data) <= MAX_STDIN_BYTES:
        if data and not has_said and not _is_ready(_QUIET_SECONDS):
            say("Waiting for the rest of the piped input, which ends when stdin is closed.")
            has_said = True
        if not (piece := os.read(sys.stdin.fileno(), 1 << 16)):
            break
        data += piece
    return bytes(data)


def _is_ready(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _has_a_producer() -> bool:
    """Whether a program that did not start this one may write to the pipe, as in `a | elelem`."""
    if not stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode):  # shells do not pipe by sockets
        return False
    if sys.platform != "linux":
        return True
    pipe, parents = os.readlink(f"/proc/self/fd/{sys.stdin.fileno()}"), _parents()
    process = os.getpid()
    while process in parents:
        process = parents.pop(process)
    for process, parent in parents.items():
        try:
            if any(_writes_to(pipe, link) for link in Path(f"/proc/{process}/fd").iterdir()):
                return True
        except PermissionError:  # as after sudo
            if parent == os.getppid():
                return True
        except OSError:  # it has ended
            continue
    return False


def _parents() -> dict[int, int]:
    parents = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            status = Path("/proc", name, "stat").read_bytes()
            parents[int(name)] = int(status.rpartition(b")")[2].split()[1])
    return parents


def _writes_to(pipe: str, link: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(link) == pipe and bool(link.lstat().st_mode & stat.S_IWUSR)
    return False
