"""What plugins have registered, in order, and which plugin registered what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Self

from msgspec import Struct

Kind = Literal["provider", "setup", "output", "input", "verb", "service", "task", "tool"]


class Registration(Struct, frozen=True):
    kind: Kind
    name: str
    value: Callable[..., Any]
    plugin: str
    replaced: str | None  # the plugin whose registration this took the place of
    description: str = ""
    ready: Callable[[], bool] | None = None
    standby: Callable[[], bool] | None = None
    loads_plugins: bool = False

    def is_usable(self) -> bool:
        return any(test() for test in (self.ready, self.standby) if test)


class Registrations:
    def __init__(self) -> None:
        self.plugin = ""  # the one that is registering now
        self.log: list[Registration] = []

    def registered(self, kind: Kind) -> dict[str, Registration]:
        """What is in force, in the order in which the names were first used."""
        return {each.name: each for each in self.log if each.kind == kind}

    def _add(self, kind: Kind, name: str, value: Callable[..., Any], **details: Any) -> Self:
        if not isinstance(name, str) or not name or not callable(value):
            raise TypeError(f"a {kind} is registered with a name and a function")
        earlier = self.registered(kind).get(name)
        replaced = earlier.plugin if earlier else None
        self.log.append(Registration(kind, name, value, self.plugin, replaced, **details))
        return self
