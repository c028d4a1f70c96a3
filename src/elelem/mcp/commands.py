"""`/mcp` and `elelem mcp`."""

from __future__ import annotations

import argparse
import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from elelem.base.text import counted
from elelem.base.threads import run_blocking
from elelem.host.display.tables import columns
from elelem.host.errors import UsageError
from elelem.host.flags import Parser
from elelem.host.session import Session
from elelem.host.text import one_line, visible
from elelem.mcp.placement import under_rules_of
from elelem.mcp.pool import POOL
from elelem.mcp.prompts import usage
from elelem.mcp.server import McpServer
from elelem.mcp.session_servers import SessionServers
from elelem.mcp.tools import plain

if TYPE_CHECKING:
    from elelem.mcp.service import Mcp

Say = Callable[[str], object]
_NONE = 'There are no MCP servers. Name them under "mcpServers" in ~/.agents/mcp.json.'
_ACTIONS = ("login", "logout", "restart")
_MAX_ROWS = 100


async def command(session_servers: SessionServers, rest: str) -> None:
    def say(text: str) -> None:
        session_servers.session.output.say(visible(text))

    servers = session_servers.connect()
    action, name = _parsed(rest.split())
    if name:
        await _act(action, servers[_index(name, [each.name for each in servers])], say)
    else:
        say(_overview(session_servers.problems, servers))


def verb(service: Mcp, arguments: list[str]) -> int:
    parser = Parser(
        "mcp",
        "Start the MCP servers and show their state. NAME shows what one offers.",
        usage="elelem mcp [NAME | login NAME | logout NAME]",
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    return run_blocking(_in_shell(service, *_parsed(parser.parse_args(arguments).words)))


async def _in_shell(service: Mcp, action: str, name: str) -> int:
    async with Session(service.host) as session:
        configs = under_rules_of(session, service.configs)

    def say(text: str) -> None:
        print(visible(text), flush=True)

    if not name:
        servers = POOL.hold(service, configs)
        for server in servers:
            await server.settle()
        say(_overview(service.problems, servers))
        return int(bool(service.problems) or any(each.state == "failed" for each in servers))
    for problem in service.problems:
        say(problem)
    [server] = POOL.hold(service, [configs[_index(name, [each.name for each in configs])]])
    await _act(action, server, say)
    return int(server.state == "failed" and action != "logout")


def _parsed(words: list[str]) -> tuple[str, str]:
    if len(words) > 1 and words[0].lower() in _ACTIONS:
        return words[0].lower(), " ".join(words[1:])
    return "", " ".join(words)


def _index(name: str, names: list[str]) -> int:
    if name in names:
        return names.index(name)
    if (loose := plain(name).lower()) in (spellings := [plain(each).lower() for each in names]):
        return spellings.index(loose)
    if name.lower() in _ACTIONS:
        raise UsageError(f"{name} needs a server's name after it")
    known = f"the servers are {', '.join(names)}" if names else "name it in ~/.agents/mcp.json"
    raise UsageError(f"there is no MCP server {name!r}; {known}")


async def _act(action: str, server: McpServer, say: Say) -> None:
    loop = asyncio.get_running_loop()

    def open_url(url: str) -> None:
        import webbrowser

        loop.call_soon_threadsafe(say, f"Sign in with your browser. If it does not open: {url}")
        webbrowser.open(url)

    if action in ("login", "logout"):
        await server.settle()
        await (server.sign_in(open_url) if action == "login" else server.sign_out())
    if action:
        server.start()
    await server.settle()
    if action == "logout":
        say(f"Signed out of {server.name}.")
    else:
        say(_overview([], [server]) if action else await _details(server))


def _overview(problems: list[str], servers: list[McpServer]) -> str:
    rows = [(one_line(server.name, 40), _state(server)) for server in servers]
    return "\n".join(filter(None, [*problems, columns(rows)])) or _NONE


def _state(server: McpServer) -> str:
    if server.state != "ready":
        return f"{server.state}: {server.problem}" if server.problem else server.state
    catalog = server.catalog
    offers = [counted(len(catalog.tools), "tool")]
    offers += [counted(len(catalog.prompts), "prompt")] * bool(catalog.prompts)
    ready = f"ready: {', '.join(offers + ['resources'] * catalog.has_resources)}"
    return f"{ready}; {server.config.warning}" if server.config.warning else ready


async def _details(server: McpServer) -> str:
    catalog, resources = server.catalog, []
    if catalog.has_resources and server.state == "ready":
        resources = await server.use(lambda connection: connection.resources())
    sections = {
        "Tools": [(tool.name, tool.description) for tool in catalog.tools],
        "Prompts": [(usage(server, prompt), prompt.description) for prompt in catalog.prompts],
        "Resources": [(f"@{plain(server.name)}:{uri}", what) for uri, what in resources],
    }
    lines = [_overview([], [server])]
    for title, rows in sections.items():
        shown = [(one_line(name), one_line(what, 60)) for name, what in rows[:_MAX_ROWS]]
        if shown:
            lines += [f"{title}:", columns(shown, indent="  ", widest=40)]
        if len(rows) > _MAX_ROWS:
            lines.append(f"  and {len(rows) - _MAX_ROWS:,} more")
    if log := server.log:
        lines += ["The end of its stderr:", *(f"  {line}" for line in log.splitlines()[-20:])]
    return "\n".join(lines)
