"""Tells the record of turns when a turn begins and ends, and when files are about to change."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.base.threads import call_off_loop, finish_off_loop
from elelem.host.events import Notice
from elelem.host.store.changes import Changes, TurnChanges
from elelem.workspace.change import Change
from elelem.workspace.shell import Shell

if TYPE_CHECKING:
    from elelem.workspace.sandbox.write_calls import Act
    from elelem.workspace.undo.progress import Progress
    from elelem.workspace.undo.writer import TurnWriter


class Recorder:
    """It observes the commands of `shell`. A turn that changes nothing costs nothing."""

    shell: Shell

    def __init__(self, changes: Changes | None, tell: Callable[[Notice], None]) -> None:
        self._changes, self._tell = changes, tell  # with no changes, nothing is recorded
        self._writer: TurnWriter | None = None
        self._progress: Progress | None = None
        self._turn: tuple[str, str] | None = None  # its id and label
        self._depth = self._changing = 0
        self.changes_begun = 0  # how often `changing` has been entered
        # Each is entered around a question, unless something is changing files just then.
        self.while_asking: list[Callable[[], contextlib.AbstractAsyncContextManager[None]]] = []
        self._lock = threading.Lock()

    def start(self, turn: str, label: str) -> None:
        """Within another recording, such as a parent's turn, this joins that one."""
        with self._lock:
            if self._progress and not self._turn:
                self._progress.is_stopped = False
            self._turn = self._turn or (turn, label)
            self._depth += 1

    def stop(self) -> None:
        with self._lock:
            self._depth -= 1
            ended, self._turn = (None, self._turn) if self._depth else (self._turn, None)
        if ended and self._changes and (self._writer or self.shell.background):
            self._made_writer().end_turn(ended)

    async def stop_off_loop(self) -> None:
        if self._writer and self._writer.is_open:
            await finish_off_loop(self.stop)
        else:
            self.stop()

    def flush(self) -> None:
        """Between turns: store what background commands have changed so far."""
        if self._writer and not self._turn:
            self._writer.end_turn(None)

    async def changes_of(self, turn: str, *, is_resumed: bool) -> TurnChanges:
        """An earlier process may have done part of a turn that `is_resumed`."""
        found = None
        if self._changes and not self._turn and (self._writer or is_resumed):
            found = await finish_off_loop(self._changes.latest, turn)
        notes = self._writer.take_notes() if self._writer and not self._turn else []
        found = found or TurnChanges(turn, "", ())
        return TurnChanges(turn, found.label, found.files, (*found.notes, *notes))

    @contextlib.asynccontextmanager
    async def changing(
        self, paths: Sequence[Path] = (), *, scan: bool = False
    ) -> AsyncIterator[None]:
        """Wraps work that runs commands or changes `paths`; or, with `scan`, changes anything."""
        self._changing += 1
        self.changes_begun += 1
        if self._progress:
            self._progress.is_stopped = False
        try:
            if self._changes and scan:
                await call_off_loop(self._made_writer().begin_scan)
            if self._changes and paths:
                await call_off_loop(self._made_writer().before_tool_writes, paths)
            yield
        except asyncio.CancelledError:
            paths = ()  # looking at them would wait for the keeping that others have asked for
            if self._progress and self._changing == 1:
                self._progress.is_stopped = True
            raise
        finally:
            self._changing -= 1
            await self._after_a_change(paths)

    def writing(self, change: Change) -> contextlib.AbstractContextManager[None]:
        """Within `changing`, wraps a file tool's write."""
        if not self._changes:
            return contextlib.nullcontext()
        return self._made_writer().tool_writing(change.path, change.after)

    async def _after_a_change(self, paths: Sequence[Path]) -> None:
        if not (writer := self._writer) or not writer.is_pending:
            return
        if not self._changing:
            await finish_off_loop(writer.settle)
            await self._keep_up_with_the_background()
        elif paths:
            await finish_off_loop(writer.see, paths)

    @contextlib.asynccontextmanager
    async def waiting_for_the_user(self) -> AsyncIterator[None]:
        """What changes while a question is open is the user's: not for undo, and not suspect."""
        if self._writer and self._writer.is_pending and not self._changing:
            await finish_off_loop(self._writer.settle)
        async with contextlib.AsyncExitStack() as watching:
            for watch in self.while_asking:
                if not self._changing:
                    await watching.enter_async_context(watch())
            yield
        await self._keep_up_with_the_background()

    # For the shell.

    def before_write(self, act: Act, paths: list[bytes | None]) -> None:
        if self._progress and not self._turn:
            self._progress.is_stopped = False  # an interrupt is not meant for background commands
        self._made_writer().before_write(act, paths)

    async def before_unwatched_command(self) -> None:
        if self._turn:
            await call_off_loop(self._made_writer().begin_scan)

    async def _keep_up_with_the_background(self) -> None:
        if self._changes and self.shell.runs_unwatched:
            await self.before_unwatched_command()

    def _made_writer(self) -> TurnWriter:
        if self._writer:
            return self._writer
        from elelem.workspace.undo.progress import Progress
        from elelem.workspace.undo.writer import TurnWriter

        changes = self._changes
        assert changes
        with self._lock:
            self._progress = self._progress or Progress(lambda text: self._tell(Notice(text)))
            self._writer = self._writer or TurnWriter(
                changes.history,
                self.shell,
                limit=lambda: changes.limit,
                current=lambda: self._turn,
                on_stored=changes.prune,
                progress=self._progress,
            )
            return self._writer


class Recording:
    """One turn for `diff` and `undo`, under `with` or `async with`. Either gives the turn's id."""

    def __init__(self, recorder: Recorder, turn: str, label: str) -> None:
        self._recorder, self._turn, self._label = recorder, turn, label

    def __enter__(self) -> str:
        self._recorder.start(self._turn, self._label)
        return self._turn

    def __exit__(self, *exc_info: object) -> None:
        self._recorder.stop()

    async def __aenter__(self) -> str:
        return self.__enter__()

    async def __aexit__(self, *exc_info: object) -> None:
        await self._recorder.stop_off_loop()
