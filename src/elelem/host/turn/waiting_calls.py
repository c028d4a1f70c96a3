"""The calls that a stopped turn left waiting: asking about them, deciding or withdrawing them."""

from __future__ import annotations

from collections.abc import Mapping

from elelem.engine.decisions import Allow, Decision, Deny
from elelem.engine.open_calls import check_decisions
from elelem.engine.state_json import decode
from elelem.host.access import Question, UserAnswer
from elelem.host.errors import HostError
from elelem.host.questions import Questions, as_answer
from elelem.host.store.conversations import Conversation
from elelem.host.turn.tool_calls import ToolCalls, refused_by_user


class WaitingCalls:
    """Those that wait at the moment when this is made."""

    def __init__(
        self, conversation: Conversation, tool_calls: ToolCalls, questions: Questions
    ) -> None:
        self._conversation, self._tool_calls, self._questions = conversation, tool_calls, questions
        self._stopped = decode(conversation.pause) if conversation.pause else None
        self._allowed_always: set[str] = set()

    def questions(self) -> list[Question]:
        calls = self._stopped.waiting if self._stopped else ()
        return [self._tool_calls.question(call) for call in calls]

    async def put_to_the_user(self) -> dict[str, Decision]:
        """If this is interrupted, all the calls go on waiting, so nothing is decided yet."""
        approver = self._questions.approver
        if approver is None:
            raise HostError("nobody is here to ask; pass the decisions, or set session.approver")
        decisions: dict[str, Decision] = {}
        for question in self.questions():
            self._questions.asked(question)
            answer = as_answer(question, await approver(question))
            decisions[question.id] = Allow() if answer.approved else Deny(answer.text)
            if answer.always:
                self._tool_calls.allow_always(question, answer.rules)
                self._allowed_always.add(question.id)
        return decisions

    def decide(self, given: Decision | Mapping[str, Decision]) -> dict[str, Decision]:
        """Check and announce the decisions, and word them for the model.

        The conversation must be held.
        """
        conversation, stopped = self._conversation, self._stopped
        # What the caller saw must be what is decided, not a later pause of the same turn.
        now = decode(conversation.pause).pause_id if conversation.pause else None
        if stopped is None or now != stopped.pause_id:
            raise HostError(f"nothing is waiting in conversation {conversation.id}")
        by_id = given if isinstance(given, Mapping) else {c.id: given for c in stopped.waiting}
        check_decisions(stopped.waiting, by_id)
        for call in stopped.waiting:
            if isinstance(by_id[call.id], Allow):
                conversation.check_keys_of(call)
        worded = dict(by_id)
        for question in self.questions():
            answer = self._answer(question, by_id[question.id])
            self._questions.decided(question, answer)
            if isinstance(by_id[question.id], Deny):
                worded[question.id] = refused_by_user(answer.text)
        return worded

    def withdraw(self) -> None:
        for question in self.questions():
            self._questions.decided(question, None)

    def _answer(self, question: Question, decision: Decision) -> UserAnswer:
        if isinstance(decision, Allow):
            return UserAnswer(True, always=question.id in self._allowed_always)
        if isinstance(decision, Deny):
            return as_answer(question, decision)
        return UserAnswer(False, decision.result.text)  # answered in the tool's place
