"""One turn: the engine's loop, with saving, steering, compaction and the check around it."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from elelem.base.long_work import reporting_to
from elelem.base.threads import to_the_end
from elelem.engine import events
from elelem.engine.decisions import Allow, Answer, Ask, Decision, Deny
from elelem.engine.errors import ElelemError, ProviderError, ResponseTruncated
from elelem.engine.hooks import Checkpoint
from elelem.engine.messages import Message, ToolCall
from elelem.engine.options import Round
from elelem.engine.request import Request
from elelem.engine.response import Response
from elelem.engine.tool_context import ChildPaused, ToolContext
from elelem.engine.usage import Usage
from elelem.host.errors import HostError, LimitReached
from elelem.host.events import (
    MessageSaved,
    Notice,
    ReplyDiscarded,
    Status,
    TurnFinished,
    TurnResult,
    TurnStarted,
)
from elelem.host.plugin_faults import call_plugin_hook
from elelem.host.recovery.endings import Ending
from elelem.host.recovery.recovery import Recovery
from elelem.host.resumed_model import note_answer
from elelem.host.setup_additions import BeforeDone
from elelem.host.store.database import waiting_at_most
from elelem.host.text import one_line
from elelem.host.turn.limits import Limits
from elelem.host.turn.parts import TurnParts
from elelem.host.turn.saving import STORAGE_FAILURES
from elelem.host.turn.user_request import note_objection

if TYPE_CHECKING:
    from elelem.host.turn.check import TurnCheck

Decisions = Mapping[str, Decision] | None

_RELAYED = (
    events.RoundStarted,
    events.Retrying,
    events.TextDelta,
    events.ReasoningDelta,
    events.AssistantMessage,
)


class _Blocked(HostError):
    """Ends the engine's run between rounds, where the history is whole."""


