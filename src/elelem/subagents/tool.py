"""`task` as the model sees it. This is loaded at start-up, and what runs a call is not."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from elelem.engine.errors import ToolError
from elelem.engine.tool_context import ToolContext
from elelem.engine.tools import tool
from elelem.host.access import Access
from elelem.subagents.kinds import Kinds

if TYPE_CHECKING:
    from elelem.host.session import Session
    from elelem.subagents.running import Tasks


def add_task(session: Session) -> None:
    supply = session.host.registry.get_service("agent_kinds")
    kinds = Kinds(supply(session) if supply else ())

    @cache
    def tasks() -> Tasks:
        from elelem.subagents.running import Tasks

        return Tasks(session)

    async def task(
        prompt: str, context: ToolContext, agent: str | None = None, description: str | None = None
    ) -> str:
        """Give a job to a fresh sub-agent. Calls run in parallel."""
        if not prompt.strip():
            raise ToolError("prompt is blank. Describe the whole job: the sub-agent knows nothing.")
        return await tasks().run(kinds.named(agent), prompt, context)

    # It changes nothing itself: each call that a sub-agent makes is judged on its own.
    session.toolbox.add(
        replace(tool(task, in_order=True), schema=_schema(kinds)),
        aliases=["agent"],
        argument_aliases={"task": "prompt", "subagent_type": "agent"},
        access=lambda arguments: Access("read", subject=kinds.named(arguments.get("agent")).name),
        parallel=True,
    )


def _schema(kinds: Kinds) -> dict[str, Any]:
    properties = {"prompt": {"type": "string"}}
    if listed := "\n".join(f"{kind.name}: {kind.description}" for kind in kinds.advertised):
        properties["agent"] = {"type": "string", "description": f"Optional. One of:\n{listed}"}
    return {"type": "object", "properties": properties, "required": ["prompt"]}
