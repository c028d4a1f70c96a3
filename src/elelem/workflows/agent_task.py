"""Tasks that a model answers. Each attempt is one turn of a Session of its own."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from elelem import events
from elelem.agentlang import ExecutionError, Program, current_call
from elelem.agentlang.calls import CallContext
from elelem.agentlang.mock import WRITING_TASKS
from elelem.agentlang.syntax import Task
from elelem.agentlang.types import json_schema
from elelem.errors import ElelemError
from elelem.host.display.wording import sentence_for
from elelem.host.events import TurnResult
from elelem.host.io import gist
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.workflows.agent_tools import equip
from elelem.workflows.journal import SavedRounds
from elelem.workflows.models import Models
from elelem.workflows.options import number_from_environment

_TOOL_ROUNDS = 8
_WRITING_PROMPTS = {
    "research": "Write concise notes on the key points of this topic: {topic}",
    "draft": "Write a short article from these notes:\n\n{notes}",
    "compare": "Compare these options, and recommend one.\n\nA: {note_a}\n\nB: {note_b}",
    "respond": "Tell a customer briefly that their {intent} request is in the queue {queue}.",
    "llm_complete": "{prompt}",
}


class AgentTasks:
    """`parent` gives the run's Session, which is not made until a task needs it."""

    def __init__(
        self, program: Program, models: Models, parent: Callable[[], Session], rounds: SavedRounds
    ) -> None:
        self._program, self._models, self._parent, self._rounds = program, models, parent, rounds

    async def answer(self, args: dict[str, Any], agent_name: str | None) -> Any:
        call, declared = current_call(), self._program.declared
        task, agent = call.task, declared.agents.get(agent_name or "")
        listed = agent.tools if agent and (task.by_agent or task.name == "research") else ()
        try:
            async with self._parent().child(history=self._rounds.load(call)) as session:
                session.provider = self._models.driver(agent)
                borrowed = equip(session, [declared.tools[name] for name in listed])
                self._instruct(session, task, agent_name, works_on_files=bool(borrowed))
                attempt = _Attempt(session, call, borrowed, self._rounds)
                result = await attempt.take(_prompt(task, args))
        except Exception as error:
            self._rounds.save(call, [])  # the next attempt starts afresh
            if isinstance(error, ElelemError):
                raise ExecutionError(str(error)) from error
            raise
        return result.value if task.by_agent else {WRITING_TASKS[task.name][0]: result.text.strip()}

    def _instruct(
        self, session: Session, task: Task, agent: str | None, *, works_on_files: bool
    ) -> None:
        if not works_on_files:
            session.instructions.clear()
            if self._models.adapter:
                session.options["max_output_tokens"] = 1800 if task.by_agent else 700
        if task.by_agent:
            session.instructions["workflow"] = (
                f"You are the agent '{agent}', doing one task of a workflow. The task's name says "
                "what to do with its arguments. Nobody can answer questions."
            )


def _prompt(task: Task, args: dict[str, Any]) -> str:
    if not task.by_agent:
        try:
            return _WRITING_PROMPTS[task.name].format_map(args)
        except KeyError as missing:
            raise ExecutionError(
                f"the built-in '{task.name}' needs a parameter {missing}"
            ) from None
    return (
        f"Task: {task.name}\nArguments: {json.dumps(args, ensure_ascii=False)}\n"
        f"Answer with JSON that fits this schema: {json.dumps(json_schema(task.result))}"
    )


class _Attempt:
    """One turn, reported to the run as it goes and held to the language's rules for tools."""

    def __init__(
        self, session: Session, call: CallContext, borrowed: set[str], rounds: SavedRounds
    ) -> None:
        self._session, self._call, self._borrowed, self._rounds = session, call, borrowed, rounds
        self._patience = number_from_environment("AGENTLANG_HTTP_TIMEOUT_S")
        self._deadline = asyncio.timeout(None)
        self._tool_rounds = self._charges_reported = 0
        self._failure: str | None = None
        session.on(events.Event, self._watch)

    async def take(self, prompt: str) -> TurnResult:
        session, task = self._session, self._call.task
        into = json_schema(task.result) if task.by_agent else None
        try:
            async with self._deadline:
                result = await session.aturn(
                    None if session.conversation.messages else prompt, into=into
                )
        except Exception as error:
            if self._deadline.expired():
                self._failure = f"the model took longer than {self._patience:g} s"
            if self._failure:
                raise ExecutionError(self._failure) from error
            raise
        finally:
            self._report_spending()
        if result.status == "waiting":
            wanted = result.waiting[0]
            grant = "--network" if wanted.kind == "network" else "--yes"
            how = "add an allow rule" if wanted.warning else f"pass {grant} or add an allow rule"
            raise ExecutionError(f"the tool '{wanted.call.name}' needs approval: {how}")
        if result.status != "done":
            raise ExecutionError(result.reason or result.status)
        return result

    def _fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        raise ExecutionError(reason)

    def _report_spending(self) -> None:
        spending, call = self._session.spending, self._call
        for charge in spending.charges[self._charges_reported :]:
            # The price list is slow to load.
            cost = charge.cost if call.log.unwatched else spending.cost_of(charge)
            call.add_usage(charge.usage.input_tokens, charge.usage.output_tokens, cost)
        self._charges_reported = len(spending.charges)

    def _watch(self, event: events.Event) -> None:
        call, session = self._call, self._session
        match event:
            case events.RoundStarted():
                if len(messages := list(session.conversation.messages)) > 1:
                    self._rounds.save(call, messages)
                call.note(f"asking {event.model}")
                if self._patience:
                    self._deadline.reschedule(asyncio.get_running_loop().time() + self._patience)
            case events.Retrying():
                call.note(sentence_for(event))
                self._report_spending()
            case events.RoundFinished():
                if not self._deadline.expired():
                    self._deadline.reschedule(None)
                self._report_spending()
                self._tool_rounds += event.call_count > 0
                unlimited = self._borrowed or "max_rounds" in session.host.flags
                if self._tool_rounds > _TOOL_ROUNDS and not unlimited:
                    self._fail(f"the model wanted more than {_TOOL_ROUNDS} rounds of tools")
            case events.ToolStarted(call=used):
                call.note(f"tool {used.name} {gist(used.arguments)}")
            case events.ToolFinished(call=used, result=result) if result.is_error:
                call.note(f"tool {used.name} failed: {one_line(result.text)}")
                # A missed edit or a failing command is part of working on files.
                declared = used.name in session.toolbox and used.name not in self._borrowed
                if declared or not self._borrowed:
                    self._fail(f"the tool '{used.name}' failed: {result.text}")
