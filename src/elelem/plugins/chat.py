"""`chat`, and the terminal's Input and Output. Either works beside anybody else's."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import Commands, PluginRegistry
    from elelem.chat.screen import Screen
    from elelem.host.io import Input, Output


def register(registry: PluginRegistry) -> None:
    @cache
    def screen() -> Screen:
        from elelem.chat.screen import Screen

        return Screen()

    def make_output() -> Output:
        if registry.host.settings.json and (make := registry.get_service("progress")):
            events_as_json: Output = make()
            return events_as_json
        from elelem.chat.display import TerminalOutput

        return TerminalOutput(screen())

    def make_input(commands: Commands) -> Input:
        if screen().interactive and not registry.host.settings.json:
            from elelem.chat.keyboard import TerminalInput

            return TerminalInput(screen())
        from elelem.chat.lines import LineInput

        return LineInput()

    def chat(arguments: list[str]) -> int:
        from elelem.chat.verb import chat

        return chat(registry.host, arguments)

    registry.verb("chat", chat, description="converse (the default)")
    registry.output(make_output).input(make_input)
