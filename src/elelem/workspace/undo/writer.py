"""Records one agent's changes, turn after turn, as its tools and its commands announce them."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from elelem.workspace.errors import CannotKeep, WorkspaceError
from elelem.workspace.sandbox.write_calls import Act
from elelem.workspace.shell import Shell
from elelem.workspace.undo.history import HEARTBEAT_SECONDS, History
from elelem.workspace.undo.journal import QUIET_SECONDS, Journal
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Record
from elelem.workspace.undo.scanning import ProjectScan
from elelem.workspace.undo.showing import listed, shown_path

# Between turns, a record ends once background commands rest this long. Each further one waits twice
# as long, or else a server that writes now and then would fill the store with its versions.
_RESTING_SECONDS = 1
_BACKGROUND = "background commands"


class TurnWriter:
    """Any thread may call it, and its methods block.

    `current` is the running turn's id and label, and None between turns. `on_stored` is called
    after each record that holds a change.
    """

    def __init__(
        self,
        history: History,
        shell: Shell,
        *,
        limit: Callable[[], int],
        current: Callable[[], tuple[str, str] | None],
        on_stored: Callable[[], None],
        progress: Progress,
    ) -> None:
        self._history, self._shell, self._limit = history, shell, limit
        self._current, self._on_stored, self._progress = current, on_stored, progress
        self._journal: Journal | None = None
        self._scan: ProjectScan | None = None
        self._last_turn: tuple[str, str] | None = None
        self._last_write, self._rest = 0.0, _RESTING_SECONDS
        self._lock = threading.RLock()
        self._notes: list[str] = []
        self._packages: set[bytes] = set()

    @property
    def is_open(self) -> bool:
        return self._journal is not None

    @property
    def is_pending(self) -> bool:
        return bool(self._scan or ((journal := self._journal) and journal.is_pending))

    def before_write(self, act: Act, paths: list[bytes | None]) -> None:
        with self._lock:
            try:
                self._open().before(act, paths)
            finally:
                self._last_write = time.monotonic()

    def before_tool_writes(self, paths: Sequence[Path]) -> None:
        with self._lock:
            for path in paths:
                self._open().before_tool_writes(os.fsencode(path))

    @contextlib.contextmanager
    def tool_writing(self, path: Path, content: bytes | None) -> Iterator[None]:
        """With no content, the file is deleted."""
        with self._lock:
            if content is not None:
                with self._open().tool_writing(os.fsencode(path), content):
                    yield
            else:
                self.before_tool_writes([path])
                yield
                self.see([path])

    def begin_scan(self) -> None:
        with self._lock:
            if self._scan:
                return
            with self._noting_failure("Changes are not known, and cannot be undone"):
                scan = ProjectScan(
                    self._history.root, self._history.exclude, self._open(), self._progress
                )
                scan.begin()
                self._scan = scan

    def see(self, paths: Sequence[Path]) -> None:
        """A tool has written these, and other work goes on."""
        with self._lock, contextlib.suppress(OSError):  # `settle` tries again
            if self._journal and not self._scan:
                self._journal.see(map(os.fsencode, paths))

    def settle(self) -> None:
        with self._lock, self._noting_failure("Some changes are not recorded yet"):
            if journal := self._journal:
                self._end_scan()
                journal.settle(self._held_once_calls_are_made())

    def end_turn(self, turn: tuple[str, str] | None) -> None:
        """Files that commands still hold open go on in the next record."""
        with self._lock:
            self._last_turn, self._rest = turn or self._last_turn, _RESTING_SECONDS
            self._close()

    def take_notes(self) -> list[str]:
        """What the record of the turn does not show."""
        notes, packages, self._notes, self._packages = self._notes, self._packages, [], set()
        root = os.fsencode(self._history.root)
        if names := listed(shown_path(folder, root) + "/" for folder in packages):
            notes.append(f"Installed packages changed, which undo does not cover: {names}")
        return list(dict.fromkeys(notes))

    def _open(self) -> Journal:
        current, journal = self._current(), self._journal
        if journal and journal.record.about.kind == "background" and current:
            self._close()
        if self._journal is None:
            with contextlib.suppress(OSError, WorkspaceError):
                self._history.turns()  # finishes those that were killed, before files change again
            turn, label = current or (f"background:{os.urandom(5).hex()}", _BACKGROUND)
            store = self._history.store
            try:
                record = Record.begin(store, turn, label, "work" if current else "background")
            except OSError as error:
                raise CannotKeep(
                    f"undo cannot keep anything in {store} ({error.strerror}), so nothing may "
                    "change until the user has made room"
                ) from None
            self._journal = Journal(self._history.root, record, self._limit(), self._progress)
            threading.Thread(target=self._tend, args=(self._journal,), daemon=True).start()
        return self._journal

    def _close(self) -> None:
        if not (journal := self._journal):
            return
        held, about = self._held_once_calls_are_made(), journal.record.about
        try:
            with self._noting_failure("This turn's changes are not all recorded yet"):
                self._end_scan()
                journal.settle(held, is_last=True)
                if about.kind == "background":
                    about.kind, (about.turn, about.label) = "work", self._owner(journal.record)
                if journal.close():
                    self._on_stored()
        finally:
            journal.record.release()  # if it is unfinished, the next reader finishes it
            self._journal, self._packages = None, self._packages | journal.coverage.packages
        with self._noting_failure("What background commands change cannot be undone"):
            for path in held:
                self._open().go_on_with(path)

    def _held_once_calls_are_made(self) -> set[bytes]:
        """A file would look unchanged, and its copy be dropped, while its call is on the way."""
        while time.monotonic() < self._last_write + QUIET_SECONDS and self._shell.may_be_writing:
            time.sleep(0.002)
        return self._shell.files_held_open()

    def _owner(self, background: Record) -> tuple[str, str]:
        """Work between turns belongs to the turn before, unless that has been undone."""
        last = self._last_turn
        found = last and self._history.find(last[0])
        is_usable = last and not (found and (found.is_undone or found.interrupted))
        return last if last and is_usable else (background.about.turn, _BACKGROUND)

    def _end_scan(self) -> None:
        scan, self._scan = self._scan, None
        if scan:
            scan.end()

    def _tend(self, journal: Journal) -> None:
        """Shows that the process lives, and looks at paths soon after commands have left them."""
        held: set[bytes] = set()
        looked = 0.0
        while self._journal is journal:
            time.sleep(HEARTBEAT_SECONDS)
            with contextlib.suppress(OSError):
                journal.record.show_life()
            with self._lock, contextlib.suppress(OSError, WorkspaceError):
                if self._journal is not journal or self._scan:
                    continue
                quiet, now = journal.quiet_paths(), time.monotonic()
                if quiet and (now - looked > _RESTING_SECONDS or not held.issuperset(quiet)):
                    held, looked = self._shell.files_held_open(), now
                    journal.see(path for path in quiet if path not in held)
                is_resting = now - self._last_write > self._rest and not journal.quiet_paths()
                if journal.record.about.kind == "background" and (is_resting or self._current()):
                    self._rest *= 2
                    self._close()

    @contextlib.contextmanager
    def _noting_failure(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except (OSError, WorkspaceError) as error:
            if not self._progress.is_stopped:
                cause = getattr(error, "strerror", None) or str(error)
                self._notes.append(f"{consequence}: {cause.rstrip('.')}.")
