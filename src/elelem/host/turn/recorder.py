"""Snapshots around the work of a turn."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from elelem.base.threads import call_off_loop
from elelem.host.errors import HostError
from elelem.host.store.changes import Changes, Span

# If the process is killed, this tells the turn's own changes from those made afterwards.
_HEARTBEAT_SECONDS = 0.1


class Recorder:
    """Takes a snapshot before a turn's first change and one at its end; none if it only reads."""

    def __init__(self, changes: Changes | None, warn: Callable[[str], None]) -> None:
        self._changes, self._warn = changes, warn  # with no changes, nothing is recorded
        self._span: Span | None = None
        self._turn, self._label, self._depth = "", "", 0
        self._changing = 0
        self._held = contextlib.ExitStack()
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def recording(self, turn: str, label: str) -> Iterator[None]:
        """Within another recording, such as a parent's turn, this joins that one."""
        with self._lock:
            if not self._depth:
                self._turn, self._label = turn, label
            self._depth += 1
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
                if not self._depth:
                    self._finish()

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[Path] = ()) -> AsyncIterator[None]:
        """Wraps whatever may change files. `paths` are covered even if they are ignored."""
        if self._changes and (paths or not self._span):
            await call_off_loop(self._begin, self._changes, paths)
        heartbeat = asyncio.create_task(self._beat())
        self._changing += 1
        try:
            yield
        finally:
            self._changing -= 1
            heartbeat.cancel()
            self._still_alive()

    @contextlib.asynccontextmanager
    async def waiting_for_the_user(self) -> AsyncIterator[None]:
        """What changes while a question is open is the user's, so undo must not take it back."""
        span, changes = self._span, self._changes
        if not span or not changes or self._changing:
            yield
            return
        alive = span.alive
        asked = await call_off_loop(partial(changes.snapshots.take, since=span.before))
        try:
            yield
        finally:
            with self._lock:
                agent_rested = self._span is span and span.alive == alive and not self._changing
                if agent_rested and changes.snapshots.changes(asked):
                    self._finish(asked)

    def _begin(self, changes: Changes, paths: Sequence[Path]) -> None:
        from elelem.workspace.snapshots import TooLarge

        run = changes.database.run
        with self._lock:
            if not self._depth:
                return
            if span := self._span:
                span.before = changes.snapshots.include(span.before, paths)
                run("UPDATE changes SET before = ? WHERE id = ?", span.before, span.id)
                return
            try:
                before = changes.snapshots.take(paths)
            except TooLarge as error:
                self._changes = None
                self._warn(f"These changes cannot be undone: {error}")
                return
            row = self._turn, self._label, before, None, time.time()
            run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", changes.project, *row)
            query = "SELECT max(id) FROM changes WHERE project = ? AND turn = ?"
            self._span = Span(run(query, changes.project, self._turn)[0][0], *row)
            self._held.enter_context(changes.lock(self._span.id))

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._still_alive()

    def _still_alive(self) -> None:
        if self._changes and (span := self._span):
            span.alive = time.time()
            with contextlib.suppress(HostError):
                query = "UPDATE changes SET alive = ? WHERE id = ?"
                self._changes.database.run(query, span.alive, span.id)

    def _finish(self, after: str | None = None) -> None:
        span, self._span = self._span, None
        if span is None or self._changes is None:
            return
        snapshots, run = self._changes.snapshots, self._changes.database.run
        with self._held:
            after = after or snapshots.take(since=span.before)
            if after != span.before and (lost := snapshots.uncovered(span.before, after)):
                self._warn(f"Changed, but ignored or too large to undo: {', '.join(lost[:10])}")
            if after != span.before and snapshots.changes(span.before, after):
                run("UPDATE changes SET after = ? WHERE id = ?", after, span.id)
            else:
                run("DELETE FROM changes WHERE id = ?", span.id)
        self._changes.prune()
