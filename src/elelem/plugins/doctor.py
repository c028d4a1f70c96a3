"""`doctor`: what works on this machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    async def doctor(arguments: list[str]) -> int:
        from elelem.doctor.report import report

        return await report(registry.host, arguments)

    registry.verb("doctor", doctor, description="try the sandbox's guards, and say what works here")
