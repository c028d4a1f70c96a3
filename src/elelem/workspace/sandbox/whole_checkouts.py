"""Makes git change a work tree wholly or not at all.

When git cannot write one file of a checkout it warns, moves HEAD and exits with 0, and the next
`git commit -a` then reverts that file. So a git that meets a path which the sandbox refuses is
killed, and what it had changed is put back: in the work tree and in the git folder, objects aside.
A run of git includes each git that it starts itself, as `stash` and `pull` do.
"""

import contextlib
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable
from typing import IO, Literal, NamedTuple

from elelem.workspace.sandbox.denied_paths import DeniedPaths
from elelem.workspace.sandbox.gitview import WAY_OUT
from elelem.workspace.sandbox.listener import Refusal
from elelem.workspace.sandbox.notes import printable
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.rollback import Rollback
from elelem.workspace.sandbox.write_calls import Act
from elelem.workspace.subpaths import inside
from elelem.workspace.undo.repositories.folders import git_folder_of, is_object, is_passing

Cause = Literal["outside", "protected", "secret", "unkept"]
_CAUSES: dict[Cause, str] = {
    "outside": "is outside the workspace",
    "protected": "is protected",
    "secret": "is secret",
    "unkept": "undo cannot keep",
}
_INDEX_LOCK = b"/index.lock"


class StoppedGit(NamedTuple):
    path: str
    cause: Cause
    top: str  # of the work tree
    is_put_back: bool

    @property
    def note(self) -> str:
        outcome = (
            "All that this git command had changed was put back, whatever it printed."
            if self.is_put_back
            else "Not all that it had changed could be put back: look at `git status`."
        )
        way_out = WAY_OUT
        if self.cause == "outside":
            way_out = f"The user can grant the repository with --add-dir {self.top}."
        text = (
            f"The sandbox stopped git, because it has to change {self.path}, which "
            f"{_CAUSES[self.cause]}. {outcome} {way_out}"
        )
        return printable(text)


class _Process(NamedTuple):
    number: int
    started: bytes


class _GitRun:
    def __init__(self, leader: _Process) -> None:
        self.leader, self.rollback = leader, Rollback()
        self.holds_index = False
        self.has_made_repository = False
        # Hidden files that git believes it has changed, and whether each really had to change.
        self.pretended: dict[str, Callable[[], bool]] = {}
        self._needed_secret: bytes | None = None

    def judge_pretences(self) -> bytes | None:
        for path, is_needed in self.pretended.items():
            if is_needed():
                self._needed_secret = os.fsencode(path)
        self.pretended.clear()
        return self._needed_secret


