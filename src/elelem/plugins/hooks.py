"""Command hooks from `settings.json`, with Claude Code's events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem.host.setup_folders import SURVEY

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    host = registry.host
    if any(each.hooks for each in host.claude_settings):
        from elelem.hooks import service

        registry.setup("hooks", service.install)
        registry.service(f"{SURVEY}hooks", lambda: service.survey(host))
