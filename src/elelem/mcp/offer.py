"""Servers' tools in a Session's toolbox: all in the prompt, or behind a search."""

from __future__ import annotations

from collections import Counter

import msgspec

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall
from elelem.engine.tools import Tool, tool as make_tool
from elelem.host.access import Access, Question
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.mcp import search
from elelem.mcp.server import McpServer
from elelem.mcp.tools import Names, plain, tools_of

MAX_PROMPT_BYTES = 40_000
MAX_PROMPT_TOOLS = 80
_BYTES_PER_WINDOW_TOKEN = 0.4  # about a tenth of the window
_RESULTS = 5
_MAX_FOUND = 40
_SEARCH = "mcp_search"


class Offer:
    def __init__(self, session: Session, names: Names) -> None:
        self._session, self._names = session, names
        self._made_from: object = None
        self._tools: dict[str, tuple[McpServer, Tool]] = {}
        self._added: list[Tool] = []
        self._introduced: set[McpServer] = set()

    def update(self, servers: list[McpServer]) -> None:
        """Change nothing unless a catalog has changed, since the provider caches the prompt."""
        session, toolbox = self._session, self._session.toolbox
        servers = sorted(servers, key=lambda server: server.name)
        basis = [(server, server.catalog) for server in servers], session.conversation.id
        if basis == self._made_from:
            return
        self._made_from = basis
        self._withdraw()
        ask = self._ask_user if session.input.interactive else None
        kept = toolbox.narrowed_to
        self._tools = {
            tool.name: (server, tool)
            for server, tool in tools_of(servers, self._names, self._is_taken, ask)
            if kept is None or tool.name in kept
        }
        behind_search = self._too_large() and (kept is None or _SEARCH in kept)
        for _, tool in self._tools.values():
            self._add(tool.replace(hidden=behind_search))
        if behind_search:
            self._add_search()
            self._reveal(self._found())
        offered = dict.fromkeys(server for server, _ in self._tools.values())
        # A function, since a workflow may take tools away after this.
        session.instructions["mcp"] = lambda: "\n\n".join(
            _instructions(server)
            for server in offered
            if server.catalog.instructions and not behind_search and self._still_offers(server)
        )

    async def _ask_user(self, call: ToolCall, prompt: str) -> str | None:
        answer = await self._session.ask(Question(call, "form", prompt.rstrip()))
        return answer.text if answer else None

    def _still_offers(self, server: McpServer) -> bool:
        toolbox = self._session.toolbox
        return any(name in toolbox for name, (own, _) in self._tools.items() if own is server)

    def _is_taken(self, name: str) -> bool:
        return name.lower() == _SEARCH or name in self._session.toolbox

    def _too_large(self) -> bool:
        if not self._tools:
            return False
        size = sum(
            len(msgspec.json.encode((tool.name, tool.description, tool.schema)))
            for _, tool in self._tools.values()
        )
        window = self._session.window.size
        limit = min(MAX_PROMPT_BYTES, window * _BYTES_PER_WINDOW_TOKEN if window else size)
        return size > limit or len(self._tools) > MAX_PROMPT_TOOLS

    def _add(self, tool: Tool, *, read_only: bool = False) -> None:
        # A server's own word that a tool only reads is not the user's consent.
        access = Access(
            "read" if read_only else "other", does_work_of=self._names.in_full(tool.name)
        )
        self._session.toolbox.remove(tool.name).add(tool, access=lambda _: access)
        self._added.append(tool)

    def _withdraw(self) -> None:
        toolbox, ours = self._session.toolbox, {tool.function for tool in self._added}
        for entry in toolbox:
            if entry.tool.function in ours:
                toolbox.remove(entry.tool.name)
        self._added.clear()

    def _add_search(self) -> None:
        async def find(query: str) -> str:
            found = search.best(query, [each for _, each in self._tools.values()], _RESULTS)
            if not found:
                raise ToolError("No tool matches. Try other words, or a server's name.")
            self._reveal([each.name for each in found])
            lines = [f"{each.name}: {one_line(each.description)}" for each in found]
            for server in dict.fromkeys(self._tools[each.name][0] for each in found):
                if server.catalog.instructions and server not in self._introduced:
                    self._introduced.add(server)
                    lines.append(f"\n{_instructions(server)}")
            return "\n".join(["You can now call these:", *lines])

        counts = Counter(plain(server.name) for server, _ in self._tools.values())
        listed = one_line(", ".join(f"{name} ({count})" for name, count in counts.items()), 1200)
        description = (
            "Find more tools by keywords or exact names, and make them callable. "
            f"They come from these MCP servers: {listed}."
        )
        self._introduced.clear()
        self._add(make_tool(find, name=_SEARCH, description=description), read_only=True)

    def _found(self) -> list[str]:
        return list(self._session.conversation.state.get("mcp_found", ()))

    def _reveal(self, names: list[str]) -> None:
        """They go at the end of the list. Past a limit, the earliest found are hidden again."""
        found = [name for name in self._found() if name not in names] + names
        self._session.conversation.state["mcp_found"] = found[-_MAX_FOUND:]
        for index, name in enumerate(found):
            entry, hidden = self._session.toolbox.get(name), index < len(found) - _MAX_FOUND
            if name in self._tools and entry and entry.tool.hidden != hidden:
                self._add(self._tools[name][1].replace(hidden=hidden))


def _instructions(server: McpServer) -> str:
    return f"The MCP server {server.name} says of its tools:\n{server.catalog.instructions}"
