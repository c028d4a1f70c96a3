"""The coding tools: read, write, edit, list, search, cd, shell and git."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("toolkit", _setup)


def _setup(session: Session) -> None:
    from elelem.toolkit.in_session import SessionToolkit

    SessionToolkit(session).install()
