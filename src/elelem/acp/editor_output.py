"""A Session's events and sayings, as updates for the editor."""

import re
from collections.abc import Sequence

from acp import schema

from elelem import events
from elelem.acp.content import blocks_of
from elelem.acp.tool_calls import EditorCalls, asked_in, by_sub_agent
from elelem.acp.updates import Updates
from elelem.base.text import fenced
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.host import events as host
from elelem.host.access import Access
from elelem.host.display.wording import closing_remarks, sentence_for, suspicion_handed_back
from elelem.host.io import Output, Style
from elelem.host.plan import TOOL as PLAN_TOOL, Plan, latest_plan
from elelem.host.session import Session
from elelem.host.text import visible
from elelem.proof.feedback import is_from_the_check
from elelem.workspace import processes

_MAX_PRINTED_CHARACTERS = 1 << 20
_CHECK, _PROOF = ToolCall("", "check"), ToolCall("", "proof")
_CUT_SHORT: dict[str | None, schema.StopReason] = {
    "length": "max_tokens",
    "content_filter": "refusal",
}


class EditorOutput(Output):
    def __init__(self, updates: Updates) -> None:
        self._updates = updates
        self._printed: processes.BoundedOutput | None = None
        self._gap = ""  # the editor joins chunks, so this parts what was said from what follows
        self._has_text = False
        self._plan: Plan = ()
        self._labels: dict[str, str] = {}  # by the sub-agent's id
        self.stop_reason: schema.StopReason = "end_turn"

    def attach(self, session: Session) -> None:
        self._session, self.calls = session, EditorCalls(session, self._updates)

    def print(self, text: str) -> None:
        self._printed = self._printed or processes.BoundedOutput(_MAX_PRINTED_CHARACTERS)
        self._printed.add(text)

    def say(self, text: str, style: Style = "text") -> None:
        self._show_printed()
        if not (text := visible(text).strip("\n")).strip():
            return
        if style == "diff":
            text = fenced(text).replace("\n", "diff\n", 1)
        elif style != "markdown":
            text = fenced(text) if "\n" in text else re.sub(r"[\\*_<\[]", r"\\\g<0>", text)
        self._write(f"\n\n{text}" if self._has_text else text)
        self._gap = "\n\n"

    def recap(self, messages: Sequence[Message]) -> None:
        asked: dict[str | None, ToolCall] = {}
        for message in messages:
            if message.role == "user" and is_from_the_check(message.text):
                continue
            if message.role == "user":
                for block in blocks_of(message.text, message.parts):
                    self._updates.post(schema.UserMessageChunk(content=block))
            elif message.role == "assistant":
                self.thinking(message.reasoning)
                self._write(message.text)
                for call in message.tool_calls:
                    if (real := self._session.toolbox.canonical(call)).name != PLAN_TOOL:
                        asked[call.id] = real
                        self.calls.announce(real)
            elif answered := asked.pop(message.tool_call_id, None):
                self.calls.finish(answered, ToolResult(message.text, message.is_error))

    def thinking(self, text: str) -> None:
        for block in blocks_of(text):
            self._updates.post(schema.AgentThoughtChunk(content=block))

    def begin(self) -> None:
        self.stop_reason, self._gap, self._has_text = "end_turn", "", False

    def end(self) -> None:
        self._show_printed()
        self.calls.abandon(but=[asked_in(question) for question in self._session.waiting])
        self._labels.clear()
        # A load, an undo or a new conversation changes the plan with no event.
        self._show_plan(latest_plan(self._session.conversation.messages) or ())

    def event(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text):
                self._write(self._gap + text)
                self._gap = ""
            case events.ReasoningDelta(text):
                self.thinking(text)
            case events.RoundFinished():
                self.stop_reason = _CUT_SHORT.get(event.finish_reason, "end_turn")
                self._gap = "\n\n" * self._has_text
                self._report_usage()
            case host.PlanChanged(steps):
                self._show_plan(steps)
            case host.ReplyDiscarded() | host.Compacted():
                self.say(sentence_for(event))
            case host.TurnFinished(result):
                for text in closing_remarks(result):
                    self.say(text)
                if result.status == "stopped" and self.stop_reason == "end_turn":
                    self.stop_reason = "max_turn_requests"
            case host.ApprovalDecided(question) if question.kind == "tests" and question.answer:
                approved = question.answer.approved
                said = ToolResult("Accepted." if approved else "Refused.", not approved)
                self.calls.finish(question.call, said)
            case _:
                self._activity(event)

    def _activity(self, event: events.Event, label: str = "") -> None:
        """What is shown of sub-agents too."""
        match event:
            case host.TaskStarted() if event.together > 1:
                self._labels[event.child] = event.label
            case host.ChildEvent(child, inner):
                self._activity(inner, self._labels.get(child, label))
            case events.ToolStarted(call) if call.name != PLAN_TOOL:
                self.calls.start(by_sub_agent(label, call))
                self._gap, self._has_text = "", False
            case events.ToolFinished(call, result) if call.name != PLAN_TOOL or result.is_error:
                self.calls.finish(by_sub_agent(label, call), result)
            case host.ToolOutput(call, text):
                self.calls.add_output(by_sub_agent(label, call) if call else _CHECK, text)
            case host.FirstCheckStarted(command) | host.CheckStarted(command):
                self.calls.start(_CHECK, Access("command", command=command))
            case host.FirstCheckFinished(result=checked) | host.CheckFinished(result=checked):
                self.calls.finish(_CHECK, ToolResult(checked.describe(), not checked.ok))
            case host.JudgingStep(text):
                if not self.calls.add_output(_PROOF, f"{text}\n"):
                    self.calls.start(_PROOF)
                    self.calls.add_output(_PROOF, f"{text}\n")
            case host.CheckJudged(proof):
                if self.calls.add_output(_PROOF, ""):
                    self.calls.finish(_PROOF, ToolResult(proof.verdict, not proof.ok))
                self.say("\n".join(suspicion_handed_back(event)))
            case events.Retrying():
                self.say(sentence_for(event))
            case host.Notice(text, level):
                if level == "warning" or not self.calls.add_output(None, f"{text}\n"):
                    self.say(text)

    def _show_plan(self, plan: Plan) -> None:
        if plan != self._plan:
            self._plan = plan
            entries = [
                schema.PlanEntry(content=step.content, status=step.status, priority="medium")
                for step in plan
            ]
            self._updates.post(schema.AgentPlanUpdate(entries=entries))

    def _write(self, text: str) -> None:
        for block in blocks_of(text):
            self._updates.post(schema.AgentMessageChunk(content=block))
            self._has_text = True

    def _show_printed(self) -> None:
        printed, self._printed = self._printed, None
        if printed and (text := str(printed).rstrip()):
            self.say(fenced(text), "markdown")

    def _report_usage(self) -> None:
        window = self._session.window
        if window.size:
            self._updates.post(schema.UsageUpdate(used=window.used, size=window.size))
