"""`task` hands work to a sub-agent with a fresh context. `interview` asks the user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem import ToolContext, ToolError
from elelem.host.access import Question

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session

ROLE = "You are a sub-agent. Only your last message goes back, so put all that you found in it."


def register(registry: PluginRegistry) -> None:
    registry.setup("subagent", _setup)


def _setup(session: Session) -> None:
    async def task(prompt: str, context: ToolContext) -> str:
        """Give a job to a sub-agent with your tools and a fresh context."""
        if not prompt.strip():
            raise ToolError("prompt is blank. Describe the whole job: the sub-agent knows nothing.")
        async with session.child() as child:
            child.instructions["subagent"] = ROLE
            result = await child.aturn(prompt, within=context)
        if result.status == "blocked":
            raise ToolError(f"The sub-agent is blocked: {result.reason}")
        if result.status != "done":
            raise ToolError(f"The sub-agent did not finish: {result.reason or result.status}.")
        return result.text

    async def interview(question: str, context: ToolContext) -> str:
        """Ask the user what only they can decide."""
        answer = await session.ask(Question(context.call, "interview", question.strip()))
        typed = answer.text.strip() if answer else ""
        return typed or "The user gave no answer. Use your own judgement."

    if session.parent:
        return
    # Neither changes anything itself: each call that a sub-agent makes is judged on its own.
    session.toolbox.add(task, read_only=True, argument_aliases={"task": "prompt"})
    if session.input.interactive:
        session.toolbox.add(interview, read_only=True)
