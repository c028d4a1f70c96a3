"""The tools, prompts and resources of MCP servers."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

from elelem.host.setup_folders import SURVEY

if TYPE_CHECKING:
    from pathlib import Path

    from elelem import McpService, PluginRegistry, Session
    from elelem.host.host import Host
    from elelem.host.setup_folders import SetupItem
    from elelem.mcp.claude_code import ClaudeServers


def _config_files(host: Host) -> list[Path]:
    """Those that exist. A later one wins by name."""
    users = (folder / "mcp.json" for folder in host.user_dirs)
    paths = (*users, host.root / ".mcp.json", host.root / ".agents/mcp.json")
    return [path for path in paths if path.exists()]


def _claude_servers(host: Host) -> ClaudeServers | None:
    file = host.user_dir.with_name(".claude.json")
    if not (host.user_dirs and os.path.isfile(file)):
        return None
    from elelem.mcp.claude_code import read_servers

    return read_servers(file, host.root)


def register(registry: PluginRegistry) -> None:
    claude_servers = cache(lambda: _claude_servers(registry.host))

    def has_servers() -> bool:
        claude = claude_servers()
        return bool(_config_files(registry.host) or (claude and claude.has_any))

    def survey() -> list[SetupItem]:
        from elelem.mcp.service import Mcp

        return Mcp(registry.host, _config_files(registry.host), claude_servers()).sources.items

    def service() -> McpService:
        from elelem.mcp.service import Mcp

        return Mcp(registry.host, _config_files(registry.host), claude_servers())

    def setup(session: Session) -> None:
        async def command(rest: str) -> None:
            from elelem.mcp.commands import command

            await command(registry.get_service("mcp").attach(session), rest)

        session.commands.register("mcp", command, description="Show the MCP servers")
        if "mcp" in (session.parent or session).shared or has_servers():
            registry.get_service("mcp").set_up(session)

    def verb(arguments: list[str]) -> int:
        from elelem.mcp.commands import verb

        return verb(registry.get_service("mcp"), arguments)

    registry.service("mcp", service).service(SURVEY + "mcp", survey).setup("mcp", setup)
    registry.verb("mcp", verb, description="try the MCP servers, or sign in to one")
