"""Skills, commands and sub-agents from Markdown files. With none, nothing more is imported."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from elelem.host.setup_folders import SURVEY

if TYPE_CHECKING:
    from elelem import AgentKind, PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    def survey(kind: Any) -> object:
        from elelem.skills.survey import survey

        return survey(registry.host, kind)

    registry.setup("skills", _setup).service("agent_kinds", lambda: _agent_kinds)
    for kind in ("command", "skill", "sub-agent"):
        registry.service(f"{SURVEY}{kind}s", partial(survey, kind))


def _has(session: Session, *names: str) -> bool:
    folders = session.host.setup_folders
    return any(os.path.isdir(folder.path / name) for folder in folders for name in names)


def _setup(session: Session) -> None:
    if _has(session, "skills", "commands"):
        from elelem.skills.offer import offer

        offer(session)
    else:
        nothing = "There are no skills. Put one in .agents/skills/NAME/SKILL.md, then /reload."
        session.commands.register(
            "skills", lambda rest: session.output.say(nothing), description="List the skills"
        )


def _agent_kinds(session: Session) -> list[AgentKind]:
    if not _has(session, "agents"):
        return []
    from elelem.skills.subagents import agent_kinds

    return agent_kinds(session)
