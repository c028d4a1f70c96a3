"""A script: run a command, and end all that it started when it exits or elelem lets go.

    supervisor.py LIFELINE PROGRAM [ARGUMENT ...]

Coding agents put their commands in other sessions, and some leave them running, so a process
group is not enough. On Linux orphans are handed to this process, which keeps them findable.
LIFELINE is a pipe that elelem holds open; it closes even if elelem is killed.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE = 1.0  # seconds between SIGTERM and SIGKILL


def main(lifeline: int, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them; the command must not
        child = os.posix_spawn(command[0], command, os.environ, setpgroup=0, setsigdef=defaults)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 127

    statuses: dict[int, int] = {}
    while child not in statuses:
        ready, _, _ = select.select([lifeline, signals], [], [])
        if lifeline in ready or signal.SIGTERM in os.read(signals, 1024):
            break
        _reap(statuses)

    doomed = {-child, *_descendants()}
    _send(signal.SIGTERM, doomed)
    deadline = time.monotonic() + _GRACE
    while _reap(statuses) and time.monotonic() < deadline:
        time.sleep(0.01)
    if sys.platform != "linux":  # there, orphans are no longer descendants
        _send(signal.SIGKILL, doomed)
    while _reap(statuses) and time.monotonic() < deadline + 5:
        _send(signal.SIGKILL, _descendants())
        time.sleep(0.01)
    code = statuses.get(child, -signal.SIGKILL)
    return 128 - code if code < 0 else code


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended. Returns whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _send(number: int, targets: set[int]) -> None:
    for target in targets:
        with contextlib.suppress(OSError):
            os.kill(target, number)


def _descendants() -> set[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _processes():
        children.setdefault(parent, []).append(pid)
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return set(family[1:])


def _processes() -> list[tuple[int, int]]:
    """Each process with its parent."""
    found = []
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                found.append((int(name), int(stat.read().rpartition(b")")[2].split()[1])))
    else:
        with os.popen("/bin/ps -A -o pid= -o ppid=") as table:
            found = [(int(pid), int(parent)) for pid, parent in map(str.split, table)]
    return found


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
