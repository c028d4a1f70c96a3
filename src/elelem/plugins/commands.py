"""The slash commands. They speak only through `session.input` and `session.output`."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from elelem.host.errors import HostError

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session

# Each is the function of its name in the module given, completed by `complete_NAME` if that exists.
_COMMANDS = {
    "help": ("program", "[NAME] list the commands, or show one"),
    "clear": ("conversation", "start a new conversation"),
    "resume": ("conversation", "[ID] go back to an earlier conversation"),
    "compact": ("conversation", "[FOCUS] replace the history with a summary"),
    "context": ("conversation", "[N|json] show what the model is sent"),
    "diff": ("turns", "[--all] [--stat] show the last turn's changes, or all"),
    "undo": ("turns", "[N] take back the last turn, or N: files and messages"),
    "redo": ("turns", "[N] bring back what was taken back"),
    "rewind": ("turns", "[N [files|conversation|both]] go back to before a prompt"),
    "fork": ("conversation", "go on in a copy of this conversation"),
    "plan": ("project", "[on|off|accept|REQUEST] investigate, and change nothing"),
    "mode": ("consent", "[ask|edits|plan|yes] choose what runs unasked"),
    "permissions": ("consent", "[allow|ask|deny|remove RULE] show or change the rules"),
    "init": ("project", "[WISHES] have a sub-agent write AGENTS.md"),
    "shell": ("user_shell", "COMMAND run it yourself; the same as !COMMAND"),
    "provider": ("models", "[NAME [MODEL]] list the providers, or switch"),
    "model": ("models", "[ID] list the models, or switch"),
    "effort": ("models", "[LEVEL] set how hard the model thinks"),
    "cost": ("models", "show the tokens used, and their price"),
    "tools": ("program", "[NAME] list the tools, or explain one"),
    "reload": ("program", "load the settings and plugins again"),
    "exit": ("program", "leave"),
}
_WITHOUT_ARGUMENTS = ("clear", "cost", "reload", "exit")
_ALIASES = {"clear": ["new"], "exit": ["quit"], "shell": ["!"]}


def register(registry: PluginRegistry) -> None:
    registry.setup("commands", _setup)


def _setup(session: Session) -> None:
    for name, (_, description) in _COMMANDS.items():
        session.commands.register(
            name,
            partial(_run, session, name),
            description=description,
            completions=partial(_complete, session, name),
            aliases=_ALIASES.get(name, ()),
        )


def _module(name: str) -> Any:
    return import_module(f"elelem.slash_commands.{_COMMANDS[name][0]}")


async def _run(session: Session, name: str, rest: str) -> None:
    if rest and name in _WITHOUT_ARGUMENTS:
        raise HostError(f"/{name} takes nothing after it; send it alone")
    await getattr(_module(name), name)(session, rest)


def _complete(session: Session, name: str) -> list[str]:
    complete = getattr(_module(name), f"complete_{name}", None)
    return list(complete(session)) if complete else []
