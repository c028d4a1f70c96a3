"""The tools, prompts and resources of MCP servers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from elelem import McpService, PluginRegistry, Session
    from elelem.host.host import Host


def _config_files(host: Host) -> list[Path]:
    """Those that exist. A later one wins by name."""
    users = (folder / "mcp.json" for folder in host.user_dirs)
    paths = (*users, host.root / ".mcp.json", host.root / ".agents/mcp.json")
    return [path for path in paths if path.exists()]


def register(registry: PluginRegistry) -> None:
    def service() -> McpService:
        from elelem.mcp.service import Mcp

        return Mcp(registry.host, _config_files(registry.host))

    def setup(session: Session) -> None:
        async def command(rest: str) -> None:
            from elelem.mcp.commands import command

            await command(registry.get_service("mcp").attach(session), rest)

        session.commands.register("mcp", command, description="Show the MCP servers")
        if "mcp" in (session.parent or session).shared or _config_files(registry.host):
            registry.get_service("mcp").set_up(session)

    def verb(arguments: list[str]) -> int:
        from elelem.mcp.commands import verb

        return verb(registry.get_service("mcp"), arguments)

    registry.service("mcp", service).setup("mcp", setup)
    registry.verb("mcp", verb, description="try the MCP servers, or sign in to one")
