"""Keeps a sub-agent from writing over what another has changed, in a file that it never read."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall
from elelem.host.store.conversations import UNREAD
from elelem.workspace.disk import changed_at
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files

if TYPE_CHECKING:
    from elelem.host.session import Session


def guard_others_work(child: Session, began: float) -> None:
    """A file that has changed since the group `began`, by a tool or a command, must be read."""

    def pin(path: Path) -> None:
        """From here on, the file tools notice any further change."""
        files = Files(child.workspace, child.seen)
        if str(path) not in child.seen:
            files.require_as_seen(path, files.content(str(path), path) if path.exists() else None)
            if changed_at(path) > began:
                child.seen[str(path)] = UNREAD

    def before(call: ToolCall) -> None:
        entry = child.toolbox.get(call.name)
        with contextlib.suppress(ToolError, WorkspaceError, OSError):  # the call will say so
            if entry and (access := entry.access(call.arguments)).kind == "write":
                for path in access.paths:
                    pin(path)

    child.toolbox.before(before)
