"""One project's recorded turns: which can be undone or redone, and how much room they take."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from elelem.workspace.removal import remove_folder
from elelem.workspace.undo.journal import Journal
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.records import Record, Span, read_about, records_in
from elelem.workspace.undo.scanning import COPIES_FOLDER, ProjectScan, size_of_copies

KEPT_TURNS = 200
HEARTBEAT_SECONDS = 0.1
_LITTER_SECONDS = 3600


class RecordedTurn(Struct):
    id: str
    records: list[Record]  # oldest first

    @property
    def label(self) -> str:
        return self.records[-1].about.label

    @property
    def is_running(self) -> bool:
        return any(not r.about.is_finished and r.about.kind == "work" for r in self.records)

    @property
    def interrupted(self) -> Record | None:
        """An undo or redo that has yet to be finished."""
        unfinished = (each for each in self.records if not each.about.is_finished)
        return next((each for each in unfinished if each.about.kind in ("undo", "redo")), None)

    @property
    def is_undone(self) -> bool:
        finished = [record for record in self.records if record.about.is_finished]
        return bool(finished) and finished[-1].about.kind == "undo" and not self.is_running

    def spans_before_undo(self) -> list[Span]:
        """Its work before it was last undone. `spans` tells only the part that was redone."""
        kinds = [record.about.kind for record in self.records]
        last = max((place for place, kind in enumerate(kinds) if kind == "undo"), default=0)
        worked = (record for record in self.records[:last] if record.about.kind == "work")
        return [span for record in worked for span in record.spans()]

    def spans(self) -> list[Span]:
        """Its work since it was last undone."""
        spans: list[Span] = []
        for record in self.records:
            if record.about.kind == "work":
                spans += record.spans()
            elif record.about.is_finished:
                spans = [] if record.about.kind == "undo" else [record.plan()]
        return spans


class Usage(Struct, frozen=True):
    folder: Path
    turns: int
    bytes: int
    limit: int
    oldest: float | None


class History:
    """The records in `store`, which processes may share. Scans leave out `exclude`."""

    def __init__(self, root: Path, store: Path, exclude: Collection[Path]) -> None:
        self.root, self.store, self.exclude = root, store, exclude

    def turns(self) -> list[RecordedTurn]:
        """By their last change, undo or redo, oldest first."""
        turns: dict[str, RecordedTurn] = {}
        for record in self._recovered():
            if record.about.kind != "background":
                turn = turns.pop(record.about.turn, None) or RecordedTurn(record.about.turn, [])
                turn.records.append(record)
                turns[turn.id] = turn
        return list(turns.values())

    def find(self, turn: str) -> RecordedTurn | None:
        return next((each for each in self.turns() if each.id == turn), None)

    def forget(self, turn: RecordedTurn) -> None:
        for record in turn.records:
            record.delete()

    def usage(self, limit: int) -> Usage:
        turns = self.turns()
        size = sum(map(_size, turns)) + size_of_copies(self.store)
        times = [turn.records[0].about.time / 1e9 for turn in turns]
        return Usage(self.store, len(turns), size, limit, min(times, default=None))

    def prune(self, limit: int) -> int:
        """Forget the oldest turns until the rest fit. The latest stays. Returns the bytes left."""
        turns = self.turns()
        size, count = sum(map(_size, turns)) + size_of_copies(self.store), len(turns)
        for turn in turns[:-1]:
            if size <= limit and count <= KEPT_TURNS:
                break
            if not (turn.is_running or turn.interrupted):
                self.forget(turn)
                size, count = size - _size(turn), count - 1
        self._remove_litter(record.folder.name for turn in turns for record in turn.records)
        return size

    def _recovered(self) -> list[Record]:
        records = records_in(self.store)
        unfinished = [
            record
            for record in records
            if not record.about.is_finished and record.about.kind in ("work", "background")
        ]
        recovered = [record for record in unfinished if self._recover(record)]
        if recovered:
            return records_in(self.store)
        return records

    def _recover(self, record: Record) -> bool:
        """Finish the record if its process has died."""
        try:
            if not record.claim():
                return False
            if (about := read_about(record.folder)) and not about.is_finished:
                alive = record.alive
                journal = Journal(self.root, record, float("inf"), Progress())
                journal.recover()
                if (scan := ProjectScan(self.root, self.exclude, journal, Progress())).has_begun:
                    scan.end()
                journal.settle(is_last=True, died=alive + 1.5 * HEARTBEAT_SECONDS)
                record.about.kind = "work"
                journal.close(at=int(alive * 1e9))
        except FileNotFoundError:  # its own process has just ended it, with nothing to store
            pass
        finally:
            record.release()
        return True

    def _remove_litter(self, known: Iterable[str]) -> None:
        """What a kill left while a record was being made or deleted."""
        with contextlib.suppress(FileNotFoundError):
            for name in set(os.listdir(self.store)) - {*known, COPIES_FOLDER}:
                folder = self.store / name
                is_old = folder.stat().st_mtime < time.time() - _LITTER_SECONDS
                if is_old and not (folder / "about").exists():
                    remove_folder(folder)


def _size(turn: RecordedTurn) -> int:
    return sum(record.about.bytes for record in turn.records)
