"""`task` hands work to a sub-agent with a fresh context. `interview` asks the user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem import ToolContext
from elelem.host.access import Question
from elelem.subagents.tool import add_task

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("subagent", _setup)


def _setup(session: Session) -> None:
    async def interview(question: str, context: ToolContext) -> str:
        """Ask the user what only they can decide."""
        answer = await session.ask(Question(context.call, "interview", question.strip()))
        typed = answer.text.strip() if answer else ""
        return typed or "The user gave no answer. Use your own judgement."

    if session.parent:
        return
    add_task(session)
    if session.input.interactive:
        session.toolbox.add(interview, read_only=True)
