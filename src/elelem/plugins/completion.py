"""`completion`: Tab completion for bash, zsh and fish."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def completion(arguments: list[str]) -> int:
        from elelem.verbs.completion import completion

        return completion(registry.host, arguments)

    registry.verb(
        "completion", completion, description="print a Tab completion script for bash, zsh or fish"
    )
