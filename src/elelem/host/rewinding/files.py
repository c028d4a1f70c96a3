"""Undoes or redoes one turn's changes to files, for every conversation that has the turn."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from elelem.host.errors import HostError
from elelem.host.rewinding.baselines import kept_true

if TYPE_CHECKING:
    from elelem.host.project import Project
    from elelem.host.store.changes import TurnChanges
    from elelem.host.store.conversations import Conversation

Direction = Literal["undo", "redo"]


def move_files(
    project: Project,
    direction: Direction,
    turn: str,
    *,
    held: Conversation | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
) -> TurnChanges | None:
    """None if the turn has no changes to move that way. The caller holds `held`."""
    changes = project.changes
    if turn not in (changes.turns() if direction == "undo" else changes.undone()):
        return None
    conversations = project.conversations.having(turn)
    move = changes.undo if direction == "undo" else changes.redo
    with kept_true(conversations, held, changes, turn):
        moved = move(turn, force=force, progress=progress)
    for conversation in conversations:
        if conversation.pause and not (held and held.id == conversation.id):
            # If it is busy, its calls have been decided already.
            with contextlib.suppress(HostError), conversation.held():
                conversation.close_open_calls(not_run(direction))
    return moved


def not_run(direction: Direction) -> str:
    """For calls that wait, which were made for the files as they were."""
    return f"Not run: the user {'undid' if direction == 'undo' else 'redid'} a turn meanwhile."


def delete_conversation(project: Project, conversation: Conversation) -> None:
    """With the records of its turns' changes, except those that a fork has too."""
    from elelem.workspace import kept_output

    id, changes = conversation.id, project.changes
    with conversation.held():
        recorded = (*changes.turns(), *changes.undone())  # a withdrawn prompt has left no message
        own = conversation.all_turns() | {turn for turn in recorded if turn.startswith(f"{id}:")}
        for turn in own - project.conversations.turns_of_family(id, but_its_own=True):
            changes.forget(turn)
        kept_output.forget(project.output_dir, id)
    conversation.delete()
