"""`history`: list, show, export and delete this project's conversations."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def history(arguments: list[str]) -> int:
        from elelem.verbs.history import history

        return history(registry.host, arguments)

    registry.verb("history", history, description="list, show, export or delete conversations")
