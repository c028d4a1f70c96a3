"""`review` and /review: a second reader for a change."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session

_DESCRIPTION = "have a model read a change with a fresh context, and say what is wrong"


def register(registry: PluginRegistry) -> None:
    def verb(arguments: list[str]) -> int:
        from elelem.verbs.review import verb

        return verb(registry.host, arguments)

    registry.verb("review", verb, description=_DESCRIPTION).setup("review", _setup)


def _setup(session: Session) -> None:
    async def command(rest: str) -> None:
        from elelem.verbs.review import command

        await command(session, rest)

    session.commands.register("review", command, description=f"[--base REF] {_DESCRIPTION}")
