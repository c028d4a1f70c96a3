"""The live state of an attempt, for this process and for others."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from elelem.base.locks import is_held, locked
from elelem.base.text import both_ends
from elelem.delegates.records import VERSION, now
from elelem.delegates.scrub import Scrubber
from elelem.workspace.writing.whole import save

State = Literal["idle", "starting", "reading", "writing", "running", "done", "failed"]

KEPT = 200  # files read, files written and actions: the latest of each
_STATES: dict[str, State] = {"read": "reading", "write": "writing"}


class Action(msgspec.Struct, frozen=True):
    time: str
    action: str  # read, write, run or check
    target: str


class Status(msgspec.Struct, frozen=True):
    """What an attempt is doing now, and has done so far."""

    id: str = ""
    agent: str = ""
    task: str = ""
    state: State = "idle"
    progress: int = 0  # never falls, and is 100 only when done
    detail: str = ""  # such as "Writing src/auth.py"
    read: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    actions: tuple[Action, ...] = ()
    started: float = 0.0
    version: int = VERSION

    @property
    def ended(self) -> bool:
        return self.state in ("done", "failed")


class Board:
    """A folder with a file for each attempt. Whoever runs one holds a lock beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> list[Status]:
        """The attempts that are running, oldest first, or else the last one."""
        statuses = [status for path in self.folder.glob("*.json") if (status := self._load(path))]
        statuses.sort(key=lambda status: status.started)
        return [status for status in statuses if not status.ended] or statuses[-1:]

    def clear_ended(self) -> None:
        for path in self.folder.glob("*.json"):
            if not is_held(path.with_suffix(".lock")):
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)

    def _load(self, path: Path) -> Status | None:
        alive = is_held(path.with_suffix(".lock"))  # first: it lets go after its last word
        try:
            status = msgspec.json.decode(path.read_bytes(), type=Status)
        except (OSError, msgspec.DecodeError):
            return None
        if status.version > VERSION:
            return None
        if alive or status.ended:
            return status
        return replace(status, state="failed", detail="The process that ran it is gone")


class Tracker:
    """Turns one attempt's activity into statuses, and posts them."""

    def __init__(
        self,
        board: Board,
        agent: str,
        task: str,
        scrubber: Scrubber,
        listener: Callable[[Status], None],
    ) -> None:
        self._scrubber, self._listener = scrubber, listener
        self.status = Status(
            id=os.urandom(6).hex(), agent=agent, task=scrubber.line(task, 300), started=time.time()
        )
        self._path = board.folder / f"{self.status.id}.json"
        self._held = contextlib.ExitStack()

    def __enter__(self) -> "Tracker":
        self._path.parent.mkdir(exist_ok=True)
        self._held.enter_context(locked(self._path.with_suffix(".lock"), create=True))
        self._post(state="starting", detail="Starting")
        return self

    def __exit__(self, *exc_info: object) -> None:
        with self._held:
            if not self.status.ended:
                self.finish(False, "Stopped")

    def note(self, action: str, target: str, detail: str = "") -> None:
        old, target = self.status, self._scrubber.line(target, 200)
        read = _adding(old.read, target) if action == "read" else old.read
        written = _adding(old.written, target) if action == "write" else old.written
        # Nobody knows how much is left, so each new file covers a share of the rest.
        progress = round(95 * (1 - 0.9 ** min(len(read), 8) * 0.6 ** len(written)))
        state = _STATES.get(action, "running")
        self._post(
            state=state,
            progress=max(progress, old.progress),
            detail=self._scrubber.line(detail, 300) or f"{state.capitalize()} {target}",
            read=read,
            written=written,
            actions=(*old.actions, Action(now(), action, target))[-KEPT:],
        )

    def finish(self, ok: bool, detail: str) -> None:
        state, progress = ("done", 100) if ok else ("failed", self.status.progress)
        whole = self._scrubber.line(detail, len(detail) + 1)
        self._post(state=state, progress=progress, detail=both_ends(whole, 200))

    def _post(self, **changes: object) -> None:
        self.status = replace(self.status, **changes)
        with contextlib.suppress(OSError):  # a full disk should not end the attempt
            save(self._path, msgspec.json.encode(self.status), durable=False)
        self._listener(self.status)


def _adding(paths: tuple[str, ...], path: str) -> tuple[str, ...]:
    return paths if path in paths else (*paths, path)[-KEPT:]
