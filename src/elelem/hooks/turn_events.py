"""The hooks at the start and the end of a conversation, a turn and a compaction."""

from __future__ import annotations

from collections.abc import Sequence

from elelem.engine.messages import Message
from elelem.hooks.dispatch import Dispatcher, agent_type
from elelem.hooks.replies import Reply
from elelem.host.errors import HostError
from elelem.host.events import TurnResult

_STARTED = "hooks.started"  # the conversation's id. It outlives a reload.


class TurnEvents:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._session = dispatcher, dispatcher.session
        self._toolbox = self._session.toolbox

    def install(self) -> None:
        session = self._session
        session.hooks.before_prompt(self._prompt)
        session.hooks.before_compaction(self._before_compaction)
        session.hooks.after_compaction(self._after_compaction)
        session.before_turn(self._start).before_done(_Stop(self._dispatcher)).on_close(self._close)

    async def _start(self) -> None:
        session = self._session
        earlier, now = session.shared.get(_STARTED), session.conversation.id
        if earlier == now:
            return
        session.shared[_STARTED] = now
        if session.parent:
            await self._tell("SubagentStart", agent_type(session))
            return
        source = "resume" if session.conversation.messages else "clear" if earlier else "startup"
        if earlier:
            await self._tell("SessionEnd", source, reason=source, session_id=earlier)
        await self._tell("SessionStart", source, source=source, model=session.model)

    async def _prompt(self, prompt: Message) -> None:
        if self._session.parent:
            return
        self._dispatcher.coming_prompt = prompt.text
        try:
            await self._start()
            replies = await self._dispatcher.fire("UserPromptSubmit", prompt=prompt.text)
        finally:
            self._dispatcher.coming_prompt = None
        if why := _refusal(replies):
            raise HostError(f"a UserPromptSubmit hook refused the prompt: {why}")
        self._dispatcher.pass_on("UserPromptSubmit", replies)

    async def _before_compaction(self, is_manual: bool, focus: str) -> None:
        trigger = "manual" if is_manual else "auto"
        fire = self._dispatcher.fire
        why = _refusal(
            await fire("PreCompact", trigger, trigger=trigger, custom_instructions=focus)
        )
        if why and is_manual:
            raise HostError(f"a PreCompact hook refused the compaction: {why}")
        if why:
            self._dispatcher.tell(f"A PreCompact hook objects, but the context is full: {why}")

    async def _after_compaction(self, is_manual: bool) -> None:
        trigger = "manual" if is_manual else "auto"
        await self._tell("PostCompact", trigger, trigger=trigger)
        if self._session.parent is None:
            await self._tell("SessionStart", "compact", source="compact", model=self._session.model)

    async def _close(self) -> None:
        session = self._session
        is_reloading = session.toolbox is not self._toolbox
        try:
            if _STARTED in session.shared and not (session.parent or is_reloading):
                reason = "prompt_input_exit" if session.input.interactive else "other"
                await self._tell("SessionEnd", reason, reason=reason)
        finally:
            self._dispatcher.close()

    async def _tell(self, event: str, name: str, /, **fields: object) -> None:
        """For the events that a hook cannot refuse."""
        replies = await self._dispatcher.fire(event, name, **fields)
        if event in ("SessionStart", "SubagentStart"):
            self._dispatcher.pass_on(event, replies)
        if why := _refusal(replies):
            self._dispatcher.tell(f"A {event} hook says: {why}")


class _Stop:
    retries = 8

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._session = dispatcher, dispatcher.session

    async def __call__(self, result: TurnResult) -> str | None:
        session = self._session
        event = "SubagentStop" if session.parent else "Stop"
        pending = session.conversation.state.setdefault("pending", {})  # kept while the turn waits
        replies = await self._dispatcher.fire(
            event,
            agent_type(session),
            stop_hook_active="stop_hook" in pending,
            last_assistant_message=result.text,
        )
        if stop := next((reply.stop for reply in replies if reply.stop), None):
            self._dispatcher.tell(f"A {event} hook ended the turn: {stop}", warning=False)
        elif why := _refusal(replies):
            pending["stop_hook"] = {}
            return f"A {event} hook says that the work is not finished:\n{why}"
        return None


def _refusal(replies: Sequence[Reply]) -> str:
    reasons = (reply.stop or (reply.choice == "deny" and reply.reason) for reply in replies)
    return "\n".join(reason for reason in reasons if reason)
