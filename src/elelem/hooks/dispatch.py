"""Gives an event to the hooks that match it, and reports what they said or why they failed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from elelem.base.text import clip
from elelem.hooks.config import TOOL_EVENTS, Hook
from elelem.hooks.placement import is_confined
from elelem.hooks.replies import Reply, reply_to
from elelem.hooks.running import Ended, HookRunner
from elelem.hooks.tool_uses import ToolUse
from elelem.hooks.transcript import transcript
from elelem.host.consent import binds
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.rules import Rule
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.host.turn.recorder import Recording

MAX_TEXT = 10_000  # characters of one reason, message or piece of context
_MODES = {"ask": "default", "edits": "acceptEdits", "yes": "bypassPermissions", "plan": "plan"}
_AFTER_A_TURN = ("PreCompact", "PostCompact", "SessionStart", "SessionEnd")
_NOT_AROUND_CHANGES = ("PreToolUse", "PermissionRequest", "Notification", "SessionEnd")


class Dispatcher:
    def __init__(self, session: Session, hooks: Sequence[Hook]) -> None:
        self.session = self.top = session
        while self.top.parent:
            self.top = self.top.parent
        self._hooks, self._runner = hooks, HookRunner(session)
        self.coming_prompt: str | None = None
        self._reported: set[str] = set()

    def has(self, *events: str) -> bool:
        return any(hook.event in events for hook in self._hooks)

    def matching(
        self, event: str, names: Sequence[str], use: ToolUse | None = None
    ) -> Iterator[Hook]:
        """A command that several files or groups name runs once."""
        seen = set()
        for hook in self._hooks:
            key = hook.command, hook.folder.is_users or hook.folder.path.parent
            if hook.event != event or key in seen or not any(map(hook.matches, names)):
                continue
            if not (use and hook.only_if) or any(self._fits(rule, use) for rule in hook.only_if):
                seen.add(key)
                yield hook

    async def fire(self, event: str, name: str = "", /, **fields: Any) -> list[Reply]:
        return [await self.run(hook, fields) for hook in self.matching(event, [name])]

    async def run(self, hook: Hook, fields: dict[str, Any], use: ToolUse | None = None) -> Reply:
        session = self.session
        confined = is_confined(hook, self._runner.writable)
        given = self.without_keys(self._common(hook) | fields)
        lines = [] if hook.event in TOOL_EVENTS else transcript(session.conversation)
        history = b"".join(msgspec.json.encode(self.without_keys(each)) + b"\n" for each in lines)
        # The sandbox tells undo what a hook writes. Outside it, the project has to be scanned.
        only_read = use is not None and use.access.kind in ("read", "network")
        scan = not (confined or only_read or hook.event in _NOT_AROUND_CHANGES)
        async with self._recording(hook), session.changing(scan=scan):
            ended = await self._runner.run(hook, given, history, confined=confined)
        reply = reply_to(hook.event, ended.status, ended.stdout, ended.stderr)
        if not hook.may_decide:
            reply = Reply(context=reply.context, message=reply.message, problem=reply.problem)
        for name in ("reason", "context", "message", "stop", "updated_output"):
            if text := getattr(reply, name):
                text = await session.without_secrets(hook.command, text)
                setattr(reply, name, text if name == "updated_output" else clip(text, MAX_TEXT))
        await self._report(hook, ended, reply, confined=confined)
        if reply.choice == "deny":
            reply.reason = reply.reason or f"The {hook} gave no reason."
        return reply

    def without_keys(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.without_keys(name): self.without_keys(each) for name, each in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.without_keys(each) for each in value]
        if isinstance(value, str):
            return self.session.host.redact(value).encode(errors="replace").decode()
        return value

    def pass_on(self, event: str, replies: Sequence[Reply]) -> None:
        """Give the model their context, and end the turn if one of them says so."""
        for reply in replies:
            if reply.context:
                self.session.hooks.tell_model(f"a {event} hook adds this.\n{reply.context}")
            if reply.stop:
                for session in {self.session, self.top}:
                    with contextlib.suppress(HostError):  # no turn is running
                        session.block(f"a {event} hook ended the turn: {reply.stop}")

    def tell(self, text: str, *, warning: bool = True) -> None:
        self.top.emit(Notice(text, "warning" if warning else "info"))

    def close(self) -> None:
        self._runner.close()

    def _recording(self, hook: Hook) -> Recording:
        """In a turn, any recording joins it. Outside, a hook's changes go with the nearest turn."""
        conversation, recording = self.top.conversation, self.session.recording
        if self.coming_prompt is not None:
            return recording(self.coming_prompt, conversation.next_turn_id)
        if (
            hook.event in _AFTER_A_TURN
            and conversation.turn_id not in self.top.host.changes.undone()
        ):
            return recording(conversation.latest_prompt, conversation.turn_id)
        return recording(f"the {hook}")

    def _fits(self, rule: str, use: ToolUse) -> bool:
        workspace = self.session.workspace
        return any(binds(Rule.parse(rule), name, use.access, workspace) for name in use.names)

    def _common(self, hook: Hook) -> dict[str, Any]:
        session = self.session
        agent = {"agent_id": session.id, "agent_type": agent_type(session)}
        return {
            "session_id": self.top.conversation.id,
            "cwd": str(session.workspace.cwd),
            "permission_mode": _MODES[session.mode],
            "hook_event_name": hook.event,
            **(agent if session.parent else {}),
        }

    async def _report(self, hook: Hook, ended: Ended, reply: Reply, *, confined: bool) -> None:
        if reply.message:
            self.tell(reply.message, warning=False)
        has_failed = ended.status not in (0, 2)
        if not (has_failed or reply.problem or ended.notes):
            return
        said = await self.session.without_secrets(hook.command, ended.stderr[-2000:])
        parts = [
            reply.problem,
            clip(" ".join(said.split()), 400),
            *(f"[{each}]" for each in ended.notes),
        ]
        status = f" with exit status {ended.status}" if ended.status else ""
        outcome = f"failed{status}" if has_failed else "did not do all that it meant to"
        where = " in the sandbox" if confined and self.session.settings.sandbox else ""
        details = one_line(" ".join(filter(None, parts)), 1000) or "it printed nothing"
        text = self.session.host.redact(f"The {hook} {outcome}{where}: {details}")
        if has_failed or text not in self._reported:
            self.tell(text)
        self._reported.add(text)


def agent_type(session: Session) -> str:
    return str(session.shared.get("agent_type", "general-purpose"))
