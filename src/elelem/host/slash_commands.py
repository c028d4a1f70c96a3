"""Slash commands."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from inspect import isasyncgenfunction, isgeneratorfunction
from typing import Any, Self

from msgspec import Struct

from elelem.host.errors import HostError

Completions = Iterable[str] | Callable[[], Iterable[str]]


class Command(Struct, frozen=True):
    name: str
    handler: Callable[..., Any]
    description: str
    completions: Completions
    hint: str = ""
    is_prompt: bool = False

    def complete(self, prefix: str) -> list[str]:
        choices = self.completions() if callable(self.completions) else self.completions
        return [choice for choice in choices if choice.startswith(prefix)]


class Commands:
    """A Session's slash commands, as `session.commands`."""

    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self._aliases: dict[str, str] = {}

    def register(
        self,
        name: str,
        handler: Callable[[str], Any],
        *,
        description: str = "",
        completions: Completions = (),
        aliases: Iterable[str] = (),
    ) -> Self:
        """Add `/name`, whose blocking or async handler gets the rest of the line."""
        name = name.removeprefix("/").lower()
        if isgeneratorfunction(handler) or isasyncgenfunction(handler):
            raise HostError(f"/{name} uses yield, so it would never run; use session.output.say")
        self._commands[name] = Command(name, handler, description, completions)
        self._aliases |= {alias.removeprefix("/").lower(): name for alias in aliases}
        return self

    def register_prompt(
        self, name: str, turn: Callable[..., Awaitable[Any]], *, description: str, hint: str = ""
    ) -> Self:
        """Add a `/name` that takes one turn, and so works in `elelem ask` too.

        `turn(arguments, *parts)` gives the `TurnResult`. The parts are what came with the line,
        such as piped text. `hint` says what the arguments are.
        """
        name = name.removeprefix("/").lower()
        self._commands[name] = Command(name, turn, description, (), hint, is_prompt=True)
        return self

    def alias(self, alias: str, name: str) -> Self:
        """Give a command another name, which is not listed."""
        self._aliases[alias.removeprefix("/").lower()] = name.removeprefix("/").lower()
        return self

    def get(self, name: str) -> Command | None:
        """Find a command by name or alias, in any letter case."""
        name = name.removeprefix("/").lower()
        return self._commands.get(name) or self._commands.get(self._aliases.get(name, ""))

    def swap(self, other: Commands) -> Commands:
        """Exchange contents with `other` and return it. An Input holds this object for good."""
        self._commands, other._commands = other._commands, self._commands
        self._aliases, other._aliases = other._aliases, self._aliases
        return other

    def __iter__(self) -> Iterator[Command]:
        return iter(list(self._commands.values()))
