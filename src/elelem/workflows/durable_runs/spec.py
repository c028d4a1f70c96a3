"""A run's project, flags and plugins, written down so that another process can go on with it."""

import os

import msgspec

from elelem.agentlang import Program
from elelem.agentlang.values import redacted
from elelem.host import saved_flags
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.workflows.durable_runs.records import Spec
from elelem.workflows.options import RunOptions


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
        flags=saved_flags.lasting(host.flags),
        handled=sorted(program.declared.tasks.keys() & host.registry.get_task_handlers()),
    )
    plain = msgspec.to_builtins(spec)
    if redacted(plain, host.redact) != plain:
        raise HostError(
            "the program, its input or a flag holds a key from your environment, and a durable "
            "run would store it; let a handler read the variable instead"
        )
    return spec


def require_handlers(host: Host, spec: Spec) -> None:
    if missing := sorted(set(spec.handled) - host.registry.get_task_handlers().keys()):
        raise HostError(
            f"the run began with a plugin for the task '{missing[0]}', and none is loaded here; "
            "name it with --plugin"
        )
