"""A turn from the outside: it can be cancelled, is recorded for undo, and ends in a report."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.engine.decisions import Decision
from elelem.engine.errors import ElelemError
from elelem.engine.tool_context import ChildPaused
from elelem.host.events import TurnFinished, TurnResult, TurnStarted
from elelem.host.turn.work import Work

if TYPE_CHECKING:
    from elelem.host.session import Session


class Turn:
    def __init__(self, session: Session, work: Work) -> None:
        self._session, self._work = session, work
        self._id = session.conversation.turn_id
        self._task = asyncio.current_task()
        self._cancelled = False

    def cancel(self) -> None:
        if self._task and not self._cancelled:
            self._cancelled = True
            self._task.get_loop().call_soon_threadsafe(lambda: self._task and self._task.cancel())

    async def take(self, prompt: str, decisions: Mapping[str, Decision] | None) -> TurnResult:
        session, work, workspace = self._session, self._work, self._session.workspace
        if not session.parent:
            saved = workspace.root / session.conversation.state.get("cwd", ".")
            workspace.cwd = saved if saved.is_dir() else workspace.root
        started_in, result = workspace.cwd, work.result("interrupted")
        if folder := session.pending("folders").pop(work.call_id, None):
            workspace.cwd = workspace.root / folder
        try:
            session.emit(TurnStarted(prompt))
            with session.recording(prompt or session.conversation.latest_prompt, self._id):
                try:
                    result = await work.run(decisions)
                finally:
                    session.site.repair()
        except asyncio.CancelledError:
            result = work.result("interrupted")
            if not (self._cancelled and self._task and self._task.uncancel() == 0):
                raise
        except ChildPaused:
            session.pending("folders")[work.call_id] = workspace.display(workspace.cwd)
            result = work.result("waiting")
            raise
        except Exception as error:
            result = work.result("failed", str(error))
            raise
        finally:
            self._task = None
            if session.parent:
                workspace.cwd = started_in
            else:
                # After a failure, the first error is the one to report.
                with contextlib.suppress(*[ElelemError] * (result.status == "failed")):
                    result = self._saved(result)
            session.emit(TurnFinished(result))
        return result

    def _saved(self, result: TurnResult) -> TurnResult:
        session = self._session
        session.conversation.state["cwd"] = session.workspace.display(session.workspace.cwd)
        if result.status != "waiting":
            session.conversation.state.pop("pending", None)
        session.conversation.save()
        changed = session.host.changes.latest(self._id)
        return replace(result, changes=changed.files) if changed else result
