"""Servers' prompts as slash commands."""

from __future__ import annotations

import shlex
from functools import partial

from elelem.engine.messages import Message
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.mcp.catalog import RemotePrompt
from elelem.mcp.config import McpError
from elelem.mcp.server import McpServer
from elelem.mcp.tools import plain


def add_commands(session: Session, server: McpServer) -> None:
    for prompt in server.catalog.prompts:
        session.commands.register(
            _command_name(server, prompt),
            partial(_run, session, server, prompt),
            description=one_line(prompt.description, 80),
            completions=[f"{plain(name)}=" for name in prompt.arguments],
        )


async def _run(session: Session, server: McpServer, prompt: RemotePrompt, rest: str) -> None:
    arguments = _arguments(prompt, rest, usage(server, prompt))
    parts = await server.use(lambda connection: connection.prompt(prompt.name, arguments))
    if not parts:
        raise McpError(f"the MCP server {server.name} gave an empty prompt")
    typed = f"/{_command_name(server, prompt)} {rest}".strip()
    await session.aturn(Message.user(typed, *parts))


def _command_name(server: McpServer, prompt: RemotePrompt) -> str:
    return f"{plain(server.name)}:{plain(prompt.name)}".lower()


def usage(server: McpServer, prompt: RemotePrompt) -> str:
    names = [plain(n) if needed else f"[{plain(n)}]" for n, needed in prompt.arguments.items()]
    return " ".join([f"/{_command_name(server, prompt)}", *names])


def _arguments(prompt: RemotePrompt, rest: str, usage: str) -> dict[str, str]:
    """As name=value, or in order, where the last takes all the words that are left."""
    lexer = shlex.shlex(rest, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        words = list(lexer)
    except ValueError:
        words = rest.split()
    names = {plain(name): name for name in prompt.arguments}
    given: dict[str, str] = {}
    unnamed = []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in names:
            given[names[name]] = value
        else:
            unnamed.append(word)
    free = [name for name in prompt.arguments if name not in given]
    if free and unnamed[len(free) :]:
        unnamed[len(free) - 1 :] = [" ".join(unnamed[len(free) - 1 :])]
    given |= zip(free, unnamed, strict=False)
    missing = any(needed and name not in given for name, needed in prompt.arguments.items())
    if missing or len(unnamed) > len(free):
        raise McpError(f"use it as: {usage}")
    return given
