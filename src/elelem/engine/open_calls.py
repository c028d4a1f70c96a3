"""Take one reply's calls from open to answered."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from elelem.engine.capabilities import check_content
from elelem.engine.decisions import Allow, Ask, Decision, Deny
from elelem.engine.errors import ElelemError, HookFailed, InvalidDecision, InvalidRequest
from elelem.engine.events import MessageInjected, ToolFinished, ToolStarted
from elelem.engine.hooks import Observers, call_hook
from elelem.engine.log import note
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.engine.options import RunSetup
from elelem.engine.state import CallState
from elelem.engine.steps import ToolStep
from elelem.engine.tokens import cap_text
from elelem.engine.tool_context import ToolContext
from elelem.engine.tool_execution import INTERRUPTED, ToolExecution, failed
from elelem.engine.tools import Tool
from elelem.engine.transcript import RunTranscript


def check_decisions(waiting: Sequence[ToolCall], decisions: Mapping[str, Decision]) -> None:
    """Raise unless there is exactly one usable decision for each waiting call."""
    if not isinstance(decisions, Mapping):
        raise InvalidDecision("pass a dict from each call's id to Allow, Deny or Answer")
    ids = [call.id for call in waiting]
    if unknown := [call_id for call_id in decisions if call_id not in ids]:
        raise InvalidDecision(f"no pending call has the id {unknown[0]!r}; they are {ids}")
    for call_id in ids:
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


class OpenCalls:
    """The calls of a run's latest reply, and the `tools` that answer them."""

    def __init__(
        self, setup: RunSetup, transcript: RunTranscript, observers: Observers, context: Any
    ) -> None:
        self.tools = setup.tools
        self._setup, self._options = setup, setup.options
        self._transcript, self._state = transcript, transcript.state
        self._observers, self._context = observers, context
        self._abort: ElelemError | None = None
        self._review_failed = False  # then running calls finish, and no other starts

    async def open(self, reply: Message) -> None:
        """Hold each call that needs the caller's decision: all of them, in a manual loop."""
        self._state.calls = [CallState(self._typed(call), held=True) for call in reply.tool_calls]
        if self._options.get("auto_tools"):
            for each in self._state.calls:
                tool = self.tools.find(each.call.name)
                needs = tool.needs_approval if tool and not each.call.problem else False
                if callable(needs):
                    needs = await call_hook("needs_approval", needs, each.call.copy())
                each.held = bool(needs)

    def _typed(self, call: ToolCall) -> ToolCall:
        """A copy as it would run, which is what gets judged. The reply keeps what was sent."""
        from elelem.engine.arguments import converted

        call, tool = call.copy(), self.tools.find(call.name)
        return replace(call, arguments=converted(call.arguments, tool.schema)) if tool else call

    def decide(self, decisions: Mapping[str, Decision]) -> None:
        for index, each in enumerate(self._state.calls):
            if each.child_calls:
                each.decide_for_child(decisions)
            elif each.waiting:
                asked, decision = each.call, decisions[each.call.id]
                each.decide(decision)
                if isinstance(decision, Deny):
                    note("call_denied", asked.name)
                if each.call is not asked:  # the model is to see what really ran
                    reply = self._state.messages[-1]
                    calls = (*reply.tool_calls[:index], each.call, *reply.tool_calls[index + 1 :])
                    self._transcript.amend_reply(replace(reply, tool_calls=calls))

    async def run(self) -> None:
        """Run every call that can run. A sequential call runs alone, and never out of its turn."""
        await self._announce()
        batch: list[CallState] = []
        behind_a_wait = False
        for each in [each for each in self._state.calls if each.result is None]:
            tool = self.tools.find(each.call.name)
            if tool and tool.sequential:
                await self._together(batch, behind_a_wait)
                behind_a_wait = behind_a_wait or any(map(self._holds_its_place, batch))
                batch = []
                await self._advance(each, may_start=not behind_a_wait)
                behind_a_wait = behind_a_wait or each.result is None
            else:
                batch.append(each)
        await self._together(batch, behind_a_wait)
        try:
            await self._report()
        except ElelemError as error:
            self._abort = self._abort or error
        if self._abort:
            raise self._abort

    async def settle(self) -> None:
        """Record the results in call order, then what was injected, then the caller's input."""
        state = self._state
        added = (*(m for each in state.calls for m in each.injections), *state.queued)
        for each in state.calls:
            self._transcript.append(each.result_message())
        state.calls, state.queued = [], ()
        messages = [self._transcript.append(message) for message in added]
        state.injections += tuple(message for message in messages if message.injection)
        for message in messages:
            await self._observers.checkpoint("message", message)
        for message in messages:
            if message.injection:
                await self._observers.handlers.emit(MessageInjected(message))

    async def close(self, why_not_run: str) -> None:
        """The run is ending early: give each open call a truthful result."""
        unanswered = [each for each in self._state.calls if each.result is None]
        for each in unanswered:  # all before any await, which a second interrupt could cut
            begun = each.started or each.children
            self._answer(each, each.verdict or failed(INTERRUPTED if begun else why_not_run))
        for each in unanswered:
            with contextlib.suppress(ElelemError):
                await self._observers.checkpoint("tool_end", each.result_message(), each.call)
        with contextlib.suppress(ElelemError):
            await self.settle()

    async def _announce(self) -> None:
        calls = self._state.calls
        try:
            for each in calls:
                if not each.announced and not each.held:
                    each.announced = True
                    if self._observers.handlers[ToolStarted]:
                        await self._observers.handlers.emit(ToolStarted(each.call.copy()))
        except ElelemError:
            if not any(each.result or each.children for each in calls):
                reply = replace(self._state.messages[-1], tool_calls=(), provider_data=None)
                self._transcript.amend_reply(reply if reply.text else None)
                calls.clear()
            raise

    async def _report(self) -> None:
        for each in self._state.calls:
            if each.result is not None and not each.reported:
                each.reported = True
                if self._observers.handlers[ToolFinished]:
                    result = replace(each.result, metadata=dict(each.result.metadata))
                    await self._observers.handlers.emit(ToolFinished(each.call.copy(), result))

    def _holds_its_place(self, each: CallState) -> bool:
        tool = self.tools.find(each.call.name)
        return bool(tool and tool.in_order and each.result is None)

    async def _together(self, batch: list[CallState], behind_a_wait: bool) -> None:
        async def advance(each: CallState) -> None:
            await self._advance(each, may_start=not (behind_a_wait and self._holds_its_place(each)))

        workers = min(len(batch), self._options.get("max_concurrent_tools", 8))
        if workers <= 1:
            for each in batch:
                await advance(each)
            return
        queue = iter(batch)

        async def work() -> None:
            for each in queue:
                await advance(each)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(workers):
                    group.create_task(work())
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__

    async def _advance(self, each: CallState, *, may_start: bool = True) -> None:
        call, tool = each.call, self.tools.find(each.call.name)
        if each.waiting or self._review_failed:
            return
        if each.verdict:
            await self._finish(each, each.verdict)
        elif tool is None:
            await self._finish(each, failed(self.tools.unknown(call.name)))
        elif call.problem:
            await self._finish(each, failed(f"The call was not run: {call.problem}"))
        elif not each.allowed:
            try:
                await self._review(each)
            except ElelemError as error:
                self._abort, self._review_failed = self._abort or error, True
            await self._advance(each, may_start=may_start)
        elif may_start:
            await self._execute(each, tool)

    async def _review(self, each: CallState) -> None:
        review = self._options.get("review")
        verdict = await call_hook("review", review, each.call.copy()) if review else None
        if isinstance(verdict, Ask):
            each.decide(Allow(verdict.arguments))  # only to take up the hook's arguments
            each.allowed, each.held = False, True
        elif isinstance(verdict, Decision | None):
            each.decide(verdict or Allow())
        else:
            raise HookFailed(f"review returned {verdict!r}, not Allow, Deny, Answer, Ask or None")

    async def _execute(self, each: CallState, tool: Tool) -> None:
        each.started = True
        try:
            await self._observers.checkpoint("tool_start", call=each.call)
        except BaseException:
            each.started = False
            raise
        context = ToolContext(each, self._state, self._context)
        execution = ToolExecution(tool, context)
        try:
            with self._observers.around(step := ToolStep(tool.name, context.call)):
                await execution.run(tool.timeout or self._options.get("tool_timeout"))
                step.result = execution.result
        finally:
            self._abort = self._abort or execution.abort
            if execution.result:
                each.injections = tuple(filter(self._is_readable, context.injections))
                await self._finish(each, execution.result)
            elif execution.paused:
                each.started, each.child_calls = False, execution.paused.calls

    def _is_readable(self, injected: Message) -> bool:
        try:
            check_content(self._setup.model, self._setup.profile, [injected])
        except InvalidRequest as error:
            note("injection_dropped", str(error))
            return False
        return True

    async def _finish(self, each: CallState, result: ToolResult) -> None:
        self._answer(each, result)
        await self._observers.checkpoint("tool_end", each.result_message(), each.call)

    def _answer(self, each: CallState, result: ToolResult) -> None:
        setup = self._setup
        if result.images:
            try:
                check_content(setup.model, setup.profile, [Message.result(each.call.id, result)])
            except InvalidRequest as error:
                text = f"{result.text}\n[An image was left out: {error}]".lstrip()
                result = replace(result, text=text, images=())
        if limit := self._options.get("max_tool_result_tokens"):
            result = replace(result, text=cap_text(result.text, limit, setup.counter))
        each.result, each.children = result, ()
