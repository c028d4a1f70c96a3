"""`diff`, `undo` and `redo`: show the turns' changes, take them back, or make them again."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def diff(arguments: list[str]) -> int:
        from elelem.verbs.undo import diff

        return diff(registry.host, arguments)

    def undo(arguments: list[str]) -> int:
        from elelem.verbs.undo import undo

        return undo(registry.host, arguments)

    def redo(arguments: list[str]) -> int:
        from elelem.verbs.undo import redo

        return redo(registry.host, arguments)

    registry.verb("diff", diff, description="show the last turn's changes, or a conversation's")
    registry.verb("undo", undo, description="take back the last turn's changes")
    registry.verb("redo", redo, description="make the changes that undo took back again")
