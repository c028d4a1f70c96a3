"""One of the editor's sessions: a Host at its folder, and a Session on one conversation."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from acp import Client, RequestError, schema

from elelem.acp import threads
from elelem.acp.content import embedded_in, line_of, message_of
from elelem.acp.editor_output import EditorOutput
from elelem.acp.tool_calls import asked_in
from elelem.acp.updates import Updates
from elelem.base.text import counted
from elelem.engine.decisions import Deny
from elelem.engine.messages import Message
from elelem.host.access import Approval, Question
from elelem.host.chat_loop import Exit, command_in, respond
from elelem.host.consent import Mode
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.io import LASTING
from elelem.host.modes import MEANINGS
from elelem.host.session import Session
from elelem.host.store.conversations import Conversation

_SESSION_MODES: dict[str, Mode] = {"unattended" if m == "yes" else m: m for m in MEANINGS}
_MODES = {id: MEANINGS[mode] for id, mode in _SESSION_MODES.items()}
# An editor's session stands for one conversation, so the editor's own buttons do these.
_LEFT_TO_THE_EDITOR = ("clear", "resume", "exit")


class EditorSession:
    def __init__(self, client: Client, id: str, host: Host, conversation: Conversation) -> None:
        self.id, self._client, self.updates = id, client, Updates(client, id)
        self._output = EditorOutput(self.updates)
        self._session = Session(host, conversation, output=self._output)
        self._session.approver = self._approve
        self._notices = list(host.notices)
        self._responding: asyncio.Task[None] | None = None
        self._prompting = asyncio.Lock()
        self._told_mode = self._mode
        self._told_commands: list[schema.AvailableCommand] = []
        self._tell_changes()

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [
            schema.SessionMode(id=id, name=id.capitalize(), description=description)
            for id, description in _MODES.items()
        ]
        return schema.SessionModeState(current_mode_id=self._mode, available_modes=modes)

    def set_mode(self, mode: str) -> None:
        if mode not in _MODES:
            raise HostError(f"there is no mode {mode!r}; use one of {', '.join(_MODES)}")
        self._session.mode = _SESSION_MODES[mode]
        self._told_mode = mode

    def add_servers(self, servers: Sequence[Any]) -> None:
        entries = {server.name: entry for server in servers if (entry := _mcp_entry(server))}
        if entries and (mcp := self._session.host.registry.get_service("mcp")):
            mcp.add(self._session, entries)
        elif entries:
            self._notices.append("The editor's MCP servers are not used: the plugin `mcp` is off.")

    async def replay(self) -> None:
        self._output.recap(self._session.conversation.everything())
        waiting = self._session.waiting
        for question in waiting:
            self._output.calls.announce(asked_in(question))
        self._output.end()
        if waiting:
            calls = counted(len(waiting), "call")
            self._output.say(f"Waiting for approval of {calls}. Send any message to decide.")
        await self.updates.flush()
        self.updates.start()

    async def prompt(self, blocks: Sequence[Any]) -> schema.StopReason:
        if self._responding and not self._responding.cancelling():
            raise HostError("this session is still working; cancel that, or wait for it")
        async with self._prompting:
            self._output.begin()
            while self._notices:
                self._output.say(self._notices.pop(0))
            responding = self._responding = asyncio.create_task(self._respond(blocks))
            try:
                await asyncio.wait([responding])
            finally:
                self.cancel()  # in case the request itself was cancelled
                await asyncio.wait([responding])
                self._responding = None
                threads.forget_if_stored(self._session.host, self._session.conversation)
                self._output.end()
                self._tell_changes()
                await self.updates.flush()
        if responding.cancelled():
            return "cancelled"
        responding.result()
        return self._output.stop_reason

    def cancel(self) -> None:
        if self._responding and not self._responding.cancelling():
            self._responding.cancel()

    async def aclose(self) -> None:
        self.cancel()
        async with self._prompting:
            with self._session.host:
                await self._session.aclose()
        self.updates.stop()

    @property
    def _mode(self) -> str:
        return next(id for id, mode in _SESSION_MODES.items() if mode == self._session.mode)

    async def _respond(self, blocks: Sequence[Any]) -> None:
        session = self._session
        line = line_of(blocks, session)
        found = command_in(session, line)
        if found and found[0].name in _LEFT_TO_THE_EDITOR:
            self._output.say("Use the editor to start, open or close a thread.")
        elif found and found[0].name == "fork":  # this thread cannot change its conversation
            copy = session.conversation.fork()
            self._output.say(f"Saved a copy of this thread as {copy.id}. Open it in the editor.")
        elif found and found[0].is_prompt:
            session.conversation.refresh()
            await found[0].handler(found[1], *embedded_in(blocks, session))
        elif found:
            with contextlib.suppress(Exit):
                await respond(session, line)
        else:
            session.conversation.refresh()
            message = message_of(blocks, session)
            await (self._decide(message) if session.waiting else session.aturn(message))

    async def _decide(self, message: Message) -> None:
        """Put the calls that wait to the user. The model gets the message after their results."""
        session = self._session
        session.steer(message)
        try:
            await session.adecide()
        finally:
            session.steering.clear()

    async def _approve(self, question: Question) -> Approval:
        """A blocking tool may ask from a loop of its own, and the connection has only one."""
        asking = asyncio.run_coroutine_threadsafe(self._ask(question), self.updates.loop)
        return await asyncio.wrap_future(asking)

    async def _ask(self, question: Question) -> Approval:
        call, option = self._output.calls.question(question), schema.PermissionOption
        options = [option(option_id="once", name="Allow", kind="allow_once")]
        if question.always:
            name = f"Always allow {question.always} {LASTING}"
            options.append(option(option_id="always", name=name, kind="allow_always"))
        options.append(option(option_id="deny", name="Deny", kind="reject_once"))
        await self.updates.flush()
        try:
            answer = await self._client.request_permission(
                session_id=self.id, tool_call=call, options=options
            )
        except (RequestError, ValueError):
            return Deny("the editor could not put the question")
        except ConnectionError:
            answer = None
        if not (answer and isinstance(answer.outcome, schema.AllowedOutcome)):
            self.cancel()
            return Deny("the turn was cancelled")
        chosen = answer.outcome.option_id
        if chosen != "once" and not (chosen == "always" and question.always):
            return Deny()
        self._output.calls.approved(asked_in(question))
        return "once" if chosen == "once" else "always"

    def _tell_changes(self) -> None:
        """A command may have changed the mode, or the commands."""
        if self._mode != self._told_mode:
            self._told_mode = self._mode
            self.updates.post(schema.CurrentModeUpdate(current_mode_id=self._mode))
        commands = [
            schema.AvailableCommand(
                name=each.name,
                description=each.description,
                input=schema.AvailableCommandInput(
                    schema.UnstructuredCommandInput(hint=each.hint or "arguments, if any")
                ),
            )
            for each in self._session.commands
            if each.name not in _LEFT_TO_THE_EDITOR
        ]
        if commands != self._told_commands:
            self._told_commands = commands
            self.updates.post(schema.AvailableCommandsUpdate(available_commands=commands))


def _mcp_entry(server: Any) -> dict[str, Any] | None:
    """A server as `mcp.json` has it."""
    match server:
        case schema.McpServerStdio():
            env = {each.name: each.value for each in server.env}
            return {"command": server.command, "args": server.args, "env": env}
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {each.name: each.value for each in server.headers}
            return {"type": server.type, "url": server.url, "headers": headers}
    return None
