"""One Session's use of its servers, until it closes or reloads."""

from __future__ import annotations

import re

from elelem.base.text import clip, fenced
from elelem.engine.errors import ElelemError
from elelem.engine.messages import Message
from elelem.host.events import Notice, TurnStarted
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.mcp import prompts
from elelem.mcp.config import Config, McpError
from elelem.mcp.offer import Offer
from elelem.mcp.placement import under_rules_of
from elelem.mcp.pool import POOL
from elelem.mcp.server import McpServer
from elelem.mcp.tools import Names, plain

MAX_ATTACHED = 20
MAX_ATTACHED_CHARACTERS = 60_000
_MENTION = r"(?<![^\s(\[])@([\w-]+):(\S*[^\s.,;:!?)\]'\"])"


class SessionServers:
    def __init__(
        self,
        session: Session,
        configs: list[Config],
        problems: list[str],
        earlier: SessionServers | None,
    ) -> None:
        """`configs` are the project's servers, and `problems` what is wrong with their files."""
        self.session, self.toolbox = session, session.toolbox
        self._configs, self.problems = configs, problems
        self.given: dict[str, Config] = earlier.given if earlier else {}
        self.servers: list[McpServer] = []
        self._earlier, self._closed = earlier, False
        self._parent: SessionServers | None = (
            session.parent.shared["mcp"] if session.parent else None
        )
        related = earlier or self._parent
        self._names: Names = related._names if related else Names()
        self._offer = Offer(session, self._names)
        self._told: dict[McpServer, str] = {}
        self._mentions: list[tuple[str, str]] = []
        session.before_turn(self._before_turn).on_close(self._close)
        if not self._parent:
            session.on(TurnStarted, self._turn_started)

    def connect(self) -> list[McpServer]:
        """Start what has not been started. This does not wait."""
        if self._parent:
            self.servers = self._parent.connect()
            return self.servers
        # The project holds its own too, so that they stay up between one Session and the next.
        POOL.hold(self.session.host.root, under_rules_of(self.session, self._configs))
        configs = {each.name: each for each in self._configs} | self.given
        self.servers = POOL.hold(self, under_rules_of(self.session, configs.values()))
        for server in self.servers:
            server.listeners.add(self._add_prompts)
        self._add_prompts()
        return self.servers

    def _close(self) -> None:
        for server in self.servers:
            server.listeners.discard(self._add_prompts)
        POOL.release(self)
        self._closed, shared = True, self.session.shared
        if shared["mcp"] is self and self._earlier and not self._earlier._closed:
            shared["mcp"] = self._earlier  # the reload failed

    def _turn_started(self, event: TurnStarted) -> None:
        """Only the user's own words count: not a file that they attached, nor piped input."""
        words = event.prompt.partition("```")[0]
        self._mentions = list(dict.fromkeys(re.findall(_MENTION, words)))

    async def _before_turn(self) -> None:
        session = self.session
        must_wait = not session.input.interactive or session.conversation.pause
        # One that starts anew under other rules, as after a plan, must not go missing for a turn.
        ready = {server.name: server for server in self.servers if server.state == "ready"}
        for server in self.connect():
            is_replacement = ready.get(server.name, server) is not server
            if must_wait or is_replacement or server.name in self.given:
                await server.settle()
        await self._attach_mentioned()
        if not self._parent:
            self._report()
        self._offer.update(self.servers)

    def _report(self) -> None:
        for server in self.servers:
            news = {
                "starting": "is still starting, so this turn may lack its tools",
                "failed": f"is not available: {server.problem}",
                "ready": server.config.warning and f"has started, but {server.config.warning}",
            }.get(server.state, "")
            if news and news != self._told.get(server):
                text = f"The MCP server {one_line(server.name)} {news}."
                self.session.emit(Notice(text, "warning"))
            self._told[server] = news

    async def _attach_mentioned(self) -> None:
        servers = {plain(server.name).lower(): server for server in self.servers}
        wanted = [(servers[n.lower()], uri) for n, uri in self._mentions if n.lower() in servers]
        if len(wanted) > MAX_ATTACHED:
            raise McpError(f"a message may attach {MAX_ATTACHED} resources; name fewer")
        for server, uri in wanted:
            await self._attach(server, uri)

    async def _attach(self, server: McpServer, uri: str) -> None:
        session, label = self.session, f"{plain(server.name)}:{uri}"
        try:
            found = await server.use(lambda connection: connection.read(uri))
            text = fenced(clip(found.text, MAX_ATTACHED_CHARACTERS))
            session.steer(Message.user(f"The user attached {label}:\n{text}", *found.images))
        except ElelemError as error:
            session.emit(Notice(f"Did not attach {label}. {error}", "warning"))
        else:
            session.emit(Notice(f"Attached {label}"))

    def _add_prompts(self) -> None:
        for server in self.servers:
            prompts.add_commands(self.session, server)
