"""`ask`, `approve` and `deny`: a turn that never prompts, and its next step."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def ask(arguments: list[str]) -> int:
        from elelem.verbs.ask import ask

        return ask(registry.host, arguments)

    def decide(verb: str, arguments: list[str]) -> int:
        from elelem.verbs.ask import decide

        return decide(registry.host, verb, arguments)

    registry.verb("ask", ask, description="take one turn, with the reply on stdout")
    registry.verb(
        "approve",
        lambda rest: decide("approve", rest),
        description="run the calls that are waiting, and go on",
    )
    registry.verb(
        "deny",
        lambda rest: decide("deny", rest),
        description="refuse the calls that are waiting, and go on",
    )
