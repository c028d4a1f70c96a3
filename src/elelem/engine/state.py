"""A run as data, and the JSON that carries it to another process."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from elelem.engine.decisions import Allow, Answer, Decision, Deny
from elelem.engine.driver import FinishReason
from elelem.engine.errors import InvalidDecision, InvalidPause, InvalidTranscript
from elelem.engine.history import validate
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


class RunState(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    run_id: str = field(default_factory=new_id)
    pause_id: str | None = None
    model: str
    messages: list[Message] = []
    seeded: int = 0  # how many of the leading messages are, or stand for, the caller's history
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

    def snapshot(self) -> RunState:
        return replace(self, messages=list(self.messages), calls=[copy(c) for c in self.calls])

    def check(self, decisions: Mapping[str, Decision]) -> None:
        if not isinstance(decisions, Mapping):
            raise InvalidDecision("pass a dict from each call's id to Allow, Deny or Answer")
        waiting = [call.id for call in self.waiting]
        if unknown := [call_id for call_id in decisions if call_id not in waiting]:
            raise InvalidDecision(f"no pending call has the id {unknown[0]!r}; they are {waiting}")
        for call_id in waiting:
            decision = decisions.get(call_id)
            if not isinstance(decision, Decision):
                raise InvalidDecision(f"the call {call_id!r} needs Allow(), Deny() or Answer()")
            if isinstance(decision, Deny) and not isinstance(decision.reason or "", str):
                raise InvalidDecision(f"the reason for denying {call_id!r} must be text")
            if isinstance(decision, Allow) and decision.arguments is not None:
                try:
                    msgspec.json.decode(msgspec.json.encode(decision.arguments), type=dict)
                except (TypeError, ValueError) as error:
                    raise InvalidDecision(f"the arguments for {call_id!r}: {error}") from None


class _Version(Struct):
    version: int


def encode(state: RunState) -> str:
    try:
        return msgspec.json.encode(state).decode()
    except TypeError as error:
        raise InvalidPause(f"a tool result's metadata must be JSON: {error}") from None


def _check_history(state: RunState) -> None:
    open_ids = [each.call.id for each in state.calls]
    if not state.messages or open_ids != [call.id for call in state.messages[-1].tool_calls]:
        raise InvalidPause("the saved calls are not those of the last reply")
    try:
        validate([*state.messages, *(Message.result(call_id, "") for call_id in open_ids)])
    except InvalidTranscript as error:
        raise InvalidPause(f"the saved history is damaged: {error}") from None


def decode(text: str | bytes) -> RunState:
    try:
        version = msgspec.json.decode(text, type=_Version).version
        if version != FORMAT_VERSION:
            raise InvalidPause(
                f"this run was saved in format {version}, and this elelem reads "
                f"format {FORMAT_VERSION}; upgrade elelem"
            )
        state = msgspec.json.decode(text, type=RunState)
    except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError) as error:
        raise InvalidPause(f"this is not text from Response.dumps(): {error}") from None
    _check_history(state)
    if not state.finished and not state.pause_id:  # a checkpoint: the same text, the same id
        from hashlib import sha256

        state.pause_id = sha256(msgspec.json.encode(state)).hexdigest()[:24]
    for call in state.calls:
        if call.started and call.result is None:  # it may have had its effect: the caller decides
            call.started, call.held = False, True
    return state
