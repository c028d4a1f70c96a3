"""AgentLang on the command line: `run`, `check` and `repl`."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elelem import PluginRegistry

_VERBS = {
    "run": "run a pipeline or workflow of an AgentLang file",
    "check": "report every error in AgentLang files",
    "repl": "load and run AgentLang files at a prompt",
}


def register(registry: PluginRegistry) -> None:
    def handle(verb: str, arguments: list[str]) -> Any:
        return getattr(import_module("elelem.workflows.verbs"), verb)(registry.host, arguments)

    for verb, description in _VERBS.items():
        registry.verb(verb, partial(handle, verb), description=description, loads_plugins=True)
