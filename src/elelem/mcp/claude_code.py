"""The servers that `claude mcp add` keeps in ~/.claude.json, and those that are switched off."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from elelem.base.folders import repository_top
from elelem.mcp.half_characters import mended

MAX_BYTES = 64 << 20  # the file holds Claude Code's own history too


class ClaudeScope(Struct, rename="camel"):
    mcp_servers: dict[str, Any] = {}
    disabled_mcp_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []  # of the project's .mcp.json alone


class _ClaudeFile(ClaudeScope):
    projects: dict[str, msgspec.Raw] = {}


class ClaudeServers(Struct):
    file: Path
    user: ClaudeScope = msgspec.field(default_factory=ClaudeScope)
    local: ClaudeScope = msgspec.field(default_factory=ClaudeScope)  # the user's, for this project
    problem: str = ""

    @property
    def has_any(self) -> bool:
        return bool(self.user.mcp_servers or self.local.mcp_servers or self.problem)


def read_servers(file: Path, root: Path) -> ClaudeServers:
    """Nothing else of the file is decoded: it holds the user's account too."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError("it is over 64 MiB")
        data = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
        if b"cpServers" not in data and b"cpjsonServers" not in data:
            return ClaudeServers(file)
        whole = msgspec.json.decode(mended(data), type=_ClaudeFile)
        entries = (whole.projects.get(str(each)) for each in (root, repository_top(root)))
        local = next(filter(None, entries), b"{}")
        return ClaudeServers(file, whole, msgspec.json.decode(local, type=ClaudeScope))
    except (OSError, ValueError, RecursionError) as error:
        return ClaudeServers(file, problem=f"The servers in {file} were skipped: {error}")
