"""Running a Session's `task` calls. Those that stand together in a reply run side by side."""

from __future__ import annotations

import asyncio
import time
from itertools import groupby
from typing import TYPE_CHECKING

from elelem.engine.errors import ProviderError, ToolError
from elelem.engine.messages import ToolCall
from elelem.engine.tool_context import ToolContext
from elelem.host.events import TaskStarted
from elelem.host.failures import explain
from elelem.host.text import one_line
from elelem.service_types import AgentKind
from elelem.subagents.first_come import FirstComeFirstServed
from elelem.subagents.others_work import guard_others_work
from elelem.workspace.disk import FILE_CLOCK_TICK

if TYPE_CHECKING:
    from elelem.host.session import Session

ROLE = "You are a sub-agent. Only your last message goes back, so put all that you found in it."
_NOT_ALONE = " Others are at work in this folder now: keep to your job, and leave their changes be."
_LABEL_WIDTH = 32


class Tasks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._questions = FirstComeFirstServed()

    async def run(self, kind: AgentKind, prompt: str, context: ToolContext) -> str:
        try:
            async with kind.make(self._session) as child:
                await self._prepare(child, kind, context)
                result = await child.aturn(prompt, within=context)
        except ProviderError as error:
            raise ToolError(f"The sub-agent failed: {explain(error)}") from None
        if result.status == "blocked":
            raise ToolError(f"The sub-agent is blocked: {result.reason}")
        if result.status != "done":
            raise ToolError(f"The sub-agent did not finish: {result.reason or result.status}.")
        return result.text

    async def _prepare(self, child: Session, kind: AgentKind, context: ToolContext) -> None:
        group = self._group_of(context)
        label, is_alone = _labels(group)[context.call.id], len(group) == 1
        child.instructions["subagent"] = ROLE if is_alone else ROLE + _NOT_ALONE
        child.workspace.seen = dict(self._session.seen)
        child.shared["agent_type"] = kind.name  # for hooks
        self._session.emit(TaskStarted(context.call.id, child.id, label, kind.name, len(group)))
        if not is_alone:
            child.questions.asker, child.questions.one_at_a_time = label, self._questions.turn
            # Kept with the turn, since after a pause another process goes on.
            pending = self._session.conversation.state.setdefault("pending", {})
            key = context.idempotency_key.removesuffix(context.call.id) + group[0].id
            guard_others_work(child, pending.setdefault("tasks", {}).setdefault(key, time.time()))
            await asyncio.sleep(FILE_CLOCK_TICK)

    def _group_of(self, context: ToolContext) -> list[ToolCall]:
        """This call, and the `task` calls that can run while it does."""
        toolbox = self._session.toolbox

        def is_parallel(call: ToolCall) -> bool:
            entry = toolbox.get(call.name)
            return entry is None or entry.parallel

        reply = [call for message in context.messages[-1:] for call in message.tool_calls]
        for _, neighbours in groupby(map(toolbox.canonical, reply), is_parallel):
            group = [call for call in neighbours if call.name == context.call.name]
            if any(call.id == context.call.id for call in group):
                return group
        return [context.call]  # a plugin's call is in no reply


def _labels(group: list[ToolCall]) -> dict[str, str]:
    """By call id. No two are alike."""
    labels: dict[str, str] = {}
    for number, call in enumerate(group, 1):
        said = call.arguments.get("description") or call.arguments.get("prompt")
        label = one_line(str(said), _LABEL_WIDTH)
        while label in labels.values():
            label = f"{label} ({number})"
        labels[call.id] = label
    return labels
