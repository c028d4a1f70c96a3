"""The `context` tool, by which the model asks for a named block."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("context", _setup)


def _setup(session: Session) -> None:
    def context(name: str = "") -> str:
        """Show facts on this session or its agents. With no name, list them."""
        return session.context.render(name) if name else ", ".join(session.context)

    def offer() -> None:
        """Blocks may be added by any setup, so this waits until they have all run."""
        names = list(session.context)
        if not names:
            session.toolbox.remove("context")
        for name in names:
            session.toolbox.alias(name, "context", name=name)

    session.toolbox.add(context, read_only=True)
    session.before_turn(offer)
