"""Runs a command on trial: on a read-only project, until it shows that it does more than look.

The jail keeps the project as it is. The watch tells when the command would have gone another way
with its usual rights, even if it would swallow the error. No call that could reach a server ever
goes on, so a program gains nothing by changing its memory after the watch has read it.
"""

import asyncio
import contextlib
import errno
import os
import re
import shutil
import socket
import struct
import time
from collections.abc import Callable, Collection
from functools import partial

from elelem.workspace import disk
from elelem.workspace.command_analysis import SimpleCommand, parse
from elelem.workspace.processes import Process
from elelem.workspace.sandbox.attribute_gate import ATTRIBUTE_CALLS
from elelem.workspace.sandbox.jail import Jail
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.seccomp import COLUMN, Pause
from elelem.workspace.sandbox.write_calls import (
    Act,
    WriteCall,
    calls_here,
    intent,
    write_pauses,
)
from elelem.workspace.subpaths import inside

_SOCKET, _CONNECT, _BIND, _LISTEN = (
    pair[COLUMN] for pair in ((41, 198), (42, 203), (49, 200), (50, 201))
)
_FAST_OPEN = 0x20000000  # with this flag, sendto, sendmsg and sendmmsg connect
_SENDS = {pair[COLUMN]: flags for pair, flags in (((44, 206), 3), ((46, 211), 2), ((307, 269), 3))}
_PATH, _AT, _DESCRIPTOR = ((None, 0),), ((0, 1),), ((0, None),)
_UTIMENSAT = (280, 88)[COLUMN]
_PLACES: dict[str, tuple[tuple[int | None, int | None], ...]] = {
    "path": _PATH,
    "link": _PATH,
    "descriptor": _DESCRIPTOR,
    "folder and path": _AT,
}
# Times, owners and extended attributes, which undo does not keep and so does not watch.
_ATTRIBUTES = {
    number: WriteCall(each.numbers, "mode", _PLACES[each.named_by])
    for each in ATTRIBUTE_CALLS
    if (number := each.numbers[COLUMN]) is not None
}
# access, faccessat and faccessat2. `flags` is the argument that may ask for W_OK.
_ASKING = {
    number: WriteCall(numbers, "mode", places, flags)
    for numbers, places, flags in (
        ((21, None), _PATH, 1),
        ((269, 48), _AT, 2),
        ((439, 439), _AT, 2),
    )
    if (number := numbers[COLUMN]) is not None
}

_BYTECODE = re.compile(r"/__pycache__(/[^/]+\.pyc(\.\d+)?)?$")
_REFRESHING_THE_INDEX = ("git status *", "git diff *", "git describe *")
_TOOLS_SCRATCH = re.compile(r"/(pytest-of-|jest|tsx-|hsperfdata_|(node|v8)-compile-cache)")
_CACHES_IN_THE_PROJECT = {
    "RUFF_CACHE_DIR": "ruff",
    "MYPY_CACHE_DIR": "mypy",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
}
_ABOUT_PROCESSES = {
    *("ps", "pgrep", "pidof", "pstree", "top", "kill", "pkill", "killall"),
    *("lsof", "fuser", "ss", "netstat"),
}
_LINGERING_SECONDS = 0.2  # for the last of a pipeline or a substitution to end
_COMPLAINT = re.compile("read-only file system|permission denied", re.IGNORECASE)


class CannotWatch(Exception):
    """System calls cannot be paused here, so nothing would tell what a command tried."""


def looks_at_processes(command: str) -> bool:
    """A jail of its own would not show such a command what other commands left running."""
    return "/proc" in command or any(
        each.program in _ABOUT_PROCESSES for each in parse(command).simple
    )


