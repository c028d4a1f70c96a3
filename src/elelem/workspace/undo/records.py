"""The store: a folder for each stretch of a turn's work, and for each undo and redo of it.

Each holds a small `about`, an append-only `log` and contents. Whoever writes one holds a lock on
its log, so an unfinished record that nobody holds was left by a process that died.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.removal import remove_folder
from elelem.workspace.undo.repositories.records import RepositoryChange, RepositoryState
from elelem.workspace.undo.versions import Step, Version

FORMAT = 1
# "background" is the work of commands that go on between turns.
RecordKind = Literal["work", "background", "undo", "redo"]


class About(Struct, kw_only=True):
    version: int = FORMAT
    turn: str
    label: str
    kind: RecordKind
    time: int  # in nanoseconds: when it ended, or began if it has not
    is_finished: bool = False
    bytes: int = 0


class Touch(Struct, array_like=True, tag=0, gc=False):
    """A path that the agent is changing. A later entry with the same number replaces this one."""

    number: int
    path: bytes
    old: Version | None
    new: Version | None = None
    is_seen: bool = False  # whether `new` is how the agent left it
    minor: bool = False
    is_removed: bool = False  # unlinked or moved away, as opposed to renamed over
    is_moved: bool = False  # by a rename, from here or to here
    is_named: bool = False  # by a file tool
    continues: bool = False


class RepositoryTouch(Struct, array_like=True, tag=1):
    folder: bytes
    state: RepositoryState | None


class Span(Struct, array_like=True, tag=2):
    """What one tool call did, or what an undo or redo set out to do. It ends the touches so far."""

    steps: list[Step]
    repositories: list[RepositoryChange] = []
    doubtful: list[bytes] = []  # changed after the turn was killed, perhaps by the user
    notes: list[str] = []
    packages: list[bytes] = []  # folders of installed packages that had changed by then


Entry = Touch | RepositoryTouch | Span
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_encode = msgspec.msgpack.Encoder().encode


class Record:
    def __init__(self, folder: Path, about: About) -> None:
        self.folder, self.about = folder, about
        self._log: int | None = None

    @staticmethod
    def begin(store: Path, turn: str, label: str, kind: RecordKind, name: str = "") -> "Record":
        about = About(turn=turn, label=label, kind=kind, time=time.time_ns())
        record = Record(store / (name or f"{about.time}-{os.getpid()}"), about)
        store.mkdir(0o700, parents=True, exist_ok=True)
        record.folder.mkdir(0o700)
        try:
            record.claim()
            record._save_about()
        except BaseException:
            record.delete()
            raise
        return record

    def claim(self) -> bool:
        """Become its writer. False if a living process is."""
        log = os.open(self.folder / "log", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(log)
            return False
        self._log = log
        return True

    def release(self) -> None:
        if self._log is not None:
            os.close(self._log)
            self._log = None

    @property
    def alive(self) -> float:
        """Its writer's last sign of life."""
        return (self.folder / "log").stat().st_mtime

    def show_life(self) -> None:
        os.utime(self.folder / "log")

    def append(self, entries: Iterable[Entry]) -> None:
        assert self._log is not None
        data = b"".join(len(each).to_bytes(4) + each for each in map(_encode, entries))
        written = 0
        try:
            while written < len(data):
                written += os.write(self._log, memoryview(data)[written:])
        except OSError:
            os.ftruncate(self._log, os.fstat(self._log).st_size - written)
            raise

    def entries(self) -> Iterator[Entry]:
        """A last entry that a kill cut short is left out, and the writer drops it."""
        with open(self.folder / "log", "rb") as log:
            whole = 0
            while len(head := log.read(4)) == 4:
                if len(data := log.read(size := int.from_bytes(head))) < size:
                    break
                whole += 4 + size
                try:
                    yield _decode_entry(data)
                except msgspec.DecodeError:
                    raise _damaged(self.folder) from None
            if self._log is not None and whole < log.tell():
                os.ftruncate(self._log, whole)

    def spans(self) -> list[Span]:
        return [entry for entry in self.entries() if isinstance(entry, Span)]

    def plan(self) -> Span:
        """Of an undo or redo. One that was resumed by force has revised some steps since."""
        first, *later = self.spans() or [Span([])]
        steps = {step.path: step for span in (first, *later) for step in span.steps}
        first.steps = list(steps.values())
        return first

    def finish(self, size: int, at: int | None = None) -> None:
        self.about.is_finished, self.about.bytes = True, size
        self.about.time = at or time.time_ns()
        self._save_about()
        self.release()

    def delete(self) -> None:
        (self.folder / "about").unlink(missing_ok=True)  # first, so that none is seen half gone
        remove_folder(self.folder)
        self.release()

    def _save_about(self) -> None:
        draft = self.folder / "about.new"
        draft.write_bytes(msgspec.json.encode(self.about))
        draft.rename(self.folder / "about")


def read_about(folder: Path) -> About | None:
    try:
        if not (data := (folder / "about").read_bytes()):
            return None  # a power cut has emptied it, which must not stop other turns' undo
        fields = msgspec.json.decode(data, type=dict)
        if fields.get("version", 0) > FORMAT:
            raise WorkspaceError(f"{folder} was written by a newer elelem. Upgrade elelem.")
        return msgspec.convert(fields, About)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, TypeError):
        raise _damaged(folder) from None


def records_in(store: Path) -> list[Record]:
    """Oldest first."""
    found = []
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(store):
            if about := read_about(store / name):
                found.append(Record(store / name, about))
    return sorted(found, key=lambda record: record.about.time)


def _damaged(folder: Path) -> WorkspaceError:
    return WorkspaceError(
        f"The record of a turn in {folder} is damaged. Move that folder away to go on; "
        "the files in it whose names start with = are what the turn replaced."
    )
