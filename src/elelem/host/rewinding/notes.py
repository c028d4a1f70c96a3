"""Tells the model where the files differ from what its conversation shows.

This is worked out as each turn begins, so it does not matter who moved the files, or how often.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from elelem.engine.messages import Message
from elelem.host.errors import HostError
from elelem.host.store.changes import Changes
from elelem.host.store.conversations import Conversation
from elelem.host.text import visible
from elelem.proof.wording import some
from elelem.workspace.errors import WorkspaceError

_PATHS_NAMED = 40


def tell_the_model(conversation: Conversation, changes: Changes, root: Path) -> None:
    """The conversation must be held."""
    shown = {mark.turn: mark.kind != "undone" for mark in conversation.marks()}
    all_undone = changes.undone()  # one that is halfway counts as undone
    if undone := [turn for turn in all_undone if shown.get(turn)]:
        note_undone(conversation, undone, _paths(changes, undone))
    known = shown.keys() | conversation.owner.turns_of_family(conversation.id)
    unshown = {turn for turn in known.difference(all_undone) if not shown.get(turn)}
    if unshown and (in_place := [turn for turn in changes.turns() if turn in unshown]):
        paths = _paths(changes, in_place)
        text = (
            "[Note: the user has kept or redone changes that you cannot rely on this conversation "
            f"to show. Read these files before you change them: {_named(paths)}]"
        )
        unread = [str(root / path) for path in paths]
        conversation.add_note(Message.user(text), "in_place", in_place, unread)


def note_undone(conversation: Conversation, turns: Sequence[str], paths: Sequence[str]) -> None:
    text = f"[Note: the user has undone your changes to: {_named(paths)}]"
    conversation.add_note(Message.user(text), "undone", turns)


def _paths(changes: Changes, turns: Sequence[str]) -> list[str]:
    paths: set[str] = set()
    for turn in turns:
        with contextlib.suppress(HostError, WorkspaceError):  # its contents are no longer kept
            changed = changes.latest(turn)
            paths.update(file.path for file in (changed.files if changed else ()))
    return sorted(paths)


def _named(paths: Sequence[str]) -> str:
    return visible(some(paths, _PATHS_NAMED)) or "the files of an earlier turn"
