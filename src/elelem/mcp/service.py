"""The service `mcp`: a project's servers, and those that one Session is given."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elelem.host.events import Notice
from elelem.mcp import config
from elelem.mcp.placement import placed
from elelem.mcp.session_servers import SessionServers
from elelem.mcp.sources import Sources
from elelem.workspace.writable_folders import WritableFolders

if TYPE_CHECKING:
    from elelem.host.host import Host
    from elelem.host.session import Session
    from elelem.mcp.claude_code import ClaudeServers


class Mcp:
    """Made anew at each reload."""

    def __init__(self, host: Host, files: list[Path], claude: ClaudeServers | None) -> None:
        self.host = host
        self._reported = False
        self._writable = WritableFolders(host.root, host.settings.add_dirs)
        self.sources = Sources(host, self._writable, files, claude)
        self.configs, self.problems = list(self.sources.configs.values()), self.sources.problems

    def add(self, session: Session, servers: Mapping[str, Any]) -> None:
        """More servers until this Session closes. Entries are as in mcp.json, without ${VAR}."""
        session_servers, host = self.attach(session), self.host
        for name, entry in servers.items():
            described = config.describe(name, entry, host.root, host.state_dir, expand=False)
            session_servers.given[name] = placed(described, self._writable, is_the_projects=False)
        session_servers.connect()

    def attach(self, session: Session) -> SessionServers:
        session_servers: SessionServers | None = session.shared.get("mcp")
        if session_servers is None or session_servers.toolbox is not session.toolbox:
            session_servers = SessionServers(session, self.configs, self.problems, session_servers)
            session.shared["mcp"] = session_servers
        return session_servers

    def set_up(self, session: Session) -> None:
        # Servers act on the project itself, so a sub-agent in a private copy must not have them.
        if session.parent and (
            session.workspace.root != session.parent.workspace.root
            or "mcp" not in session.parent.shared
        ):
            return
        reloading = "mcp" in session.shared
        session_servers = self.attach(session)
        if not self._reported:
            self._reported = True
            for problem in self.problems:
                session.emit(Notice(problem, "warning"))
        # Unattended, they start with the first turn: some Sessions never take one.
        if reloading or session.input.interactive:
            for server in session_servers.connect():
                if reloading and server.state == "failed":
                    server.start()
