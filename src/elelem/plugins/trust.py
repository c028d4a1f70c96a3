"""`trust` and `plugins`: what may run in this project, and what is loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def trust(arguments: list[str]) -> int:
        from elelem.verbs.trust import trust

        return trust(registry.host, arguments)

    def plugins(arguments: list[str]) -> int:
        from elelem.verbs.trust import plugins

        return plugins(registry.host, arguments)

    registry.verb("trust", trust, description="let this project's plugins and settings take effect")
    registry.verb("plugins", plugins, description="list the plugins, and what each registered")
