"""Durable workflows on DBOS: the verbs `resume`, `runs` and `worker`, and the service `durable`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def resume(arguments: list[str]) -> int:
        from elelem.workflows.durable_runs.verbs import resume

        return resume(registry.host, arguments)

    def runs(arguments: list[str]) -> int:
        from elelem.workflows.durable_runs.verbs import runs

        return runs(registry.host, arguments)

    def worker(arguments: list[str]) -> int:
        from elelem.workflows.durable_runs.verbs import worker

        return worker(registry.host, arguments)

    def service() -> object:
        from elelem.workflows.durable_runs.verbs import Service

        return Service(registry.host)

    verb = partial(registry.verb, loads_plugins=True)
    verb("resume", resume, description="go on with a durable run")
    verb("runs", runs, description="list, show, cancel or delete durable runs")
    verb("worker", worker, description="perform the tasks of runs started with --queue")
    registry.service("durable", service)
