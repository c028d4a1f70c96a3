"""The way of every question to a person: announced, put to them, and announced as decided."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from msgspec.structs import replace

from elelem.engine.decisions import Deny
from elelem.engine.events import Event
from elelem.host.access import Always, Approval, Approver, Question, UserAnswer
from elelem.host.events import ApprovalAsked, ApprovalDecided
from elelem.host.text import visible
from elelem.host.turn.recorder import Recorder

Reader = Callable[[str], Awaitable[str | None]]
_ANSWERED_IN_WORDS = ("interview", "form")


class Questions:
    """A Session's questions. They are announced on the topmost Session: there is one person."""

    def __init__(
        self,
        announce: Callable[[Event], None],
        recorder: Recorder,
        approver: Approver | None,
        read: Reader | None,
    ) -> None:
        self.approver = approver
        self.asker = ""  # a sub-agent's label
        self.one_at_a_time: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        self._announce, self._recorder, self._read = announce, recorder, read

    async def ask(
        self,
        question: Question,
        approver: Approver | None = None,
        *,
        is_allowed_by_now: Callable[[], bool] = bool,
    ) -> UserAnswer | None:
        """None if nobody is there, or their input has ended."""
        question, answer = replace(question, asker=question.asker or self.asker), None
        async with self.one_at_a_time():
            if self.asker and is_allowed_by_now():  # by an `always` to another sub-agent
                return UserAnswer(True)
            self.asked(question)
            try:
                answer = await self.put(question, approver)
            finally:
                self.decided(question, answer)
        return answer

    # The three steps of `ask`, for a question that is stored and may outlive this process.

    def asked(self, question: Question) -> None:
        self._announce(ApprovalAsked(question))

    async def put(self, question: Question, approver: Approver | None = None) -> UserAnswer | None:
        approver = approver or self.approver
        async with self._recorder.waiting_for_the_user():
            if question.kind not in _ANSWERED_IN_WORDS:
                return as_answer(question, await approver(question)) if approver else None
            typed = await self._read(f"{visible(question.preview)} ") if self._read else None
        return None if typed is None else UserAnswer(True, typed)

    def decided(self, question: Question, answer: UserAnswer | None) -> None:
        self._announce(ApprovalDecided(replace(question, answer=answer)))


def as_answer(question: Question, approval: Approval) -> UserAnswer:
    """Only "once", "always" and `Always` approve, whatever else an approver may return."""
    if isinstance(approval, Always):
        return (
            UserAnswer(True, "\n".join(approval.rules), True)
            if question.always
            else UserAnswer(True)
        )
    if approval in ("once", "always"):
        return UserAnswer(True, always=approval == "always" and bool(question.always))
    if isinstance(approval, Deny) and approval != Deny():  # the default reason is nobody's words
        return UserAnswer(False, approval.reason)
    return UserAnswer(False)
