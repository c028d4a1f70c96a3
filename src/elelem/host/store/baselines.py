"""What a conversation's changes are judged against, kept from its first check on."""

from __future__ import annotations

import json
import time

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elelem.host.store.conversations import Conversation
from elelem.host.store.database import Database
from elelem.proof.results import RunOutcome

FORMAT = 1


class Gain(Struct):
    """What a baseline took in when a turn was accepted, so that undo can take it out again."""

    before: str
    after: str
    fixed: tuple[str, ...]


class Baseline(Struct, kw_only=True):
    """The project at the first check, with what the user changed and what a verdict accepted."""

    version: int = FORMAT
    snapshot: str | None  # None if the project is too large for one
    began: float
    command: str = ""  # redacted; the check that `outcome` and `fixed` come from
    read_only: bool = False  # whether it ran in plan mode
    outcome: RunOutcome | None = None
    # What accepted turns have proven: these tests, or the check as a whole if there are none.
    fixed: tuple[str, ...] | None = None
    # The project when the agent last stopped. None while it works, and after it was killed.
    left: str | None = None
    left_at: float = 0
    users_times: list[tuple[float, float]] = []  # from, to: when only the user changed files
    # Fingerprints of the findings in patched packages.
    agents_patches: set[str] = set()
    users_patches: set[str] = set()
    turns: dict[str, Gain | None] = {}  # by id, those that were held to this baseline
    undone: set[str] = set()  # those of them whose changes it knows to be undone

    def forget_runs(self) -> None:
        self.outcome, self.fixed = None, self.fixed or None  # tests can be looked up again

    def accept(self, turn: str, snapshot: str, fixed: tuple[str, ...] | None) -> None:
        assert self.snapshot
        gain = self.turns.get(turn) or Gain(self.snapshot, snapshot, ())
        gain.after = snapshot
        gain.fixed += tuple(sorted(set(fixed or ()) - set(self.fixed or ())))
        self.turns[turn] = gain if gain.before != gain.after or gain.fixed else None
        self.snapshot, self.fixed = snapshot, fixed


class StoredBaseline:
    """A conversation's own, or that of the sub-agent that works for the call `agent` in it."""

    def __init__(self, conversation: Conversation, agent: str = "") -> None:
        self._owner, self._key = conversation.owner, (conversation.id, agent)
        self.turn = conversation.turn_id

    def load(self) -> Baseline | None:
        """None too if it has a format that this release cannot read."""
        query = "SELECT record FROM baselines WHERE conversation = ? AND agent = ?"
        for (record,) in self._owner.database.run(query, *self._key):
            fields = json.loads(record)
            return msgspec.convert(fields, Baseline) if fields["version"] == FORMAT else None
        return None

    def save(self, baseline: Baseline) -> None:
        record = _as_json(baseline)
        if self._owner.redact(record) != record:
            # Blanking might change a test's id, so results that hold a secret are made anew.
            turns = {id: gain and replace(gain, fixed=()) for id, gain in baseline.turns.items()}
            record = _as_json(replace(baseline, outcome=None, fixed=None, turns=turns))
        self._owner.database.run(
            "REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?, ?)",
            *self._key,
            *(self._owner.project, baseline.snapshot, baseline.left, time.time(), record),
        )


def snapshots_in_use(database: Database, project: bytes, most: int) -> list[str]:
    """By the project's latest baselines, and by what undo would take out of them. Newest first."""
    rows = database.run(
        "SELECT snapshot, left_snapshot, record FROM baselines WHERE project = ?"
        " ORDER BY used DESC LIMIT ?",
        *(project, most),
    )
    used = []
    for snapshot, left, record in rows:
        gains = filter(None, json.loads(record).get("turns", {}).values())
        used += [snapshot, left, *(gain[end] for gain in gains for end in ("before", "after"))]
    return list(dict.fromkeys(filter(None, used)))


def _as_json(baseline: Baseline) -> str:
    """Not by msgspec, which refuses the lone surrogates that a file's name may have."""
    return json.dumps(msgspec.to_builtins(baseline))
