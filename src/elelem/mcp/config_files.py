"""Where servers are described. Loaded at every start, so it imports nothing else of MCP."""

from pathlib import Path

from elelem.host.host import Host


def config_files(host: Host) -> list[Path]:
    """Those that exist. A later one wins by name."""
    paths = (host.user_dir / "mcp.json", host.root / ".mcp.json", host.root / ".agents/mcp.json")
    return [path for path in paths if path.exists()]
