"""Snapshots around the work of a turn."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path

from elelem.base.threads import call_off_loop, finish_off_loop
from elelem.host.errors import HostError
from elelem.host.store.changes import Changes, Span
from elelem.workspace.change import FileChange

# If the process is killed, this tells the turn's own changes from those made afterwards.
_HEARTBEAT_SECONDS = 0.1


class Recorder:
    """Takes a snapshot before a turn's first change and one at its end; none if it only reads."""

    def __init__(self, changes: Changes | None, warn: Callable[[str], None]) -> None:
        self._changes, self._warn = changes, warn  # with no changes, nothing is recorded
        self._too_large = False
        self._span: Span | None = None
        self._turn, self._label, self._depth = "", "", 0
        self._changing = 0
        self.changes_begun = 0  # how often `changing` has been entered
        # Each is entered around a question, unless something is changing files just then.
        self.while_asking: list[Callable[[], contextlib.AbstractAsyncContextManager[None]]] = []
        self._held = contextlib.ExitStack()
        self._lock = threading.RLock()

    def start(self, turn: str, label: str) -> None:
        """Within another recording, such as a parent's turn, this joins that one."""
        with self._lock:
            if not self._depth:
                self._turn, self._label = turn, label
            self._depth += 1

    def stop(self) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._end_span()

    async def stop_off_loop(self) -> None:
        """`stop`, without holding up the event loop for the closing snapshot."""
        if self._span:
            await finish_off_loop(self.stop)
        else:
            self.stop()

    async def files_changed(self, turn: str) -> tuple[FileChange, ...]:
        if not (self._changes and self._changes.has(turn)):
            return ()
        changed = await finish_off_loop(self._changes.latest, turn)
        return changed.files if changed else ()

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[Path] = ()) -> AsyncIterator[None]:
        """Wraps whatever may change files. `paths` are covered even if they are ignored."""
        if self._changes and not self._too_large and (paths or not self._span):
            await call_off_loop(self._cover, self._changes, paths)
        heartbeat = asyncio.create_task(self._beat())
        self._changing += 1
        self.changes_begun += 1
        try:
            yield
        finally:
            self._changing -= 1
            heartbeat.cancel()
            self._still_alive()

    @contextlib.asynccontextmanager
    async def waiting_for_the_user(self) -> AsyncIterator[None]:
        """What changes while a question is open is the user's: not for undo, and not suspect."""
        async with contextlib.AsyncExitStack() as watching:
            for watch in (self._sparing_the_users_changes, *self.while_asking):
                if not self._changing:
                    await watching.enter_async_context(watch())
            yield

    @contextlib.asynccontextmanager
    async def _sparing_the_users_changes(self) -> AsyncIterator[None]:
        span, changes = self._span, self._changes
        if not span or not changes:
            yield
            return
        alive = span.alive
        asked = await call_off_loop(partial(changes.snapshots.take, since=span.before))

        def end_span_if_the_user_changed_files() -> None:
            with self._lock:
                agent_rested = self._span is span and span.alive == alive and not self._changing
                if agent_rested and changes.snapshots.changes(asked):
                    self._end_span(asked)

        try:
            yield
        finally:
            await finish_off_loop(end_span_if_the_user_changed_files)

    def _cover(self, changes: Changes, paths: Sequence[Path]) -> None:
        from elelem.workspace.snapshots import TooLarge

        with self._lock:
            if not self._depth:
                return
            if span := self._span:
                span.before = changes.snapshots.include(span.before, paths)
                changes.save_span(span)
                return
            try:
                before = changes.snapshots.take(paths)
            except TooLarge as error:
                self._too_large = True
                self._warn(f"These changes cannot be undone: {error}")
                return
            self._span = changes.begin_span(self._turn, self._label, before)
            self._held.enter_context(changes.lock(self._span.id))

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._still_alive()

    def _still_alive(self) -> None:
        if self._changes and (span := self._span):
            span.alive = time.time()
            with contextlib.suppress(HostError):
                self._changes.save_sign_of_life(span)

    def _end_span(self, after: str | None = None) -> None:
        span, changes = self._span, self._changes
        self._span = None
        if span is None or changes is None:
            return
        snapshots = changes.snapshots
        with self._held:
            span.after = after or snapshots.take(since=span.before)
            differs = span.after != span.before
            if differs and (lost := snapshots.uncovered(span.before, span.after)):
                self._warn(f"Changed, but ignored or too large to undo: {', '.join(lost[:10])}")
            if differs and snapshots.changes(span.before, span.after):
                changes.save_span(span)
            else:
                changes.drop_span(span)
        changes.prune()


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
