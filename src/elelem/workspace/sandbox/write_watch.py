"""Pauses each command just before it changes a file, so that what was there can be kept.

This guards against accidents, not attacks: a program could change a path after it was read.
"""

import contextlib
import errno
import os
import re
import struct
from collections.abc import Callable, Collection
from typing import Protocol

from elelem.workspace.errors import CannotKeep
from elelem.workspace.sandbox.listener import PausedCall, Refusal, descendants
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts
from elelem.workspace.sandbox.write_calls import Act, calls_here, write_pauses
from elelem.workspace.undo import reaching

_RECENT_THREADS = 64
_BAD_ARGUMENT = (errno.EIO, errno.EINVAL, errno.ENOENT, errno.ESRCH)  # or its process has gone
_SHARED_AND_WRITABLE = re.compile(rb"^\S+ .w.s \S+ \S+ \S+ +(/.*)$", re.MULTILINE)


class WriteObserver(Protocol):
    def before_write(self, act: Act, paths: list[bytes | None]) -> None:
        """A path is None if it is scratch. Raising refuses the call."""

    async def before_unwatched_command(self) -> None: ...


class WriteWatch:
    """The listener's handler for the writes of one jail."""

    def __init__(
        self,
        policy: Policy,
        scratch: Collection[str],
        observer: WriteObserver,
        is_protected: Callable[[str], bool],
        *,
        must_keep: bool,
    ) -> None:
        self._top, self._observer = 0, observer
        self._must_keep = must_keep
        self._areas = policy.areas | dict.fromkeys(scratch, AccessLevel.NONE)
        self._covered = _covering(self._areas)
        self._is_scratch = _covering(dict.fromkeys(scratch, AccessLevel.WRITE))
        self._calls = calls_here()
        self._refusals: list[str] = []
        self._writers: dict[int, None] = {}  # the threads that wrote last, in order
        self.checkouts = WholeCheckouts(policy, is_protected, self.announce, descendants)
        self.pauses = write_pauses()

    def start(self, top: int) -> None:
        self._top = top

    def take_refusals(self) -> list[Refusal]:
        found = self.checkouts.take_refusals()
        unkept, self._refusals = self._refusals, []
        if unkept:
            more = f" (and {len(unkept) - 1:,} more changes)" if unkept[1:] else ""
            note = (
                f"Refused, because it could not be undone: {unkept[0]}{more}. "
                "Only the user can allow that. Do not try to get around it."
            )
            found.append(Refusal(note, beyond_undo=True))
        return found

    def files_held_open(self) -> set[bytes]:
        """What the jail's processes can still write to without another call that is watched."""
        held = set()
        for process in descendants(self._top):
            with contextlib.suppress(OSError):
                for name in os.listdir(f"/proc/{process}/fd"):
                    with contextlib.suppress(OSError):
                        link = os.fsencode(f"/proc/{process}/fd/{name}")
                        if os.lstat(link).st_mode & 0o200:
                            held.add(os.readlink(link))
                with open(f"/proc/{process}/maps", "rb") as maps:
                    held.update(_SHARED_AND_WRITABLE.findall(maps.read()))
        return {path for path in held if self._covered(path) and os.path.isfile(path)}

    @property
    def may_be_writing(self) -> bool:
        """Whether a call that the observer has heard of may have yet to take effect."""
        for thread in list(self._writers):
            with contextlib.suppress(OSError), open(f"/proc/{thread}/syscall") as state:
                doing = state.read().partition(" ")[0]
                if doing.startswith("running") or (doing.isdigit() and int(doing) in self._calls):
                    return True
        return False

    def handle(self, call: PausedCall) -> bool:
        if error := self._decide(call):
            call.fail(error)
        return bool(error)

    def _decide(self, call: PausedCall) -> int:
        """The error for the call to fail with, or 0 to let it go on."""
        try:
            thread, found = call.thread, call.write_intent
        except PermissionError:
            return self._refuse("a program hides from elelem which file it is about to change")
        except (OverflowError, struct.error):
            return 0  # a bad address, which the kernel will refuse too
        except OSError as error:
            if error.errno in _BAD_ARGUMENT:
                return 0
            return self._refuse(f"elelem cannot tell which file is meant ({error.strerror})")
        if found is None:
            return 0
        act, paths = found
        covered = [path if self._covered(path) else None for path in paths]
        refusal = 0
        if any(covered):
            self._note_writer(thread)
            try:
                self._observer.before_write(act, covered)
                if act in ("move", "swap") and not all(covered):
                    self._announce_arrivals(
                        *(paths if act == "move" or covered[1] else paths[::-1])
                    )
            except Exception as error:  # whatever failed, the call is not covered
                is_bound_to_fail = self._must_keep and _is_forbidden(act, paths[-1])
                refusal = errno.EACCES if is_bound_to_fail else self._refuse(str(error))
        try:
            goes_on = self.checkouts.allows(thread, act, paths, is_kept=not refusal)
        except OSError as error:  # this call fails, and the jail's later ones are still answered
            return error.errno or errno.EIO
        return refusal if goes_on else errno.EPERM

    def _note_writer(self, thread: int) -> None:
        self._writers.pop(thread, None)
        self._writers[thread] = None
        if len(self._writers) > _RECENT_THREADS:
            del self._writers[next(iter(self._writers))]

    def _announce_arrivals(self, source: bytes, target: bytes) -> None:
        """The observer cannot know what a folder brings with it from scratch."""
        for suffix in filter(None, reaching.tree(source)) if self._is_scratch(source) else ():
            self._observer.before_write("make", [target + suffix])

    def announce(self, path: bytes) -> None:
        """Tell the observer of a change that is made from here, on git's account."""
        if self._covered(path):
            with contextlib.suppress(CannotKeep):
                self._observer.before_write("write", [path])

    def _refuse(self, reason: str) -> int:
        if not self._must_keep:
            return 0
        self._refusals.append(reason)
        return errno.EPERM


def _is_forbidden(act: Act, path: bytes) -> bool:
    """Whether the call would fail by itself, so that undo is not to blame."""
    if act == "write" and os.path.lexists(path):
        return not os.access(path, os.W_OK, effective_ids=True)
    folder, needed = os.path.dirname(path), os.X_OK if act == "mode" else os.W_OK | os.X_OK
    return not os.access(folder, needed, effective_ids=True)


def _covering(areas: dict[str, AccessLevel]) -> Callable[[bytes], bool]:
    deepest_first = sorted(areas, key=len, reverse=True)
    folders = [os.fsencode(area.rstrip("/")) for area in deepest_first]
    pattern = re.compile(b"|".join(b"(%s)(?:/|\\Z)" % re.escape(folder) for folder in folders))

    def is_covered(path: bytes) -> bool:
        found = pattern.match(path)
        area = deepest_first[found.lastindex - 1] if found and found.lastindex else None
        return area is not None and areas[area] is AccessLevel.WRITE

    return is_covered
