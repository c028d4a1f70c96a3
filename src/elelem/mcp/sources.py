"""A project's servers, gathered from the user's files, the project's and Claude Code's."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elelem.host.setup_folders import SetupItem
from elelem.mcp import config
from elelem.mcp.claude_code import ClaudeServers
from elelem.mcp.placement import placed
from elelem.workspace.writable_folders import WritableFolders

if TYPE_CHECKING:
    from elelem.host.host import Host


class Sources:
    """`items` is the account for `doctor`, and `problems` what a Session is warned of."""

    def __init__(
        self, host: Host, writable: WritableFolders, files: list[Path], claude: ClaudeServers | None
    ) -> None:
        self._host, self._writable = host, writable
        self.configs: dict[str, config.Config] = {}
        self.problems: list[str] = []
        self.items: list[SetupItem] = []
        claude = claude or ClaudeServers(Path())
        if claude.problem:
            self._skip(claude.file, claude.problem)
        off = {*claude.user.disabled_mcp_servers, *claude.local.disabled_mcp_servers}
        shared = host.root / ".mcp.json"
        # Later ones win, so that each of Claude Code's scopes can be overruled in a file of ours.
        self._add(claude.file, claude.user.mcp_servers, off, is_the_projects=False)
        for path in files:
            if path.parent == host.user_dir:
                self._add_file(path, ())
        if shared in files:
            self._add_file(shared, off | self._rejected(claude))
        self._add(claude.file, claude.local.mcp_servers, off, is_the_projects=True)
        for path in files:
            if path.parent != host.user_dir and path != shared:
                self._add_file(path, ())

    def _add_file(self, path: Path, off: Collection[str]) -> None:
        host = self._host
        is_the_projects = path.parent != host.user_dir
        if is_the_projects and not host.trusted:
            self._skip(
                path,
                f"The servers in {path.relative_to(host.root)} were skipped, since this "
                "project is not trusted. Read it, then run `elelem trust`.",
            )
            return
        try:
            self._add(path, config.read(path), off, is_the_projects=is_the_projects)
        except config.McpError as error:
            self._skip(path, str(error))

    def _add(
        self, path: Path, entries: Mapping[str, Any], off: Collection[str], *, is_the_projects: bool
    ) -> None:
        root, state_dir = self._host.root, self._host.state_dir
        if len(entries) > config.MAX_SERVERS:
            self._skip(path, f"{path} names over {config.MAX_SERVERS} servers")
            return
        for name, entry in entries.items():
            described = config.describe(
                name, {"disabled": True} if name in off else entry, root, state_dir
            )
            described = placed(described, self._writable, is_the_projects=is_the_projects)
            if not (name in off and name in self.configs):
                self.configs[name] = described
            what = f"the MCP server {name}"
            if described.entry.disabled:
                self.items.append(SetupItem(path, f"{what}, switched off"))
                continue
            self.items.append(SetupItem(path, what, described.problem))
            if described.warning:
                self.items.append(SetupItem(path, f"a variable of {what}", described.warning))
            for key in config.ignored_keys(entry):
                self.items.append(SetupItem(path, f'"{key}" of {what}', "elelem has no such key"))

    def _rejected(self, claude: ClaudeServers) -> set[str]:
        """`disabledMcpjsonServers`, wherever it is. It only tightens, so it needs no trust."""
        names = {*claude.user.disabled_mcpjson_servers, *claude.local.disabled_mcpjson_servers}
        return names.union(*(each.disabled_servers for each in self._host.claude_settings))

    def _skip(self, path: Path, problem: str) -> None:
        self.problems.append(problem)
        self.items.append(SetupItem(path, "the MCP servers", problem))
