"""Servers' tools as elelem's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine, Iterable, Iterator
from functools import partial
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall, ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.engine.tools import Tool, tool
from elelem.mcp.catalog import RemoteTool
from elelem.mcp.config import McpError
from elelem.mcp.server import McpServer

_MAX_NAME = 64
_READ_RESOURCE = RemoteTool(
    "read_resource",
    "Read one of this server's resources. With no uri, list them.",
    {"type": "object", "properties": {"uri": {"type": "string"}}},
)


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


class Names:
    """Valid, distinct names. One that was given is never given to another tool."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._used: set[str] = set()

    def of(self, server: str, remote: str, is_taken: Callable[[str], bool]) -> str:
        if (server, remote) not in self._given:
            name = wanted = f"{plain(server)}_{remote}"
            mark = 0
            while name != plain(name)[:_MAX_NAME] or name.lower() in self._used or is_taken(name):
                mark = crc32(ascii((server, remote)).encode(), mark)
                name = f"{plain(wanted)[: _MAX_NAME - 9]}_{mark:08x}"
            self._given[server, remote] = name
            self._used.add(name.lower())
        return self._given[server, remote]

    def in_full(self, name: str) -> tuple[str, ...]:
        """A given name as Claude Code's rules and hooks spell it."""
        found = (key for key, given in self._given.items() if given == name)
        return tuple(f"mcp__{plain(server)}__{plain(remote)}" for server, remote in found)


AskUser = Callable[[ToolCall, str], Coroutine[Any, Any, str | None]]


def tools_of(
    servers: Iterable[McpServer],
    names: Names,
    is_taken: Callable[[str], bool],
    ask_user: AskUser | None,
) -> Iterator[tuple[McpServer, Tool]]:
    for server in servers:
        catalog = server.catalog
        own = {remote.name: remote for remote in catalog.tools}
        if catalog.has_resources:
            own.setdefault(_READ_RESOURCE.name, _READ_RESOURCE)
        for remote in own.values():
            yield (
                server,
                _tool(server, remote, names.of(server.name, remote.name, is_taken), ask_user),
            )


def _tool(server: McpServer, remote: RemoteTool, name: str, ask_user: AskUser | None) -> Tool:
    async def call(arguments: dict[str, Any], context: ToolContext | None = None) -> ToolResult:
        # A program may call the tool itself, outside any run.
        tool_call = context.call if context else ToolCall("", name, arguments)
        ask = partial(ask_user, tool_call) if ask_user else None
        try:
            if remote is not _READ_RESOURCE:
                return await server.use(lambda to: to.call(remote.name, arguments), ask)
            if uri := arguments.get("uri"):
                return await server.use(lambda to: to.read(str(uri)), ask)
            found = await server.use(lambda to: to.resources())
            return ToolResult("\n".join(f"{uri}  {what}" for uri, what in found))
        except McpError as error:
            raise ToolError(str(error)) from None

    # The server checks the arguments: its schema may be in a dialect that we would misjudge.
    made = tool(call, name=name, description=remote.description, schema={"type": "object"})
    return replace(made, schema=_accepted(remote.schema))


def _accepted(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse a whole request unless each schema is a plain object at the top."""
    schema = dict(schema)
    properties: dict[str, Any] = {}
    groups = [(key, schema.pop(key, None)) for key in ("anyOf", "oneOf", "allOf")]
    for key, group in (*groups, ("allOf", [schema])):
        for each in group if isinstance(group, list) else ():
            own = each.get("properties") if isinstance(each, dict) else None
            for name, field in own.items() if isinstance(own, dict) else ():
                earlier = properties.get(name, field)
                is_a_choice = key != "allOf" and earlier != field
                properties[name] = {"anyOf": [earlier, field]} if is_a_choice else field
    schema.pop("$schema", None)
    return schema | {"type": "object", "properties": properties}
