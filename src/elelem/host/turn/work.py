"""A turn's work: the engine's loop, with saving, steering, compaction and the check around it."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from elelem.base.text import clip
from elelem.engine import events
from elelem.engine.decisions import Decision
from elelem.engine.errors import ContextExceeded, ElelemError, ProviderError
from elelem.engine.hooks import Checkpoint
from elelem.engine.messages import Message
from elelem.engine.options import Round
from elelem.engine.request import Request
from elelem.engine.response import Response
from elelem.engine.tool_context import ToolContext
from elelem.engine.usage import Usage
from elelem.host.events import (
    CheckFinished,
    CheckStarted,
    MessageSaved,
    Notice,
    ReplyDiscarded,
    Status,
    ToolOutput,
    TurnResult,
)
from elelem.host.turn.limits import LimitReached, Limits

if TYPE_CHECKING:
    from elelem.host.session import Session

_RELAYED = (
    events.RoundStarted,
    events.Retrying,
    events.TextDelta,
    events.ReasoningDelta,
    events.AssistantMessage,
)
_CUT_SHORT: dict[str | None, str] = {
    "length": "The model's reply hit its length limit.",
    "content_filter": "The provider refused to give a reply.",
}
_MAX_RECOVERIES = 3  # in a row, from overflows and from replies that broke off
_CHECK_OUTPUT_CHARACTERS = 8000


class Work:
    def __init__(
        self,
        session: Session,
        *,
        into: Any = None,
        check: str | None = None,
        within: ToolContext | None = None,
    ) -> None:
        self._session, self._into, self._within = session, into, within
        self.call_id = within.call.id if within else ""  # of the call that a sub-agent serves
        self._check = check or (None if session.parent else session.settings.check)
        self._limits, self._usage = Limits(session), Usage()
        self._history = list(session.conversation.messages)
        self._started: set[str] = set()
        self._recoveries, self._may_compact = 0, True
        self._response: Response[Any] | None = None
        self._check_passed: bool | None = None

    async def run(self, decisions: Mapping[str, Decision] | None) -> TurnResult:
        """Work until the model is done and the check agrees, or something stops it."""
        session, retries_left = self._session, self._session.settings.check_retries
        await session.prepare()
        request = self._request()
        try:
            while True:
                response = await self._until_it_stops(request, decisions)
                decisions = None
                if response.tool_calls:
                    session.conversation.save()  # a pause is never there without its flags
                    session.conversation.set_pause(response.dumps())
                    return self.result("waiting")
                if session.steering:
                    continue
                if not self._check or await self._passes(self._check, retries_left):
                    return self.result("done")
                if not retries_left:
                    return self.result("check_failed", f"the check still fails: {self._check}")
                retries_left -= 1
        except LimitReached as limit:
            failing = self._check_passed is False
            return self.result("check_failed" if failing else "stopped", str(limit))

    def result(self, status: Status, reason: str = "") -> TurnResult:
        session, response = self._session, self._response
        answer = response if response and status in ("done", "check_failed") else None
        waiting = response.tool_calls if response and status == "waiting" else ()
        return TurnResult(
            status=status,
            reason=reason,
            text=answer.text if answer else "",
            value=answer.value if answer else None,
            waiting=tuple(map(session.gate.question, waiting)),
            check_passed=self._check_passed,
            rounds=self._limits.rounds,
            usage=self._usage,
            conversation=session.conversation.id,
        )

    def _request(self) -> Request:
        session, system = self._session, self._session.system_prompt()
        session.window.measure(self._history, system)
        request = session.bare_request().replace(system=system).replace(**session.options)
        for kind in _RELAYED:
            request = request.on(kind, session.emit)
        # After the plugins' options, so that none of them can go around consent or saving.
        return request.on(events.RoundFinished, self._round_finished).replace(
            tool_provider=lambda round: session.gate.tools(),
            auto_tools=True,
            review=session.gate.review,
            before_round=self._before_round,
            checkpoint=self._save,
        )

    async def _until_it_stops(
        self, request: Request, decisions: Mapping[str, Decision] | None
    ) -> Response[Any]:
        """One run of the engine, begun again after a failure that the agent can get over."""
        while True:
            try:
                response = self._response = await self._launch(request, decisions)
            except ProviderError as error:
                if error.partial is None:
                    raise
                decisions, self._history = None, _as_history(error.partial.messages)
                streamed = any(each.streamed for each in error.partial.failures[-1:])
                await self._recover(error, streamed=streamed)
                continue
            self._history = _as_history(response.messages)
            if warning := _CUT_SHORT.get(response.finish_reason):
                self._session.emit(Notice(warning, "warning"))
            return response

    async def _launch(
        self, request: Request, decisions: Mapping[str, Decision] | None
    ) -> Response[Any]:
        conversation = self._session.conversation
        if decisions is not None and conversation.pause:
            paused = request.loads(conversation.pause, self._into)
            conversation.set_pause(None)  # claimed: after a crash the calls do not run again
            return await paused.aresume(decisions)
        if self._within:
            return await self._within.arun(request, None, into=self._into, history=self._history)
        if self._into is None:
            return await request.arun(history=self._history)
        return await request.arun_into(None, self._into, history=self._history)

    async def _recover(self, error: ProviderError, *, streamed: bool) -> None:
        self._recoveries += 1
        if self._recoveries > _MAX_RECOVERIES:
            raise error
        if isinstance(error, ContextExceeded):
            self._session.window.learn(error)
            try:
                self._history = await self._session.window.make_room(self._history)
            except ElelemError as failure:
                raise ContextExceeded(
                    f"the conversation does not fit {self._session.model}, and compacting it "
                    f"failed ({failure}); shorten the prompt, or use a model with a larger window"
                ) from error
        elif streamed and error.transient:  # `Retry` never repeats what was delivered, but we may
            self._session.emit(ReplyDiscarded(str(error)))
            await asyncio.sleep(0.1 * self._recoveries)
        else:
            raise error

    async def _before_round(self, round: Round) -> Sequence[Message] | None:
        session = self._session
        session.gate.something_waits = False
        if self._within and not self._limits.rounds:  # its history may have come out of a pause
            session.window.measure(round.messages)
        remark = self._limits.check()
        added = [Message.user(remark)] if remark else []
        while session.steering:
            added.append(session.steering.popleft())
        for message in added:
            self._add(message)
        messages = [*round.messages, *added] if added else None
        if self._may_compact and session.window.nearly_full and len(round.messages) > 1:
            try:
                messages = await session.window.make_room(messages or round.messages)
                self._may_compact = not session.window.nearly_full
            except ElelemError as error:
                self._may_compact = False
                session.emit(Notice(f"Could not compact the conversation: {error}", "warning"))
        return messages

    def _save(self, checkpoint: Checkpoint) -> None:
        session, call, message = self._session, checkpoint.call, checkpoint.message
        shown = call and session.toolbox.canonical(call)
        if checkpoint.stage == "tool_start" and call:
            session.conversation.mark_started(call)
        elif message:
            self._add(message)
        if shown and shown.id not in self._started:
            self._started.add(shown.id)
            session.emit(events.ToolStarted(shown))
        if shown and message:
            self._started.remove(shown.id)
            self._limits.note_result(shown, message)
            self._save_cwd()
            result = checkpoint.result
            assert result
            session.emit(events.ToolFinished(shown, result))

    def _save_cwd(self) -> None:
        """At once, or after a kill the model would be wrong about where its paths start."""
        session = self._session
        cwd, state = session.workspace.display(session.workspace.cwd), session.conversation.state
        if not session.parent and cwd != state.get("cwd", "."):
            state["cwd"] = cwd
            session.conversation.save()

    def _add(self, message: Message) -> None:
        [message] = _as_history([message])
        if not self._within:  # a sub-agent's history is kept in its parent's pause
            self._session.conversation.add(message)
        self._session.window.add(message)
        self._session.emit(MessageSaved(message))

    def _round_finished(self, round: events.RoundFinished) -> None:
        self._recoveries = 0
        self._limits.rounds += 1
        self._usage += round.usage
        self._session.window.correct(round)
        self._session.account(round)
        self._session.emit(round)

    async def _passes(self, command: str, retries_left: int) -> bool:
        session = self._session
        session.emit(CheckStarted(command))
        async with session.changing():
            result = await session.shell.run(
                command,
                timeout=session.settings.check_timeout,
                read_only=session.consent.plan,
                cwd=session.workspace.root,
                on_output=lambda text: session.emit(ToolOutput(None, text)),
            )
        self._check_passed = result.ok
        session.emit(CheckFinished(command, result, retries_left))
        if not result.ok and retries_left:
            output = clip(result.describe(), _CHECK_OUTPUT_CHARACTERS)
            told = f"The check `{command}` failed:\n{output}\nFix the cause, not the check."
            self._history.append(Message.user(told))
            self._add(self._history[-1])
        return result.ok


def _as_history(messages: Sequence[Message]) -> list[Message]:
    """The engine would drop injected messages from a history, and so move the cached prefix."""
    return [replace(each, injection=None) if each.injection else each for each in messages]
