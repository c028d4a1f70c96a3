"""AgentLang on the command line: `run`, `check` and `repl`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def run(arguments: list[str]) -> int:
        from elelem.workflows.verbs import run

        return run(registry.host, arguments)

    def check(arguments: list[str]) -> int:
        from elelem.workflows.verbs import check

        return check(registry.host, arguments)

    def repl(arguments: list[str]) -> int:
        from elelem.workflows.verbs import repl

        return repl(registry.host, arguments)

    verb = partial(registry.verb, loads_plugins=True)
    verb("run", run, description="run a pipeline or workflow of an AgentLang file")
    verb("check", check, description="report every error in AgentLang files")
    verb("repl", repl, description="load and run AgentLang files at a prompt")
