"""MCP servers' tools for a `Request`, with no Session."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from elelem.base.folders import state_folder
from elelem.base.threads import call_off_loop, run_blocking
from elelem.engine.messages import ToolCall
from elelem.engine.tools import Tool
from elelem.mcp import config
from elelem.mcp.pool import POOL
from elelem.mcp.tools import Names, tools_of


def mcp_tools(
    servers: Mapping[str, Any] | str | os.PathLike[str],
    *,
    open_url: Callable[[str], object] | None = None,
    ask: Callable[[str], Any] | None = None,
) -> McpTools:
    """Use in `with` or `async with`, which starts the servers and gives a list of their tools.

    `servers` is an mcp.json file, or its entries by name. `open_url`, such as `webbrowser.open`,
    lets the user sign in when a server asks. `ask`, such as `input`, gets a server's questions.
    """
    if isinstance(servers, Mapping):
        entries = servers.get("mcpServers", servers)
    else:
        entries = config.read(Path(servers).expanduser())
    configs = [config.describe(n, entries[n], Path.cwd(), state_folder()) for n in sorted(entries)]
    return McpTools(configs, open_url, ask)


class McpTools:
    def __init__(
        self,
        configs: list[config.Config],
        open_url: Callable[[str], object] | None,
        ask: Callable[[str], Any] | None,
    ) -> None:
        self._configs, self._open_url, self._ask = configs, open_url, ask

    async def __aenter__(self) -> list[Tool]:
        async def ask(call: ToolCall, question: str) -> str | None:
            assert self._ask
            answer: str | None = await call_off_loop(self._ask, question)
            return answer

        servers = POOL.hold(self, self._configs, self._open_url)
        try:
            for server in servers:
                await server.settle()
                if server.state == "failed":
                    raise config.McpError(f"the MCP server {server.name} failed: {server.problem}")
        except BaseException:
            await self.__aexit__()
            raise
        found = tools_of(servers, Names(), lambda name: False, ask if self._ask else None)
        return [tool for _, tool in found]

    async def __aexit__(self, *exc_info: object) -> None:
        for server in POOL.release(self):
            await server.stop()

    def __enter__(self) -> list[Tool]:
        return run_blocking(self.__aenter__())

    def __exit__(self, *exc_info: object) -> None:
        run_blocking(self.__aexit__())
