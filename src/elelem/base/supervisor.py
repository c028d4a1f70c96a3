"""A script: run a command, and end all that it started when it exits or elelem lets go.

    supervisor.py LIFELINE

Programs put their children in other sessions, and some leave them running, so a process group
is not enough. On Linux orphans are handed to this process, which keeps them findable.
LIFELINE is a socket that elelem holds open; it closes even if elelem is killed.

    elelem -> supervisor   (command, folder, environment), marshalled
    supervisor -> elelem   a line with the reason why it cannot start, or an empty one;
                           then a line with its exit status, which is negative for a signal

The command's environment is not this script's own, since Python both obeys and adds to that.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE = 1.0  # seconds between SIGTERM and SIGKILL


def main(lifeline: int) -> None:
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        with open(lifeline, "rb", closefd=False) as plan:
            child = _spawn(*marshal.load(plan))
    except (OSError, ValueError, EOFError) as error:
        _tell(lifeline, error.strerror if isinstance(error, OSError) else error)
        return
    _tell(lifeline, "")

    statuses: dict[int, int] = {}
    while child not in statuses:
        ready, _, _ = select.select([lifeline, signals], [], [])
        if lifeline in ready or signal.SIGTERM in os.read(signals, 1024):
            break
        _reap(statuses)

    if child in statuses:  # at once, since what it left running may be slow to end
        _tell(lifeline, statuses[child])
        _end_all(child, statuses)
    else:
        _end_all(child, statuses)
        _tell(lifeline, statuses.get(child, -signal.SIGKILL))


def _spawn(command: list[str], folder: str, env: dict[str, str]) -> int:
    os.chdir(folder)
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them; the command must not
    child = os.posix_spawn(command[0], command, env, setpgroup=0, setsigdef=defaults)
    os.chdir("/")
    # With no copies held here, elelem sees when the command closes its input or output.
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)
    return child


def _tell(lifeline: int, news: object) -> None:
    with contextlib.suppress(OSError):  # elelem may be gone
        os.write(lifeline, f"{news}\n".encode(errors="replace"))


def _end_all(child: int, statuses: dict[int, int]) -> None:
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
    main(int(sys.argv[1]))
