"""`todo` keeps a plan that the user sees."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("todo", _setup)


def _setup(session: Session) -> None:
    from elelem.toolkit.todo import add_todo

    add_todo(session)
