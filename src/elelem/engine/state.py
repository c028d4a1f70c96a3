"""A run as plain data. These fields are also the stored format of a stopped run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from elelem.engine.decisions import Allow, Answer, Decision, Deny
from elelem.engine.driver import FinishReason
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.usage import FailedAttempt, Usage

FORMAT_VERSION = 1


def new_id() -> str:
    return os.urandom(12).hex()


class CallState(Struct, omit_defaults=True):
    """One call of the latest reply. It is `held` while it waits for the caller's decision."""

    call: ToolCall
    held: bool = False
    allowed: bool = False
    announced: bool = False
    started: bool = False
    reported: bool = False
    verdict: ToolResult | None = None  # a denial or an answer, to become the result in its turn
    result: ToolResult | None = None
    injections: tuple[Message, ...] = ()
    children: tuple[str, ...] = ()  # the dumps of the runs that the tool has started, in order
    child_calls: tuple[ToolCall, ...] = ()
    child_decisions: dict[str, Allow | ToolResult] = {}

    @property
    def waiting(self) -> list[ToolCall]:
        if self.result is not None:
            return []
        if self.held:
            return [self.call]
        return [replace(call, id=f"{self.call.id}/{call.id}") for call in self.child_calls]

    def result_message(self) -> Message:
        assert self.result is not None
        return Message.result(self.call.id, self.result)

    def decide(self, decision: Decision) -> None:
        self.held = False
        outcome = _outcome(decision)
        if isinstance(outcome, ToolResult):
            self.verdict = outcome
            return
        self.allowed = True
        if outcome.arguments is not None:
            self.call = ToolCall(self.call.id, self.call.name, outcome.arguments).copy()

    def decide_for_child(self, decisions: Mapping[str, Decision]) -> None:
        self.child_decisions = {
            call.id: _outcome(decisions[f"{self.call.id}/{call.id}"]) for call in self.child_calls
        }
        self.child_calls = ()


def _outcome(decision: Decision) -> Allow | ToolResult:
    if isinstance(decision, Deny):
        denied = decision.reason or Deny().reason
        return ToolResult(denied, is_error=True, metadata={"denied": True})
    return ToolResult.of(decision.result) if isinstance(decision, Answer) else decision


class Untrimmed(Struct, frozen=True):
    """The run's own messages as they were, once the budget has cut into those that are sent."""

    messages: tuple[Message, ...]
    covers: int  # how many of the leading messages that are sent are these, or history
    only_dropped: bool  # no hook has put other messages in their place


class RunState(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    run_id: str = field(default_factory=new_id)
    pause_id: str | None = None
    model: str
    system: str | None = None  # None until the run starts, and in the dumps of 0.1.0
    messages: list[Message] = []
    seeded: int = 0  # how many of the leading messages are, or stand for, the caller's history
    untrimmed: Untrimmed | None = None
    dropped_call_ids: tuple[str, ...] = ()  # still taken, in the history that the caller keeps
    calls: list[CallState] = []
    queued: tuple[Message, ...] = ()  # the caller's input, to follow the calls' results
    text: str = ""
    reasoning: str = ""
    finish_reason: FinishReason | None = None
    finished: bool = False
    rounds: int = 0
    seconds: float = 0.0
    usage: Usage = Usage()
    cost: float | None = 0.0
    failures: tuple[FailedAttempt, ...] = ()
    injections: tuple[Message, ...] = ()
    answer_schema: dict[str, Any] | None = None
    repairs: int = 0

    @property
    def waiting(self) -> list[ToolCall]:
        return [call for state in self.calls for call in state.waiting]

    @property
    def own_messages(self) -> list[Message]:
        """The prompt and all that has followed it."""
        if self.untrimmed:
            return [*self.untrimmed.messages, *self.messages[self.untrimmed.covers :]]
        return self.messages[self.seeded :]

    def snapshot(self) -> RunState:
        return replace(self, messages=list(self.messages), calls=[copy(c) for c in self.calls])
