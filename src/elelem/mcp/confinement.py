"""The sandbox of a server that runs the project's code."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.base.processes import Program
    from elelem.host.session import Session


class Confinement:
    """A Session's rules and grants. Servers under equal ones are shared between Sessions."""

    def __init__(self, session: Session) -> None:
        settings, workspace = session.settings, session.workspace
        self._shell = session.shell
        self._is_planning = settings.plan and session.mode == "plan"
        self._rules = (
            *(settings.permissions, settings.shell, settings.network, settings.allow_hosts),
            self._is_planning,
            *(workspace.read_denied, workspace.write_denied, list(workspace.extra_dirs)),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Confinement) and self._rules == other._rules

    @contextlib.asynccontextmanager
    async def started(
        self,
        command: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        on_note: Callable[[str], None],
    ) -> AsyncIterator[Program]:
        from elelem.workspace.confined_program import installation_of, start_confined
        from elelem.workspace.sandbox.listener import can_pause
        from elelem.workspace.writable_folders import WritableFolders

        if not self._shell.confined:
            raise WorkspaceError(
                "it runs the project's code, and there is no sandbox here "
                f"({self._shell.problem}); run `elelem doctor`, or pass --no-sandbox"
            )
        workspace = self._shell.workspace
        writable = WritableFolders(workspace.root, map(str, workspace.extra_dirs))
        # A link in the project could be aimed at anything, so what it leads to is not opened up.
        named = [word for word in command if os.path.isabs(word) and os.path.isfile(word)]
        readable = [
            path for word in named if not writable.reach(word) for path in installation_of(word)
        ]
        # It outlives turns, in which the user may change protected paths: nothing is repaired.
        # So where such writes cannot be refused, it does not write at all.
        read_only = self._is_planning or not can_pause()
        with self._shell.apart("mcp", env=env, readable=readable, lasting=True) as shell:
            yield await start_confined(
                shell, command, cwd=folder, on_note=on_note, read_only=read_only
            )
