"""What a turn saves, in order. A full disk or another program's lock does not cost the reply."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

from elelem.base.text import counted
from elelem.engine.messages import Message, ToolCall
from elelem.host.errors import HostError
from elelem.host.store.conversations import Conversation
from elelem.host.store.database import StateUnusable, waiting_at_most
from elelem.proof.verdict import Proof
from elelem.workspace.errors import WorkspaceError

STORAGE_FAILURES = (StateUnusable, WorkspaceError, OSError)
_BLOCKING_SECONDS = 0.1  # the event loop stands still meanwhile; `catch_up` waits for longer
_MESSAGE = "message"


class TurnSaver:
    """A write that fails is kept and tried again, and all later ones queue behind it.

    So what is stored is always the turn up to some moment, just as after a kill.
    """

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._queue: deque[tuple[str, Callable[[], object]]] = deque()
        self._error: StateUnusable | None = None
        self._has_waited_in_vain = False
        self._lost: dict[str, Exception] = {}

    def write(self, what: str, save: Callable[[], object]) -> None:
        """`what` names it in the warning. `save` must change nothing if it fails."""
        self._queue.append((what, save))
        self._write_queued()

    def add(self, message: Message) -> None:
        self.write(_MESSAGE, lambda: self._conversation.add(message))

    def rewrite(self, messages: Sequence[Message]) -> None:
        kept = list(messages)
        self.write("the summary", lambda: self._conversation.rewrite(kept))

    def add_proof(self, proof: Proof) -> None:
        self.write("the proof", lambda: self._conversation.add_proof(proof))

    def save_state(self) -> None:
        self.write("the conversation's flags and folder", self._conversation.save)

    def mark_started(self, call: ToolCall) -> None:
        """This cannot queue: a call that ran must never be taken for one that did not."""
        with waiting_at_most(0 if self._queue else _BLOCKING_SECONDS):
            self._conversation.mark_started(call)

    async def pause(self, stopped_run: str, calls: Sequence[ToolCall]) -> None:
        """Nobody could answer a pause that is not stored, so that is an error."""
        self.save_state()  # a pause is never there without its flags
        self.write("the pause", lambda: self._conversation.set_pause(stopped_run))
        await self.catch_up()
        if self._queue:
            self._queue.pop()
            names = ", ".join(dict.fromkeys(call.name for call in calls))
            raise HostError(
                f"the turn must wait for approval of {names}, but could not be saved, so nothing "
                f"waits and that was not run; ask again once this is put right: {self._error}"
            )

    def note_lost(self, what: str, error: Exception) -> None:
        """For what is kept elsewhere, and is not tried again."""
        self._lost.setdefault(what, error)

    async def catch_up(self) -> None:
        """Write what has queued, after waiting for a lock if that is what is in the way."""
        self._write_queued()
        while self._error and self._error.is_locked and not self._has_waited_in_vain:
            try:
                await self._conversation.owner.database.until_unlocked()
            except StateUnusable:
                self._has_waited_in_vain = True
            self._write_queued()

    def warning(self) -> str | None:
        """Once the turn is over: all that is still not saved, and why."""
        names = [what for what, _ in self._queue]
        if not (names or self._lost):
            return None
        count = names.count(_MESSAGE)
        last = _MESSAGE if count == 1 else counted(count, _MESSAGE)
        lost = [f"the last {last} of this turn"] if count else []
        lost += dict.fromkeys(name for name in (*names, *self._lost) if name != _MESSAGE)
        cause = self._error or next(iter(self._lost.values()))
        sequel = " A later turn goes on from what was saved." if count else ""
        return f"Not saved: {', '.join(lost)} ({str(cause).rstrip('.')}).{sequel}"

    def _write_queued(self) -> None:
        if not self._queue:
            return
        try:
            with waiting_at_most(0 if self._error else _BLOCKING_SECONDS):
                while self._queue:
                    self._queue[0][1]()
                    self._queue.popleft()
        except StateUnusable as error:
            self._error = error
        except BaseException:
            self._queue.clear()  # no disk would take this one, and the rest build on it
            raise
        else:
            self._error, self._has_waited_in_vain = None, False
