"""The `todo` tool. The history holds the plan, so a call only checks and announces it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from elelem.engine.tools import tool
from elelem.host.display.wording import progress_of
from elelem.host.events import PlanChanged, TurnStarted
from elelem.host.plan import ALIASES, STATUSES, TOOL, Plan, latest_plan, plan_in

if TYPE_CHECKING:
    from elelem.host.session import Session

_STEP = {"content": {"type": "string"}, "status": {"type": "string", "enum": list(STATUSES)}}
_STEPS = {"type": "array", "items": {"type": "object", "properties": _STEP}}
_SCHEMA = {"type": "object", "properties": {"todos": _STEPS}}


def add_todo(session: Session) -> None:
    announced: Plan = ()

    def announce(plan: Plan) -> None:
        nonlocal announced
        announced = plan
        session.emit(PlanChanged(plan))

    async def todo(arguments: dict[str, Any]) -> str:
        """Set a long job's whole plan."""
        announce(plan := plan_in(arguments))
        return f"The user sees the plan: {progress_of(plan)}."

    def catch_up(_: TurnStarted) -> None:
        """After a resume, an undo or a new conversation."""
        plan = latest_plan(session.conversation.messages) or ()
        if plan != announced and (announced or any(s.status != "completed" for s in plan)):
            announce(plan)

    # More forms are taken than are advertised, so `plan_in` checks them, and no schema does.
    lenient = replace(
        tool(todo, name=TOOL, schema={}),
        schema=_SCHEMA,
        bind=lambda arguments, context: partial(todo, arguments),
    )
    session.toolbox.add(lenient, aliases=ALIASES, read_only=True)
    session.on(TurnStarted, catch_up)
