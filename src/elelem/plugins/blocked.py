"""The `blocked` tool: the model's honest way out of a task that it cannot do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem import ToolError

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("blocked", _setup)


def _setup(session: Session) -> None:
    def blocked(reason: str) -> str:
        """Give up, if the task cannot be done honestly."""
        if not reason.strip():
            raise ToolError("reason is blank. Say what stands in the way.")
        session.block(reason.strip())
        return "The turn has ended, and your reason was passed on."

    session.toolbox.add(blocked, read_only=True)
