"""What the `code` calls of one run remember of each other, even across a crash or workers."""

import hashlib
import json
from collections.abc import Callable

import msgspec

from elelem.agentlang import ExecutionError
from elelem.delegates.series import AcceptedCheck, KnownOutcomes, OpenBaseline, Series
from elelem.workflows.journal import Journal

_VERSION = 1


class _Kept(msgspec.Struct):
    version: int = _VERSION
    accepted: dict[str, AcceptedCheck] = {}  # by the call's path
    baselines: dict[str, OpenBaseline] = {}  # by the check's digest


class CodeHistory:
    """With no journal it lasts only as long as this process."""

    def __init__(self, journal: Journal | None, run_id: str, redact: Callable[[str], str]) -> None:
        self._journal, self._key, self._redact = journal, f"{run_id}:code", redact
        self._kept = _Kept()
        self.outcomes = KnownOutcomes()

    def load(self) -> _Kept:
        if self._journal and (text := self._journal.load(self._key)):
            if json.loads(text)["version"] != _VERSION:
                raise ExecutionError("this run's `code` tasks were run by a newer elelem; upgrade")
            stored = msgspec.json.decode(text, type=_Kept)
            # A key in a command is not stored, so what this process knows is the better copy.
            self._kept = _Kept(_VERSION, stored.accepted | self._kept.accepted, stored.baselines)
        return self._kept

    def save(self, kept: _Kept) -> None:
        self._kept = kept
        if self._journal:
            self._journal.save(self._key, self._redact(json.dumps(msgspec.to_builtins(kept))))


class CallSeries(Series):
    """The history, as the call at `path` sees it."""

    def __init__(self, history: CodeHistory, path: str) -> None:
        super().__init__(history.outcomes)
        self._history, self._path = history, path

    def accepted_alongside(self) -> list[AcceptedCheck]:
        accepted = self._history.load().accepted
        return [check for path, check in accepted.items() if are_side_by_side(path, self._path)]

    def accept(self, check: AcceptedCheck) -> None:
        kept = self._history.load()
        kept.accepted[self._path] = check
        self._history.save(kept)

    def load_baseline(self, command: str) -> OpenBaseline | None:
        return self._history.load().baselines.get(_digest(command))

    def save_baseline(self, command: str, baseline: OpenBaseline | None) -> None:
        kept = self._history.load()
        if baseline:
            kept.baselines[_digest(command)] = baseline
        else:
            kept.baselines.pop(_digest(command), None)
        self._history.save(kept)


def are_side_by_side(one: str, other: str) -> bool:
    """Whether two calls lie in different branches of one block, as `3.0/1` and `3.1/2` do."""
    for ours, theirs in zip(one.split("/"), other.split("/"), strict=False):
        if ours != theirs:
            return ours.partition(".")[0] == theirs.partition(".")[0]
    return False


def _digest(command: str) -> str:
    return hashlib.sha256(command.encode(errors="replace")).hexdigest()[:16]
