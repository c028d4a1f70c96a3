"""A run's setting: its project, flags and plugins, written down and later set up again."""

import os
from typing import Any

import msgspec

from elelem.agentlang import Program
from elelem.agentlang.values import redacted
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.workflows.durable_runs.records import Spec
from elelem.workflows.options import RunOptions

_NOT_KEPT = ("json", "latest", "resume")


def describe_run(host: Host, program: Program, options: RunOptions, *, queue: bool) -> Spec:
    spec = Spec(
        file=program.name,
        text=program.text,
        name=options.name,
        input=program.admit_input(options.name, options.input),
        adapter=options.adapter,
        workers=options.workers,
        queue=queue,
        root=str(host.root),
        token=os.urandom(8).hex(),
        directory=os.getcwd(),
        flags=lasting_flags(host),
        handled=sorted(program.declared.tasks.keys() & host.registry.get_task_handlers()),
    )
    plain = msgspec.to_builtins(spec)
    if redacted(plain, host.redact) != plain:
        raise HostError(
            "the program, its input or a flag holds a key from your environment, and a durable "
            "run would store it; let a handler read the variable instead"
        )
    return spec


def lasting_flags(host: Host) -> dict[str, Any]:
    """The flags that were given, in a form that means the same in any working directory."""
    flags = {name: value for name, value in host.flags.items() if name not in _NOT_KEPT}
    if "add_dirs" in flags:
        flags["add_dirs"] = [_absolute(folder) for folder in flags["add_dirs"]]
    if "plugins" in flags:
        flags["plugins"] = [
            _absolute(name) if name.lower().endswith(".py") or os.sep in name else name
            for name in flags["plugins"]
        ]
    return flags


def overridden(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if given.get("provider", saved.get("provider")) != saved.get("provider"):
        saved = {name: value for name, value in saved.items() if name != "model"}
    return saved | given


def require_handlers(host: Host, spec: Spec) -> None:
    if missing := sorted(set(spec.handled) - host.registry.get_task_handlers().keys()):
        raise HostError(
            f"the run began with a plugin for the task '{missing[0]}', and none is loaded here; "
            "name it with --plugin"
        )


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
