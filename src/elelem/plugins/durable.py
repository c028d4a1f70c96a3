"""Durable workflows on DBOS: the verbs `resume`, `runs` and `worker`, and the service `durable`."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elelem import PluginRegistry

_VERBS = {
    "resume": "go on with a durable run",
    "runs": "list, show, cancel or delete durable runs",
    "worker": "perform the tasks of runs started with --queue",
}


def register(registry: PluginRegistry) -> None:
    def handle(verb: str, arguments: list[str]) -> Any:
        return getattr(import_module("elelem.workflows.durable_runs.verbs"), verb)(
            registry.host, arguments
        )

    for verb, description in _VERBS.items():
        registry.verb(verb, partial(handle, verb), description=description, loads_plugins=True)
    registry.service(
        "durable",
        lambda: import_module("elelem.workflows.durable_runs.verbs").Service(registry.host),
    )
