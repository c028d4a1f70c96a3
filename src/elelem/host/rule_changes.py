"""The rules that the user has added or removed since elelem started."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, get_args

from msgspec.structs import replace

from elelem.host.settings import Permissions, Settings

Effect = Literal["deny", "ask", "allow"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)


class RuleChanges:
    """They lie over the settings files, and so outlive a reload."""

    def __init__(self) -> None:
        self.added: dict[tuple[Effect, str], None] = {}
        self.removed: set[tuple[Effect, str]] = set()
        self.saved_in: dict[tuple[Effect, str], Path] = {}

    def add(self, effect: Effect, rule: str) -> None:
        self.removed.discard((effect, rule))
        self.added[effect, rule] = None

    def remove(self, effect: Effect, rule: str) -> None:
        self.added.pop((effect, rule), None)
        self.saved_in.pop((effect, rule), None)
        self.removed.add((effect, rule))

    def over(self, settings: Settings) -> Settings:
        if not (self.added or self.removed):
            return settings

        def rules(effect: Effect) -> tuple[str, ...]:
            added = (rule for its_effect, rule in self.added if its_effect == effect)
            every = dict.fromkeys((*getattr(settings.permissions, effect), *added))
            return tuple(rule for rule in every if (effect, rule) not in self.removed)

        changed = Permissions(allow=rules("allow"), ask=rules("ask"), deny=rules("deny"))
        return replace(settings, permissions=changed)
