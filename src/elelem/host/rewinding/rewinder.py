"""Takes a conversation's turns back and brings them back: the files, the messages or both."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from elelem.engine.messages import Message
from elelem.host.errors import HostError
from elelem.host.rewinding.files import Direction, move_files, not_run
from elelem.host.rewinding.notes import note_undone
from elelem.host.store.changes import TurnChanges

if TYPE_CHECKING:
    from elelem.host.project import Project
    from elelem.host.store.conversations import Conversation
    from elelem.host.turn.window import Window

Scope = Literal["both", "files", "conversation"]


class Move(Struct, frozen=True):
    """One turn to undo or redo, and which parts of it."""

    direction: Direction
    turn: str
    prompt: Message
    scope: Scope = "both"


class Moved(Struct, frozen=True):
    move: Move
    changes: TurnChanges | None  # None if no files were moved
    # Where its changes are now: `unknown` if it made none or they are no longer kept, and `gone`
    # if they are known to have been undone, and can no longer be redone.
    files: Literal["in_place", "undone", "unknown", "gone"]


@contextlib.contextmanager
def rewinding(
    project: Project,
    conversation: Conversation,
    drop_waiting: Callable[[str], None],
    window: Window,
) -> Iterator[Rewinder]:
    """Holds the conversation from the plan to the last move."""
    with conversation.held():
        try:
            yield Rewinder(project, conversation, drop_waiting)
        finally:
            window.measure(conversation.messages)


class Rewinder:
    """Plans moves, and makes them one turn at a time."""

    def __init__(
        self, project: Project, conversation: Conversation, drop_waiting: Callable[[str], None]
    ) -> None:
        self._project, self._changes = project, project.changes
        self._conversation, self._drop_waiting = conversation, drop_waiting

    def plan_undo(self, count: int) -> list[Move]:
        """The latest `count` turns, or as many as there are."""
        prompts = reversed(self._conversation.prompts().items())
        return [Move("undo", turn, prompt) for turn, prompt in prompts][:count]

    def plan_rewind(self, number: int, scope: Scope) -> list[Move]:
        """Back to just before that prompt, counting from 1."""
        prompts = self._conversation.prompts()
        if not 0 < number <= len(prompts):
            known = f"choose from 1 to {len(prompts)}" if prompts else "it has none yet"
            raise HostError(f"this conversation has no prompt {number}; {known}")
        in_place, moves = self._changes.turns(), []
        for turn in reversed(list(prompts)[number - 1 :]):
            if scope != "conversation":
                moves += self._kept_after(turn, in_place)
            if scope != "files" or turn in in_place:
                moves.append(Move("undo", turn, prompts[turn], scope))
        return moves

    def _kept_after(self, turn: str, in_place: list[str]) -> list[Move]:
        """The changes of the turns that followed it, until only their messages were taken back."""
        followers: dict[str, Message] = {}
        undone = self._conversation.undone_turns()
        while found := [
            each
            for each in undone
            if each.turn not in followers and (each.follows == turn or each.follows in followers)
        ]:
            followers |= {each.turn: self._conversation.messages_of(each)[0] for each in found}
        kept = [each for each in reversed(in_place) if each in followers]
        return [Move("undo", each, followers[each], "files") for each in kept]

    def next_redo(self) -> Move | None:
        """What was taken back last, which may be only the files of a turn."""
        prompts, undone = self._conversation.prompts(), self._conversation.undone_turns()
        last = undone[-1] if undone else None
        files = self._changes.undone()
        if last and last.turn in files:
            files = files[files.index(last.turn) :]
        elif last and last.follows in prompts:  # only turns taken since are surely later
            earlier = list(prompts)[: list(prompts).index(last.follows) + 1]
            files = [turn for turn in files if turn not in earlier]
        for turn in reversed(files):
            if turn in prompts:
                return Move("redo", turn, prompts[turn], "files")
        return Move("redo", last.turn, self._conversation.messages_of(last)[0]) if last else None

    def make(
        self, move: Move, *, force: bool = False, progress: Callable[[str], None] | None = None
    ) -> Moved:
        """All of it or none. The files go first, since they are what may be refused."""
        conversation, had_files = self._conversation, False
        with self._files_moved(move, force, progress) as changes:
            is_undone = move.turn in self._changes.undone()
            is_in_place = move.turn in self._changes.turns()
            self._drop_waiting(not_run(move.direction))
            if move.scope != "files" and move.direction == "undo":
                conversation.rewind(had_files=is_undone)
            elif move.scope != "files":
                had_files = conversation.undone_turns()[-1].had_files
                conversation.bring_back()
        if is_undone or is_in_place:
            return Moved(move, changes, "undone" if is_undone else "in_place")
        if had_files:
            note_undone(conversation, [move.turn], ())
        return Moved(move, changes, "gone" if had_files else "unknown")

    @contextlib.contextmanager
    def _files_moved(
        self, move: Move, force: bool, progress: Callable[[str], None] | None
    ) -> Iterator[TurnChanges | None]:
        """They go back to how they were if the messages cannot follow."""
        files = partial(
            move_files, self._project, turn=move.turn, held=self._conversation, progress=progress
        )
        changes = None if move.scope == "conversation" else files(move.direction, force=force)
        try:
            yield changes
        except Exception:
            if changes:
                files("redo" if move.direction == "undo" else "undo")
            raise
