"""`prove`: the verdict on a change by any agent or person."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    async def prove(arguments: list[str]) -> int:
        from elelem.verbs.prove import prove

        return await prove(registry.host, arguments)

    registry.verb("prove", prove, description="judge the working tree by a check, with no model")