class Trial:
    """What is known of the command that is on trial. One jail serves one trial after another."""

    def __init__(self) -> None:
        self.has_failed = self.went_without_a_write = False
        self.made: set[str] = set()  # new in the scratch folders
        self._end_jail: Callable[[], object] = lambda: None

    def begin(self, jail: Jail, argv: list[str], cache: str) -> list[str]:
        """The arguments to run, which move the caches that tools keep in the project."""
        if not jail.handlers:
            raise CannotWatch
        self.has_failed = self.went_without_a_write = False
        self.made = set()
        self._end_jail = partial(asyncio.get_running_loop().call_soon_threadsafe, jail.close)
        moved = [f"{name}={cache}/{folder}" for name, folder in _CACHES_IN_THE_PROJECT.items()]
        if "cacheprovider" not in argv[-1]:  # without that plugin, pytest does not know the option
            given = jail.env.get("PYTEST_ADDOPTS", "")
            moved.append(f"PYTEST_ADDOPTS=-o 'cache_dir=$XDG_CACHE_HOME/pytest' {given}")
        return ["/usr/bin/env", *moved, *argv]

    async def follow(
        self, process: Process, jail: Jail, timeout: float, on_output: Callable[[str], None] | None
    ) -> bool:
        """As `Process.wait`. Nothing outlives a trial: to leave something running fails it."""

        def pass_on(text: str) -> None:
            if on_output and not self.has_failed:
                on_output(text)

        try:
            in_time = await process.wait(timeout, pass_on)
            deadline = time.monotonic() + _LINGERING_SECONDS
            while in_time and not (jail.idle or self.has_failed):
                self.has_failed |= time.monotonic() > deadline
                await asyncio.sleep(0.002)
            return in_time
        finally:
            if self.has_failed or not jail.idle:
                jail.close()

    def fail(self) -> None:
        """Any thread may call this."""
        if not self.has_failed:
            self.has_failed = True
            with contextlib.suppress(RuntimeError):  # its loop has closed, and the jail with it
                self._end_jail()

    def missed_something(self, output: str) -> bool:
        """Whether the output shows that the trial itself got in the command's way."""
        if "Unknown config option: cache_dir" in output:
            return True
        return self.went_without_a_write and bool(_COMPLAINT.search(output))

    def clear_scratch(self) -> None:
        """Remove what the command made there, so that it can run again from the start."""
        for path in list(self.made):
            with contextlib.suppress(OSError), disk.parent_of(path) as (folder, name):
                shutil.rmtree(name, ignore_errors=True, dir_fd=folder)
                os.unlink(name, dir_fd=folder)