class WholeCheckouts:
    """For one jail. `is_protected` knows the paths whose changes are repaired after a command."""

    def __init__(
        self,
        policy: Policy,
        is_protected: Callable[[str], bool],
        announce: Callable[[bytes], None],
        descendants: Callable[[int], Iterable[int]],
    ) -> None:
        self._policy, self._is_protected = policy, is_protected
        self._announce, self._descendants = announce, descendants
        # What is put back is a new file, which no mount hides: so no moved secret may be kept.
        self._denied = DeniedPaths(policy.unreadable, lambda _: True)
        self._runs: dict[_Process, _GitRun] = {}
        self._stopped: list[StoppedGit] = []
        self._lock = threading.Lock()

    def take_refusals(self) -> list[Refusal]:
        with self._lock:
            self._drop_ended()
            stopped, self._stopped = self._stopped, []
        return [
            Refusal(each.note, paths=(each.top,) * (each.cause == "outside"))
            for each in dict.fromkeys(stopped)
        ]

    def pretend(
        self, thread: int, path: str, is_needed: Callable[[], bool], held: IO[bytes] | None = None
    ) -> bool:
        """Whether git may be told that it has changed a hidden file. `held` closes with its run.

        That is so while it holds the index, since it can then still be stopped.
        """
        leader = _outermost_git(thread)
        with self._lock:
            run = self._runs.get(leader) if leader else None
            if not (run and run.holds_index) or (held and path not in run.pretended):
                return False
            run.pretended[path] = is_needed
            if held:
                run.rollback.enter_context(held)
        return True

    def judge_pretences(self, thread: int) -> None:
        """Git is about to replace its index, which still says what the hidden files hold."""
        leader = _outermost_git(thread)
        with self._lock:
            if run := self._runs.get(leader) if leader else None:
                run.judge_pretences()

    def allows(self, thread: int, act: Act, paths: list[bytes], *, is_kept: bool) -> bool:
        """Note a paused call. False if its process was a git that had to be stopped."""
        if (leader := _outermost_git(thread)) is None:
            return True
        if act == "make" and os.path.lexists(paths[0]):
            return True  # it fails by itself
        with self._lock:
            if leader not in self._runs:
                self._drop_ended()
                self._runs[leader] = _GitRun(leader)
            run = self._runs[leader]
            # Alone and without the index, git is cleaning or the like, and reports what it leaves.
            is_checking_out = run.holds_index or thread != leader.number
            for path in paths[act == "link" :]:
                cause = self._refusal(act, path) or (None if is_kept else "unkept")
                if cause and is_checking_out and _is_in_work_tree(thread, path):
                    return self._stop(run, thread, path, cause)
                is_done = act in ("move", "remove") and _is_index_lock(path)
                if is_done and (secret := run.judge_pretences()):
                    return self._stop(run, thread, secret, "secret")
                if is_done and (changed := self._repairable(run)):
                    return self._stop(run, thread, changed, "protected")
                if not cause:
                    _note(run, act, path, is_source=path is paths[0])
        return True

    def _refusal(self, act: Act, path: bytes) -> Cause | None:
        policy, name = self._policy, os.fsdecode(path)
        if policy.access(name) is not AccessLevel.WRITE:
            cause: Cause = "outside"
        elif name in self._denied:
            cause = "secret"
        elif any(inside(name, pin) for pin in policy.pinned):
            cause = "protected"
        else:
            return None
        # Git tries to remove each folder that it may have emptied, and does not mind failing.
        is_idle = act == "remove" and not (os.path.isfile(path) or os.path.islink(path))
        return None if is_idle else cause

    def _repairable(self, run: _GitRun) -> bytes | None:
        """A protected file that the kernel let git change. A new clone does without such files."""
        if run.has_made_repository:
            return None
        in_work_tree = (path for path in run.rollback if not _is_gits_own(path))
        protected = (path for path in in_work_tree if self._is_protected(os.fsdecode(path)))
        return next(filter(run.rollback.has_changed, protected), None)

    def _stop(self, run: _GitRun, thread: int, path: bytes, cause: Cause) -> bool:
        top = os.fsdecode(folder_of(thread))
        # Put back first: once git is dead, the shell goes on to its next command.
        with self._runs.pop(run.leader).rollback as rollback:
            rollback.put_back(self._announce)
        self._stopped.append(StoppedGit(os.fsdecode(path), cause, top, rollback.is_whole))
        for process in list(self._descendants(run.leader.number)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        return False

    def _drop_ended(self) -> None:
        for leader in [each for each in self._runs if _outermost_git(each.number) != each]:
            self._runs.pop(leader).rollback.close()


def _note(run: _GitRun, act: Act, path: bytes, *, is_source: bool) -> None:
    folder = git_folder_of(path)
    if is_object(path):
        return
    is_leaving = is_source and act in ("remove", "move")
    if _is_index_lock(path):
        run.holds_index = not is_leaving
    if is_leaving and is_passing(path):
        run.rollback.forget(path)  # from now on, a lock of this name is another's
        return
    if act == "move" and is_source and os.path.isdir(path) and not os.path.islink(path):
        run.rollback.is_whole = False
        return
    run.rollback.note(path, is_going=act in ("remove", "move"))
    if folder and path.endswith(b"/HEAD") and run.rollback.is_new(path):
        run.has_made_repository |= not re.search(rb"/(?:refs|logs)/", path[len(folder) :])


def is_git(thread: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{thread}/comm", "rb") as name:
        return name.read() == b"git\n"
    return False


def _is_index_lock(path: bytes) -> bool:
    return path.endswith(_INDEX_LOCK) and git_folder_of(path) is not None


def _is_gits_own(path: bytes) -> bool:
    return path.endswith(b"/.git") or git_folder_of(path) is not None


def folder_of(thread: int) -> bytes:
    """Git changes to the top of the work tree before it does anything there."""
    with contextlib.suppress(OSError):
        return os.readlink(b"/proc/%d/cwd" % thread)
    return b""


def _is_in_work_tree(thread: int, path: bytes) -> bool:
    top = folder_of(thread)
    is_below = path.startswith(top + b"/") and os.path.lexists(top + b"/.git")
    return is_below and not _is_gits_own(path)


def _outermost_git(process: int) -> _Process | None:
    found = None
    with contextlib.suppress(OSError):
        while True:
            file = os.open(b"/proc/%d/stat" % process, os.O_RDONLY)
            try:
                _, is_git, rest = os.read(file, 1024).partition(b" (git) ")
            finally:
                os.close(file)
            if not is_git:
                break
            fields = rest.split()
            found, process = _Process(process, fields[19]), int(fields[1])
    return found
