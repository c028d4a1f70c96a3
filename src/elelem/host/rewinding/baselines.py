"""Keeps baselines true while a turn's changes are undone or redone.

Whatever changes between turns joins a baseline as the user's. What undo and redo change must not,
since it may be work that no verdict accepted. Only what the turn itself gained the baseline moves.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from elelem.host.store.baselines import Baseline, Gain, StoredBaseline
from elelem.host.store.changes import Changes
from elelem.host.store.conversations import Conversation
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Snapshots


@contextlib.contextmanager
def kept_true(
    conversations: Sequence[Conversation], held: Conversation | None, changes: Changes, turn: str
) -> Iterator[None]:
    """Wraps the undo or redo of `turn`. All the conversations but `held` are held meanwhile."""
    with contextlib.ExitStack() as stack:
        for conversation in conversations:
            stored = StoredBaseline(conversation)
            if (baseline := stored.load()) and turn in baseline.turns:
                if not (held and held.id == conversation.id):
                    stack.enter_context(conversation.held())
                stack.enter_context(_following(stored, changes, turn))
        yield


@contextlib.contextmanager
def _following(stored: StoredBaseline, changes: Changes, turn: str) -> Iterator[None]:
    catch_up(stored, changes)
    baseline, snapshots = stored.load(), changes.snapshots
    assert baseline
    left, before = baseline.left, _now(snapshots, baseline.left)
    baseline.left = None  # so that after a kill nothing is taken for the user's
    stored.save(baseline)
    try:
        yield
    finally:
        _follow_moved_turns(baseline, changes)
        if left and before and (after := _now(snapshots, before)):
            baseline.left = snapshots.carry(before, after, left)
        stored.save(baseline)


def catch_up(stored: StoredBaseline, changes: Changes) -> None:
    """After an undo or redo that was killed, or that a plugin made by itself."""
    if (baseline := stored.load()) and _follow_moved_turns(baseline, changes):
        baseline.left = None  # nothing tells the user's changes from those of the undo
        stored.save(baseline)


def _follow_moved_turns(baseline: Baseline, changes: Changes) -> bool:
    """Gives whether there were any."""
    undone, in_place = changes.undone(), changes.turns()  # one that is halfway is in both
    known_in_place = baseline.turns.keys() - baseline.undone
    moved = [turn for turn in undone if turn in known_in_place and turn not in in_place]
    moved += [turn for turn in in_place if turn in baseline.undone and turn not in undone]
    for turn in moved:
        baseline.undone ^= {turn}
        if gain := baseline.turns[turn]:
            _move_gain(baseline, gain, changes.snapshots, is_undone=turn in baseline.undone)
    return bool(moved)


def _move_gain(baseline: Baseline, gain: Gain, snapshots: Snapshots, *, is_undone: bool) -> None:
    others = [test for test in baseline.fixed or () if test not in gain.fixed]
    baseline.fixed = tuple(others if is_undone else [*others, *gain.fixed])
    baseline.forget_runs()
    if not baseline.snapshot:
        return
    start, end = (gain.after, gain.before) if is_undone else (gain.before, gain.after)
    gone = [each for each in (start, end, baseline.snapshot) if not snapshots.has(each)]
    # A baseline whose snapshot is gone is begun anew by the next turn, with a warning.
    baseline.snapshot = gone[0] if gone else snapshots.carry(start, end, baseline.snapshot)


def _now(snapshots: Snapshots, since: str | None) -> str | None:
    with contextlib.suppress(WorkspaceError):  # then later changes all count as the agent's
        return snapshots.take(since=since) if since and snapshots.has(since) else None
    return None
