"""Which model answers for an agent."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from elelem.agentlang.syntax import AgentDeclaration
from elelem.base.threads import run_blocking
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.keys.slots import listed

if TYPE_CHECKING:
    from elelem.engine.driver import Driver

_ADAPTERS = {
    "live": ("openai-responses", "OPENAI_API_KEY"),
    "anthropic": ("anthropic", "ANTHROPIC_API_KEY"),
}
_ON_ANTHROPIC = {
    "gpt-4.1": "claude-sonnet-4-20250514",
    "gpt-4o": "claude-sonnet-4-20250514",
    "gpt-4.1-mini": "claude-haiku-4-5-20251001",
    "gpt-4o-mini": "claude-haiku-4-5-20251001",
}


class Models:
    """One driver for each model, shared by all the tasks of a run."""

    def __init__(self, host: Host, adapter: str | None) -> None:
        self.provider, key = _ADAPTERS.get(adapter or "", (host.default_provider(), None))
        if key and not os.environ.get(key, "").strip() and key not in listed():
            raise HostError(
                f"--adapter {adapter} needs {key} to be set, or `elelem login {self.provider}`"
            )
        self._host, self.adapter = host, adapter
        self._default = os.environ.get("AGENTLANG_DEFAULT_MODEL") or (key and "gpt-4.1-mini")
        self._drivers: dict[str | None, Driver] = {}

    def driver(self, agent: AgentDeclaration | None) -> Driver:
        model = self._host.flags.get("model") or self._adapted(agent.model if agent else None)
        if model not in self._drivers:
            self._drivers[model] = self._host.driver(self.provider, model)
        return self._drivers[model]

    def _adapted(self, model: str | None) -> str | None:
        """None leaves the choice to the provider."""
        model = model or self._default
        if not model or (self.provider == "local" and model.startswith(("gpt-", "claude-"))):
            return None
        return _ON_ANTHROPIC.get(model, model) if self.provider == "anthropic" else model

    def close(self) -> None:
        for driver in self._drivers.values():
            run_blocking(driver.aclose())
