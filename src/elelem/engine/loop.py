"""The loop: ask the model, record its reply, run its calls, repeat."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from elelem.engine import events, history_rules
from elelem.engine.capabilities import check_content, check_params
from elelem.engine.decisions import Decision
from elelem.engine.driver import Generation, ModelRequest, ToolSpec
from elelem.engine.errors import ElelemError, MaxRoundsExceeded, RunTimeout, SchemaMismatch
from elelem.engine.hooks import Handlers, Observers, call_hook
from elelem.engine.log import note
from elelem.engine.messages import Message, ToolCall
from elelem.engine.open_calls import OpenCalls, check_decisions
from elelem.engine.options import Round, RunSetup
from elelem.engine.provider_call import ProviderCalls
from elelem.engine.response import Response
from elelem.engine.run_events import RunFailed, RunFinished, RunStarted
from elelem.engine.state import RunState, new_id
from elelem.engine.state_json import encode
from elelem.engine.steps import RoundStep, RunStep
from elelem.engine.tool_execution import NOT_RUN
from elelem.engine.tools import ToolSet
from elelem.engine.transcript import RunTranscript

if TYPE_CHECKING:
    from elelem.engine.event_stream import Listener
    from elelem.engine.typed_answers import ExpectedAnswer

_ONLY_WITH_TOOLS = ("tool_choice", "force_tool", "parallel_tool_calls")


class ActiveRun:
    """One run. It outlives its pauses, so that resuming does not go over the history again."""

    def __init__(
        self,
        setup: RunSetup,
        handlers: Handlers,
        state: RunState,
        context: Any,
        expected: ExpectedAnswer | None,
    ) -> None:
        self.setup, self.state = setup, state
        self.context, self.expected = context, expected
        self.transcript = RunTranscript(state)
        self.observers = Observers(
            state, handlers, setup.options.get("checkpoint"), setup.options.get("around")
        )
        self.provider = ProviderCalls(setup, self.transcript, self.observers)
        self.calls = OpenCalls(setup, self.transcript, self.observers, context)
        self.value: Any = None
        self._tools_resolved = "tool_provider" not in setup.options
        if state.system not in (None, setup.system):
            note("system_kept", "a loaded run goes on with its own system prompt")
        state.system = setup.system = setup.system if state.system is None else state.system
        if expected:
            expected.ask_for(setup)

    async def _loop(self) -> None:
        state = self.state
        while not state.finished:
            if state.calls and not self._tools_resolved:
                await self._resolve_tools()
            await self.calls.run()
            if state.waiting:
                state.pause_id = new_id()
                return
            await self.calls.settle()
            reply = await self._ask_model()
            if not reply.tool_calls:
                await self._accept_answer()
            elif self._rounds_left <= 0:
                raise MaxRoundsExceeded(
                    f"the model still wanted {', '.join(call.name for call in reply.tool_calls)} "
                    f"after {self.setup.max_rounds} rounds; raise max_rounds to let it go on"
                )

    async def advance(self, listener: Listener | None = None) -> Response[Any]:
        """Go on to the next pause or the end. However that goes, the transcript stays valid.

        `listener` gets every event until then, after the request's own handlers.
        """
        observers, own = self.observers, self.observers.handlers
        if listener:
            observers.handlers = Handlers((*own.registered, (events.Event, listener)))
        try:
            with observers.around(step := RunStep(self.setup.model)):
                step.response = await self._advance()
            return step.response
        finally:
            observers.handlers = own

    async def _advance(self) -> Response[Any]:
        self.state.pause_id = None
        try:
            await self._loop_in_time()
            response = self.response()
            if response.finished:
                await self.observers.handlers.emit(RunFinished(response))
            return response
        except asyncio.CancelledError:
            await self.calls.close(NOT_RUN)
            raise
        except ElelemError as error:
            await self._fail(error)
            raise

    async def _loop_in_time(self) -> None:
        """The timeout covers the whole run but for its pauses."""
        timeout, started = self.setup.options.get("timeout"), time.monotonic()
        deadline = asyncio.timeout(None if timeout is None else timeout - self.state.seconds)
        try:
            async with deadline:
                await self._loop()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise RunTimeout(f"the run took over its timeout of {timeout:g} s") from None
        finally:
            self.state.seconds += time.monotonic() - started

    async def _ask_model(self) -> Message:
        setup, state, emit = self.setup, self.state, self.observers.handlers.emit
        request, number = await self._prepare(), state.rounds
        if number == 0:
            await emit(RunStarted(setup.model, request.messages, request.tools))
        await emit(events.RoundStarted(number, setup.model))
        with self.observers.around(step := RoundStep(request)):
            reply, finish, cost = await self.provider.ask(request)
            step.reply, step.finish = reply, finish
        reply = self.transcript.append(reply)
        try:
            await self.calls.open(reply)
        finally:
            await self.observers.checkpoint("message", reply)
        if not reply.text and not reply.tool_calls:
            note("empty_reply", f"round {number} gave no text and no call")
        if self.observers.handlers[events.AssistantMessage]:
            copies = tuple(call.copy() for call in reply.tool_calls)
            await emit(events.AssistantMessage(replace(reply, tool_calls=copies)))
        calls = len(reply.tool_calls)
        await emit(
            events.RoundFinished(
                number, state.model, finish.usage, state.usage, cost, calls, finish.reason
            )
        )
        return reply

    async def _prepare(self) -> ModelRequest:
        setup, transcript = self.setup, self.transcript
        if before_round := setup.options.get("before_round"):
            messages = await call_hook("before_round", before_round, self._round())
            if messages is not None:
                transcript.rewrite(messages, repair=setup.repairs)
        await self._resolve_tools()
        is_last = self._rounds_left <= 1 and setup.options.get("force_final_answer", True)
        tools = () if is_last else self.calls.tools.specs
        params = self._checked_params(tools)
        transcript.preface(setup.system, tools)
        await setup.budget.fit(transcript, self.state.rounds, tools)
        request = ModelRequest(
            model=setup.model,
            system=setup.system,
            messages=transcript.for_sending(),
            tools=tools,
            params=params,
            streaming=setup.streaming,
        )
        before_sending = setup.options.get("before_sending")
        return before_sending(request) if before_sending else request

    def _checked_params(self, tools: tuple[ToolSpec, ...]) -> Generation:
        kept = {k: v for k, v in self.setup.params.items() if tools or k not in _ONLY_WITH_TOOLS}
        params = cast(Generation, kept)
        check_params(self.setup.model, self.setup.profile, params, tools)
        return params

    async def _resolve_tools(self) -> None:
        self._tools_resolved = True
        if provider := self.setup.options.get("tool_provider"):
            tools = tuple(await call_hook("tool_provider", provider, self._round()) or ())
            if tools != self.calls.tools.tools:
                self.calls.tools = ToolSet(tools)

    async def _accept_answer(self) -> None:
        try:
            self._read_value()
        except SchemaMismatch as error:
            if self.state.repairs or not self.setup.options.get("repair_response", True):
                raise
            note("response_repaired", str(error))
            self.state.repairs += 1
            assert self.expected
            correction = self.transcript.append(self.expected.correction(error))
            await self.observers.checkpoint("message", correction)
        else:
            self.state.finished = True

    def restore(self) -> None:
        """Take up a loaded run. A checkpoint can fall between the last reply and its reading."""
        state = self.state
        last = state.messages[-1]
        is_answer = last.role == "assistant" and not (last.tool_calls or last.injection)
        if state.finished:
            self._read_value()
        elif is_answer and state.finish_reason:  # an interrupted reply has no reason
            with contextlib.suppress(ElelemError):
                self._read_value()
                state.finished = True

    def _read_value(self) -> None:
        if self.expected:
            self.value = self.expected.read(self.state.text, self.state.finish_reason)

    async def _fail(self, error: ElelemError) -> None:
        open_calls = [each.call for each in self.state.calls]
        out_of_rounds = isinstance(error, MaxRoundsExceeded)
        await self.calls.close(
            "Not run: the limit of rounds was reached." if out_of_rounds else NOT_RUN
        )
        error.partial = self._response(open_calls if out_of_rounds else [], resumable=False)
        try:
            await self.observers.handlers.emit(RunFailed(error))
        except ElelemError as second:
            note("error_handler_failed", str(second), second)

    def response(self) -> Response[Any]:
        """The run as it stands: finished, or paused and able to go on."""
        return self._response(self.state.waiting, resumable=not self.state.finished)

    def _response(self, tool_calls: list[ToolCall], *, resumable: bool) -> Response[Any]:
        state = self.state.snapshot()
        return Response(
            state,
            value=self.value,
            cost=state.cost if state.rounds or state.cost or self.setup.profile.pricing else None,
            tool_calls=[call.copy() for call in tool_calls],
            dumps=partial(encode, state),
            run=self if resumable else None,
        )

    def check_resumption(
        self,
        waiting: Sequence[ToolCall],
        decisions: Mapping[str, Decision],
        messages: Sequence[Message],
    ) -> None:
        """Raise if `decide` cannot take these. It reads no state, which a rival may be changing."""
        check_decisions(waiting, decisions)
        history_rules.validate(messages)
        check_content(self.setup.model, self.setup.profile, messages)

    def decide(self, decisions: Mapping[str, Decision], messages: Sequence[Message]) -> None:
        self.calls.decide(decisions)
        self.state.queued += tuple(messages)

    @property
    def _rounds_left(self) -> int:
        return self.setup.max_rounds + self.state.repairs - self.state.rounds

    def _round(self) -> Round:
        """The coming round; or, while calls are open, the round that made them."""
        state = self.state
        number, messages = state.rounds, state.messages
        if state.calls:
            number, messages = number - 1, messages[:-1]
        return Round(number, tuple(messages), state.usage, state.cost, self.context)
