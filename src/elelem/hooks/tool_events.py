"""The hooks around a tool call."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from elelem.engine.decisions import Allow, Ask, Deny
from elelem.engine.messages import ToolCall
from elelem.hooks.config import Hook
from elelem.hooks.dispatch import Dispatcher
from elelem.hooks.replies import Reply
from elelem.hooks.tool_uses import ToolUse, updated, uses_in
from elelem.host.toolbox import EditableResult
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files

_SHOWN_DIFF = 4_000  # characters


class ToolEvents:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._session = dispatcher, dispatcher.session

    def install(self) -> None:
        toolbox, has = self._session.toolbox, self._dispatcher.has
        if has("PreToolUse"):
            toolbox.before(self._before)
        if has("PermissionRequest", "Notification"):
            toolbox.before_question(self._before_question)
        if has("PostToolUse", "PostToolUseFailure"):
            toolbox.after(self._after)

    async def _before(self, call: ToolCall) -> Allow | Ask | Deny | None:
        return await self._decide("PreToolUse", call)

    async def _before_question(self, call: ToolCall, may_allow: bool) -> Allow | Ask | Deny | None:
        decision = await self._decide("PermissionRequest", call)
        if not (isinstance(decision, Deny) or (may_allow and isinstance(decision, Allow))):
            tool = uses_in(call, self._session)[0].names[0]
            await self._dispatcher.fire(
                "Notification",
                "permission_prompt",
                notification_type="permission_prompt",
                title="elelem",
                message=f"elelem needs your permission to use {tool}",
            )
        return decision

    async def _decide(self, event: str, call: ToolCall) -> Allow | Ask | Deny | None:
        """Any refusal or question stands. A patch is allowed only if each of its files is."""
        dispatcher, choices = self._dispatcher, list[set[str]]()
        for use in uses_in(call, self._session):
            choices.append(set())
            for hook in list(dispatcher.matching(event, use.names, use)):
                reply = await dispatcher.run(hook, _fields(hook, call, use), use)
                dispatcher.pass_on(event, [reply])
                if reply.choice == "deny" or reply.stop:
                    return Deny(f"Refused by a {event} hook: {reply.stop or reply.reason}")
                if reply.choice == "ask" and reply.reason:
                    dispatcher.tell(f"A {event} hook asks: {reply.reason}", warning=False)
                if reply.updated_input:
                    sent = dispatcher.without_keys(use.input)
                    arguments = dict(updated(call, use, sent, reply.updated_input))
                    call.arguments.clear()
                    call.arguments.update(arguments)
                    use = uses_in(call, self._session)[0] if use.is_whole_call else use
                choices[-1].add(reply.choice)
        if any("ask" in each for each in choices):
            return Ask()
        return Allow() if all("allow" in each for each in choices) else None

    async def _after(self, call: ToolCall, result: EditableResult) -> None:
        event = "PostToolUseFailure" if result.is_error else "PostToolUse"
        if not self._dispatcher.has(event):
            return
        for use in uses_in(call, self._session):
            hooks = list(self._dispatcher.matching(event, use.names, use))
            if not hooks or (use.file and not (result.is_error or use.file.exists())):
                continue
            outcome = _outcome(use, result)
            async with self._telling_of_changes(use.file, result):
                for hook in hooks:
                    reply = await self._dispatcher.run(
                        hook, _fields(hook, call, use) | outcome, use
                    )
                    self._take(event, reply, result)

    def _take(self, event: str, reply: Reply, result: EditableResult) -> None:
        if reply.updated_output is not None:
            result.text = reply.updated_output
        for said in filter(None, (reply.choice == "deny" and reply.reason, reply.context)):
            result.text += f"\n[A {event} hook says: {said}]"
        self._dispatcher.pass_on(event, [Reply(stop=reply.stop)])

    @contextlib.asynccontextmanager
    async def _telling_of_changes(
        self, file: Path | None, result: EditableResult
    ) -> AsyncIterator[None]:
        """A formatter has the last word, and the model's next edit must start from that."""
        files = Files(self._session.workspace, self._session.seen)
        before = _content(files, file)
        yield
        if file is None or before is None or (after := _content(files, file)) == before:
            return
        name = files.workspace.display(file)
        diff = Change(file, name, before, after, "").diff()
        if after is None or len(diff) > _SHOWN_DIFF:
            result.text += f"\n[A hook then changed {name}. Read it before you change it again.]"
            return
        result.text += f"\n[A hook then changed {name}:]\n{diff}"
        with contextlib.suppress(WorkspaceError):
            files.require_as_seen(file, before)
            files.read(str(file), limit=1)


def _content(files: Files, file: Path | None) -> bytes | None:
    try:
        return files.content(str(file), file) if file else None
    except WorkspaceError:
        return None


def _fields(hook: Hook, call: ToolCall, use: ToolUse) -> dict[str, Any]:
    is_by_old_name = "Task" in use.names and not hook.matches(use.names[0])
    name = "Task" if is_by_old_name else use.names[0]
    return {"tool_name": name, "tool_input": use.input, "tool_use_id": call.id}


def _outcome(use: ToolUse, result: EditableResult) -> dict[str, Any]:
    if result.is_error:
        return {"error": result.text, "is_interrupt": False}
    if use.names[0] == "Bash":
        return {"tool_response": {"stdout": result.text, "stderr": "", "interrupted": False}}
    file = {"filePath": use.input["file_path"]} if "file_path" in use.input else {}
    return {"tool_response": {**file, "success": True, "result": result.text}}
