"""The output of every verb but chat: progress on stderr, or with --json, events on stdout."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Progress
    from elelem.host.io import Output


def register(registry: PluginRegistry) -> None:
    def make_output() -> Output:
        if registry.host.settings.json:
            from elelem.progress.json_lines import JsonLines

            return JsonLines()
        from elelem.progress.plain_text import PlainProgress

        return PlainProgress()

    def service() -> Progress:
        return make_output

    registry.service("progress", service)