class RunningTurn:
    """`into` asks for a typed value. `within` is the call that a sub-agent's turn serves."""

    def __init__(
        self, parts: TurnParts, *, check: TurnCheck | None, into: Any, within: ToolContext | None
    ) -> None:
        self._parts, self._check, self._into, self._within = parts, check, into, within
        self._conversation, self._window, self._emit = parts.conversation, parts.window, parts.emit
        self._id, self._saver = parts.conversation.turn_id, parts.saver
        self._task = asyncio.current_task()
        self._can_be_cancelled, self._cancelled = True, False
        self._limits, self._usage = Limits(parts.settings, parts.model), Usage()
        self._history = list(parts.conversation.messages)
        self._started: set[str] = set()
        self._recovery = Recovery(parts, self._add)
        self._ending = Ending(parts.emit, is_typed=into is not None)
        self._response: Response[Any] | None = None
        self._note: Message | None = None  # of the check, for the next round

    def cancel(self) -> None:
        """Any thread may call this."""

        def cancel_on_its_loop() -> None:
            if self._task and self._can_be_cancelled and not self._cancelled:
                self._cancelled = True
                self._task.cancel()

        if self._task:
            self._task.get_loop().call_soon_threadsafe(cancel_on_its_loop)

    async def take(self, prompt: Message | None, decisions: Decisions) -> TurnResult:
        """However the turn ends, its changes are recorded and `TurnFinished` is announced."""
        with reporting_to(lambda text: self._emit(Notice(text))):
            return await self._take(prompt, decisions)

    async def _take(self, prompt: Message | None, decisions: Decisions) -> TurnResult:
        result = self._result("interrupted")
        if self._within:
            self._parts.tool_calls.restore_folder(self._within.call.id)
        try:
            text = prompt.text if prompt else ""
            self._emit(TurnStarted(text))
            label = text or self._conversation.latest_prompt
            async with self._parts.resources.recording(label, self._id):
                try:
                    result = await self._work(decisions, has_new_prompt=prompt is not None)
                    await self._saver.catch_up()
                finally:
                    self._can_be_cancelled = False
                    self._parts.resources.repair()
                    if self._check:
                        await self._check.end()
        except asyncio.CancelledError:
            work_had_ended = result.status != "interrupted"  # then its own result stands
            if not work_had_ended:
                result = self._result("interrupted")  # made anew, to count the rounds so far
            if not (self._cancelled and self._task and self._task.uncancel() == 0):
                raise  # somebody other than `cancel` wants the whole task to end
        except ChildPaused:
            if self._within:
                self._parts.tool_calls.save_folder(self._within.call.id)
            result = self._result("waiting")
            raise
        except Exception as error:
            if result.status == "interrupted" or not isinstance(error, STORAGE_FAILURES):
                result = self._result("failed", str(error))
                raise
            self._saver.note_lost("the record of changed files", error)  # the work had ended
        finally:
            self._can_be_cancelled, self._parts.tool_calls.blocked = False, None
            result = await self._report(result, is_resumed=prompt is None)
        return result

    async def _work(self, decisions: Decisions, *, has_new_prompt: bool) -> TurnResult:
        """Work until the model is done and no hook objects, or something stops it."""
        request = await self._request()
        self._limits.take_over(self._conversation.state.get("pending", {}))
        if self._check:
            self._note = await self._check.begin(has_new_prompt=has_new_prompt)
        objections = Counter[int]()  # each hook, by its id, gets `check_retries` more tries
        try:
            while True:
                response = await self._until_it_stops(request, decisions)
                decisions = None
                if response.tool_calls:
                    return await self._pause(response)
                if self._parts.steering:
                    continue
                if self._ending.admits_failure or not (objected := await self._first_objection()):
                    return self._done()
                hook, objection = objected
                objections[id(hook)] += 1
                if objections[id(hook)] > getattr(
                    hook, "retries", self._parts.settings.check_retries
                ):
                    return self._given_up(hook, objection)
                note_objection(self._conversation, objection)
                self._history.append(Message.user(objection))
                self._add(self._history[-1])
        except _Blocked as blocked:
            return self._result("blocked", str(blocked))
        except LimitReached as limit:
            return self._result("check_failed" if self._check_fails else "stopped", str(limit))

    def _done(self) -> TurnResult:
        if self._check and self._check.obstacle:
            reason = f"the change could not be judged: {self._check.obstacle}"
            self._emit(Notice(f"There is no verdict, because {reason}", "warning"))
            return self._result("check_failed", reason)
        if self._ending.admits_failure:
            said = self._ending.text
            return replace(self._result("blocked", one_line(said, 300)), text=said)
        return self._result("done")

    async def _pause(self, response: Response[Any]) -> TurnResult:
        self._limits.hand_over(self._conversation.state.setdefault("pending", {}))
        await self._saver.pause(response.dumps(), response.tool_calls)
        result = self._result("waiting")
        for question in result.waiting:
            self._parts.questions.asked(question)
        return result

    async def _first_objection(self) -> tuple[BeforeDone, str] | None:
        """The check comes last, so that it judges whatever the other hooks have changed."""
        hooks = list(self._parts.before_done)
        if self._check:
            hooks.append(self._check)
        for hook in hooks:
            if objection := await call_plugin_hook("before_done", hook, self._result("done")):
                return hook, str(objection)
        return None

    @property
    def _check_fails(self) -> bool:
        return bool(self._check and self._check.proof and not self._check.proof.ok)

    def _given_up(self, hook: BeforeDone, objection: str) -> TurnResult:
        if self._check and hook is self._check:
            is_suspect = self._check.proof and self._check.proof.verdict == "suspect"
            why = (
                "the check passes, but is still suspect" if is_suspect else "the check still fails"
            )
            return self._result("check_failed", f"{why}: {self._check.command}")
        return self._result("stopped", f"a plugin still objects: {one_line(objection)}")

    def _result(self, status: Status, reason: str = "") -> TurnResult:
        response = self._response
        answer = response if response and status in ("done", "check_failed") else None
        waiting = response.tool_calls if response and status == "waiting" else ()
        proof = self._check.proof if self._check else None
        if self._check and self._check.is_outdated and status == "blocked":
            proof = None  # the model may have undone what was suspect before it gave up
        return TurnResult(
            status=status,
            reason=reason,
            text=self._ending.text if answer else "",
            value=answer.value if answer else None,
            waiting=tuple(map(self._parts.tool_calls.question, waiting)),
            check_passed=proof.ok if proof else None,
            proof=proof,
            rounds=self._limits.rounds,
            usage=self._usage,
            cost=self._limits.cost,
            conversation=self._conversation.id,
        )

    async def _report(self, result: TurnResult, *, is_resumed: bool) -> TurnResult:
        """Save the conversation's state, and announce the result with the files that changed."""

        async def add_changes() -> None:
            nonlocal result
            recorder = self._parts.resources.recorder
            try:
                with waiting_at_most(0) if result.status == "interrupted" else nullcontext():
                    changed = await recorder.changes_of(self._id, is_resumed=is_resumed)
                result = replace(result, changes=changed.files, notes=changed.notes)
            except (*STORAGE_FAILURES, HostError) as error:
                self._saver.note_lost("the record of changed files", error)
                result = replace(result, notes=("Which files changed is not known.",))

        try:
            self._note_cwd()
            if result.status != "waiting" and not self._conversation.pause:
                self._conversation.state.pop("pending", None)
            if result.proof:
                self._saver.add_proof(result.proof)
            self._saver.save_state()
            await to_the_end(add_changes())
            if not self._within:
                notes = *result.notes, *self._parts.resources.notes_on_hosts()
                result = replace(result, notes=notes)
            if result.status != "interrupted":
                await self._saver.catch_up()
        except ElelemError as error:
            if result.status != "failed":  # after a failure, the first error is the one to report
                result = self._result("failed", str(error))
                raise
        finally:
            if warning := self._saver.warning():
                self._emit(Notice(warning, "warning"))
            self._emit(TurnFinished(result))  # in the turn's own task, where its exception shows
        return result

    # Running the engine.

    async def _request(self) -> Request:
        tool_calls = self._parts.tool_calls
        request = await self._parts.make_request(self._recovery.around)
        self._recovery.measure(self._history)
        request = request.on(events.Retrying, self._discard_broken_reply)
        for kind in _RELAYED:
            request = request.on(kind, self._emit)
        # After the plugins' options, so that none of them can go around consent or saving.
        return request.on(events.RoundFinished, self._round_finished).replace(
            tool_provider=lambda round: tool_calls.tools(),
            auto_tools=True,
            review=self._review,
            before_round=self._before_round,
            checkpoint=self._on_checkpoint,
        )

    async def _until_it_stops(self, request: Request, decisions: Decisions) -> Response[Any]:
        """Run the engine, and again after a failure or a reply that is no answer."""
        while True:
            try:
                response = self._response = await self._launch(request, decisions)
            except (ProviderError, ResponseTruncated) as error:
                if error.partial is None:
                    raise
                response = error.partial
                if isinstance(error, ProviderError):
                    decisions, history = None, _as_history(response.messages)
                    self._history = await self._recovery.history_after(error, history)
                    continue
            decisions, self._history = None, _as_history(response.messages)
            if response.tool_calls:
                return response
            toolbox = self._parts.tool_calls.toolbox
            tools = {each.tool.name: each.tool.schema.get("properties", ()) for each in toolbox}
            if (objection := self._ending.objection(response, tools)) is None:
                return response
            self._history.append(objection)
            self._add(objection)

    async def _launch(self, request: Request, decisions: Decisions) -> Response[Any]:
        conversation = self._conversation
        if decisions is not None and conversation.pause:
            paused = request.loads(conversation.pause, self._into)
            conversation.set_pause(None)  # claimed: after a crash the calls do not run again
            return await paused.aresume(decisions)
        if self._within:
            return await self._within.arun(request, None, into=self._into, history=self._history)
        if self._into is None:
            return await request.arun(history=self._history)
        return await request.arun_into(None, self._into, history=self._history)

    # The engine's hooks.

    async def _before_round(self, round: Round) -> Sequence[Message] | None:
        if self._recovery.is_trying_a_summary:  # the same round again, so it has had all this
            return None
        self._parts.tool_calls.something_waits = False
        if (reason := self._parts.tool_calls.blocked) is not None:
            raise _Blocked(reason)
        if self._within and not self._limits.rounds:  # its history may have come out of a pause
            self._recovery.measure(round.messages)
        remark = self._limits.check()
        added = [Message.user(remark)] if remark else []
        if self._note:
            added.append(self._note)
            self._note = None
        added += await self._parts.hooks.for_a_round(self._parts.steering, self._emit)
        for message in added:
            self._add(message)
        await self._saver.catch_up()
        messages = [*round.messages, *added] if added else None
        if len(round.messages) > 1:
            return await self._recovery.compacted_if_full(messages or round.messages) or messages
        return messages

    async def _review(self, call: ToolCall) -> Allow | Deny | Answer | Ask:
        await self._saver.catch_up()
        return await self._parts.tool_calls.review(call)

    def _on_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Save what has happened, and only then announce a call's start or its result."""
        call, message = checkpoint.call, checkpoint.message
        shown = call and self._parts.tool_calls.toolbox.canonical(call)
        if checkpoint.stage == "tool_start" and call:
            self._saver.mark_started(call)
        elif message:
            self._add(message)
        if shown and shown.id not in self._started:
            self._started.add(shown.id)
            if not self._parts.tool_calls.looks.take_announcement(shown.id):
                self._emit(events.ToolStarted(shown))
        if shown and message:
            self._started.remove(shown.id)
            self._limits.note_result(shown, message)
            if self._note_cwd():  # saved at once, or after a kill the model's paths would be wrong
                self._saver.save_state()
            assert checkpoint.result
            self._emit(events.ToolFinished(shown, checkpoint.result))

    def _discard_broken_reply(self, event: events.Retrying) -> None:
        if event.failure.streamed:
            self._emit(ReplyDiscarded(event.failure.error))

    def _round_finished(self, round: events.RoundFinished) -> None:
        if round.call_count:
            self._ending.start_over()
        self._limits.rounds += 1
        self._usage += round.usage
        note_answer(self._conversation)
        self._recovery.note_round(round)
        self._emit(round)

    def _note_cwd(self) -> bool:
        """Put the current folder in the conversation's state. True if it has changed."""
        workspace, state = self._parts.workspace, self._conversation.state
        before = state.get("cwd", ".")
        state["cwd"] = workspace.display(workspace.cwd)
        return bool(state["cwd"] != before)

    def _add(self, message: Message) -> None:
        [message] = _as_history([message])
        if not self._within:  # a sub-agent's history is kept in its parent's pause
            self._saver.add(message)
        self._window.add(message)
        self._emit(MessageSaved(message))


def _as_history(messages: Sequence[Message]) -> list[Message]:
    """The engine would drop injected messages from a history, and so move the cached prefix."""
    return [replace(each, injection=None) if each.injection else each for each in messages]
