"""The model's plan. It is read from the history, so it follows resume, undo and forks."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from elelem.engine.errors import ToolError
from elelem.engine.messages import Message
from elelem.host.events import PlanStep, StepStatus
from elelem.host.turn.summary_marks import PLAN, REQUEST, SUMMARY

Plan = tuple[PlanStep, ...]
TOOL, ALIASES = "todo", ("TodoWrite", "todo_write", "update_plan")
STATUSES: tuple[StepStatus, ...] = get_args(StepStatus)
MOST_STEPS, LONGEST_STEP = 100, 1000
_NAMES = {name.lower() for name in (TOOL, *ALIASES)}


def is_plan_tool(name: str) -> bool:
    return name.lower() in _NAMES


def plan_in(arguments: Mapping[str, Any]) -> Plan:
    """From our own form, which is Claude Code's too, or from Codex's."""
    named = {name.lower(): value for name, value in arguments.items()}
    given = named.get("todos", named.get("plan"))
    if isinstance(given, str):  # some models send a list as JSON text
        import json

        with contextlib.suppress(ValueError, RecursionError):
            given = json.loads(given)
    if not isinstance(given, list):
        raise ToolError('Send the whole plan: todos=[{"content": "…", "status": "pending"}, …].')
    if len(given) > MOST_STEPS:
        raise ToolError(f"A plan has at most {MOST_STEPS} steps. Join some of them.")
    return tuple(_step(number, each) for number, each in enumerate(given, 1))


def _step(number: int, given: object) -> PlanStep:
    fields = given if isinstance(given, dict) else {"content": given}
    content = fields.get("content") or fields.get("step")
    if not (isinstance(content, str) and 0 < len(content.strip()) <= LONGEST_STEP):
        raise ToolError(f"Step {number} needs a content of 1 to {LONGEST_STEP:,} characters.")
    said = re.sub("[ -]", "_", str(fields.get("status") or "pending").lower())
    for status in STATUSES:
        if said == status:
            return PlanStep(" ".join(content.strip().splitlines()), status)
    raise ToolError(f"The status of step {number} must be one of {', '.join(STATUSES)}.")


def latest_plan(messages: Sequence[Message]) -> Plan | None:
    """That of the last call that worked, or else the summary's. None if there has been neither."""
    worked: set[str | None] = set()
    for message in reversed(messages):
        if message.role == "tool":
            worked.update(() if message.is_error else [message.tool_call_id])
            continue
        for call in reversed(message.tool_calls):
            if call.id in worked and is_plan_tool(call.name):
                with contextlib.suppress(ToolError):  # a plugin may have a tool of that name
                    return plan_in(call.arguments)
        worked.clear()  # ids are used again
        if message.role == "user" and message.text.startswith(SUMMARY):
            return _in_summary(message.text)
    return None


def for_a_summary(plan: Plan) -> str:
    return PLAN + "\n".join(f"- [{step.status}] {step.content}" for step in plan)


def _in_summary(text: str) -> Plan | None:
    _, found, rest = text.partition(REQUEST)[0].rpartition(PLAN)
    rows = re.findall(rf"(?m)^- \[({'|'.join(STATUSES)})\] (.+)", rest.partition("\n\n")[0])
    return tuple(PlanStep(content, status) for status, content in rows) if found else None