class TrialWatch:
    """The listener's handler for a jail in which commands are on trial."""

    def __init__(
        self, trial: Trial, policy: Policy, backend: str, project: Collection[str], cache: str
    ) -> None:
        self._trial, self._policy, self._project, self._cache = trial, policy, project, cache
        self._has_mounts = backend == "bubblewrap"
        self._writes = _ATTRIBUTES | calls_here()
        self.pauses = [*write_pauses(), *map(Pause, _ATTRIBUTES)]
        self.pauses += map(Pause, (_CONNECT, _BIND, _LISTEN))
        # Both internet families have this bit. The command server opens another kind as it starts.
        self.pauses.append(Pause(_SOCKET, 0, socket.AF_INET))
        self.pauses += [Pause(number, flags, _FAST_OPEN) for number, flags in _SENDS.items()]
        if self._has_mounts:
            self.pauses += [Pause(number, call.flags, os.W_OK) for number, call in _ASKING.items()]

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        return []

    def handle(self, call: PausedCall) -> bool:
        try:
            answer = "fail" if self._trial.has_failed else self._judge(call)
        except (OSError, OverflowError, struct.error):  # what it is about to do cannot be read
            answer = "fail"
        if answer == "fail":
            self._trial.fail()  # the call stays paused until the jail ends
        elif answer == 0:
            call.succeed()
        elif isinstance(answer, int):
            call.fail(answer)
        return answer is not None

    def _judge(self, call: PausedCall) -> int | str | None:
        """An error number or 0 to answer with, "fail" to end the trial, or None to go on."""
        number, arguments = call.number, call.arguments
        if number in self._writes:
            return self._judge_write(call)
        if number in _ASKING:
            return self._judge_asking(call)
        if number == _SOCKET:
            return "fail" if _can_send_unconnected(*arguments[:3]) else None
        if number in (_CONNECT, _BIND):
            return self._judge_address(call)
        return "fail"

    def _judge_address(self, call: PausedCall) -> int | str | None:
        with open(f"/proc/{call.thread}/mem", "rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), min(call.arguments[2], 110), call.arguments[1])
        is_unix = struct.unpack_from("H", address)[0] == socket.AF_UNIX
        if call.number == _BIND:  # libraries bind to see whether there is IPv6
            return "fail" if is_unix else None
        # The C library tries the system's name caches before it reads /etc/passwd.
        is_name_cache = re.match(rb"(/var)?/run/(nscd|systemd/userdb)/|/var/lib/sss/", address[2:])
        return errno.ENOENT if is_unix and is_name_cache else "fail"

    def _judge_asking(self, call: PausedCall) -> int | None:
        """A program that is told that the project is read-only might never try to write."""
        described = _ASKING[call.number]
        found = intent(call.thread, described, call.arguments)
        path = os.fsdecode(found[1][0]) if found else "/"
        wanted = call.arguments[described.flags or 0] & 7
        return 0 if self._is_in_project(path) and os.access(path, wanted) else None

    def _judge_write(self, call: PausedCall) -> int | str | None:
        described = self._writes[call.number]
        if call.number == _UTIMENSAT and not call.arguments[1]:
            described = described._replace(places=_DESCRIPTOR)
        if (found := intent(call.thread, described, call.arguments)) is None:
            return None
        act, paths = found[0], [self._as_seen_from_here(os.fsdecode(path)) for path in found[1]]
        exists = os.path.lexists(paths[0])
        if act == "make" and exists:
            return errno.EEXIST if self._is_in_project(paths[0]) else None
        if act not in ("make", "write") and not exists and self._is_in_project(paths[0]):
            return errno.ENOENT
        for path in paths:
            if inside(path, self._policy.tmp) or inside(path, "/dev/shm"):
                if not self._can_be_taken_back(path):
                    return "fail"
            elif self._is_in_project(path):
                if not _is_optional(call.thread, act, path):
                    return "fail"
                self._trial.went_without_a_write = True
                return errno.EROFS
        return None

    def _as_seen_from_here(self, path: str) -> str:
        areas, folder = self._policy.areas, path
        if not (
            self._has_mounts and inside(path, "/tmp") and areas.get("/tmp") is AccessLevel.NONE
        ):
            return path
        while folder not in areas:
            folder = os.path.dirname(folder)
        return self._policy.tmp + path.removeprefix("/tmp") if folder == "/tmp" else path

    def _is_in_project(self, path: str) -> bool:
        if inside(path, self._cache) or inside(path, self._policy.tmp):
            return False
        is_visible = self._policy.access(path) is not AccessLevel.NONE
        return is_visible and any(inside(path, folder) for folder in self._project)

    def _can_be_taken_back(self, scratch: str) -> bool:
        if self._has_mounts and inside(scratch, "/dev/shm"):  # the jail's own
            return True
        if _TOOLS_SCRATCH.match(scratch.removeprefix(self._policy.tmp)):
            return True
        folder = scratch
        while folder != "/":
            if folder in self._trial.made:
                return True
            folder = os.path.dirname(folder)
        if os.path.lexists(scratch):
            return False
        self._trial.made.add(scratch)
        return True


def _can_send_unconnected(family: int, kind: int, protocol: int) -> bool:
    is_tcp = kind & 0xF == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP)
    return family & 0xFFFFFFFF in (socket.AF_INET, socket.AF_INET6) and not is_tcp


def _is_optional(thread: int, act: Act, path: str) -> bool:
    """Whether the program only wants to be quicker next time, and does as well without."""
    if act not in ("make", "write"):
        return False
    if not path.endswith("/index.lock"):
        return bool(_BYTECODE.search(path))
    with open(f"/proc/{thread}/cmdline", errors="replace") as line:
        command = SimpleCommand(tuple(line.read().rstrip("\0").split("\0")))
    return any(command.matches(each, loosely=True) for each in _REFRESHING_THE_INDEX)
