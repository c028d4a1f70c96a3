"""Refuses a change to a protected or denied path before it is made, also where no mount can.

A call that passes goes on, so a hostile program could race the check. Then the repair holds.
"""

import contextlib
import errno
import os
from collections.abc import Callable

from elelem.workspace.sandbox.denied_paths import DeniedPaths, moving
from elelem.workspace.sandbox.guard import Attempt
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.notes import HOLDS_GUARDED, protected_note, secret_note
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.whole_checkouts import is_git
from elelem.workspace.sandbox.write_calls import MAKES_FOLDER, calls_here, write_pauses

_NOTES = 3  # for one command
_REMEMBERED = 20  # of the attempts outside


class WriteGate:
    """The listener's handler. `objection` gives the reason why a change may not be made."""

    def __init__(
        self, policy: Policy, objection: Callable[[Attempt], str | None], denied: DeniedPaths
    ) -> None:
        self._policy, self._objection, self._denied = policy, objection, denied
        self._notes: dict[str, str] = {}
        self._outside: dict[str, bool] = {}
        self._calls = calls_here()
        self.pauses = write_pauses()

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        notes, self._notes = list(self._notes.values()), {}
        if more := len(notes[_NOTES:]):
            notes[_NOTES:] = [f"The sandbox refused to change {more:,} more such paths."]
        return [Refusal(note) for note in notes]

    def take_outside(self) -> dict[str, bool]:
        """The latest paths that commands tried to change outside, and whether as new folders."""
        outside, self._outside = self._outside, {}
        return outside

    def handle(self, call: PausedCall) -> bool:
        if not call.paths_to_change or not call.write_intent:
            return False
        act, paths = call.write_intent[0], [os.fsdecode(path) for path in call.paths_to_change]
        makes_folder = self._calls[call.number] in MAKES_FOLDER
        for number, path in enumerate(paths):
            is_leaving = number == 0 and act in ("remove", "move")
            source = paths[0] if number and act == "move" else None
            attempt = Attempt(path, is_leaving, makes_folder, source)
            if self._policy.access(path) is not AccessLevel.WRITE:
                if (number or act != "link") and not _fails_anyway(act, paths):
                    self._remember(attempt)
            elif (note := self._note(call.thread, attempt)) and not _fails_anyway(act, paths):
                if os.path.isdir(os.path.dirname(path)):
                    self._notes.setdefault(path, note)
                call.fail(errno.EACCES)
                return True
        if act in ("move", "swap") and self._policy.unreadable:
            with moving:
                stay_denied = self._denied.follow(*paths, swaps=act == "swap")
            if not stay_denied:
                call.fail(errno.EXDEV)  # so `mv` copies what it can read
                return True
        return False

    def _note(self, thread: int, attempt: Attempt) -> str | None:
        path = attempt.path
        if path in self._denied:
            return secret_note(path)
        if path in self._policy.fixed and attempt.is_leaving and os.path.isdir(path):
            return protected_note(path, HOLDS_GUARDED)
        reason = self._objection(attempt)
        if reason and is_git(thread):
            reason = self._objection(attempt._replace(is_by_git=True))
        return protected_note(path, reason) if reason else None

    def _remember(self, attempt: Attempt) -> None:
        outside = self._outside
        if not attempt.path.startswith(("/dev/", "/proc/")):
            outside[attempt.path] = attempt.makes_folder
            if len(outside) > _REMEMBERED:
                del outside[next(iter(outside))]


def _fails_anyway(act: str, paths: list[str]) -> bool:
    """`mkdir -p` and `rm -f` count on the kernel's own answer."""
    if act == "remove" and not os.path.islink(paths[0]):
        with contextlib.suppress(OSError), os.scandir(paths[0]) as entries:
            return any(entries)
    return act != "write" and os.path.lexists(paths[0]) == (act == "make")
