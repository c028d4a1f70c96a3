"""The flags of `check`, `run` and `repl`, and what each hands over to."""

import argparse
import os
from functools import partial

from msgspec.structs import replace

from elelem.agentlang import AgentLangError, load
from elelem.host.display.streams import say, stdout_to_stderr
from elelem.host.errors import HostError
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.text import visible
from elelem.workflows.options import parse_input, shared_flags, shared_options
from elelem.workflows.results import guarded


def check(host: Host, arguments: list[str]) -> int:
    parser = Parser("check", "Report every error in AgentLang files. Nothing is run.")
    parser.add_argument("files", nargs="+", metavar="FILE")
    status = 0
    for file in parser.parse_args(arguments).files:
        try:
            load(file)
        except AgentLangError as error:
            say(str(error))
            status = 1
        else:
            print(visible(f"{file}: no errors"))
    return status


def run(host: Host, arguments: list[str]) -> int:
    parser = shared_flags("run", "Run a pipeline or workflow, and print its result as JSON.")
    add = parser.add_argument
    add("file", metavar="FILE")
    add("name", metavar="NAME", nargs="?", help="the pipeline or workflow")
    add("--input", default="{}", metavar="JSON", help="its arguments, as an object")
    add("--output-trace", metavar="PATH", help="record the run as JSON, or as a .html timeline")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--test", action="store_true", help="run the file's test blocks instead")
    instead("--lower", action="store_true", help="print NAME as a plain pipeline instead")
    instead("--graph", action="store_true", help="print NAME as a Mermaid flowchart instead")
    add("--durable", action="store_true", help="record each step, so that the run can be resumed")
    add("--run-id", metavar="ID", help="name the durable run")
    add("--queue", action="store_true", help="hand the durable run's tasks to `elelem worker`")
    flags = parser.parse_intermixed_args(arguments)
    flags.durable |= flags.queue or flags.run_id is not None
    if not flags.name and not flags.test:
        parser.error("name the pipeline or workflow to run, or pass --test")
    if flags.test and flags.durable:
        parser.error("tests cannot be durable")
    if flags.output_trace and os.path.realpath(flags.output_trace) == os.path.realpath(flags.file):
        parser.error("--output-trace would replace the program; name another file")
    return guarded(partial(_run, host, flags))


def _run(host: Host, flags: argparse.Namespace) -> int:
    try:
        input = parse_input(flags.input)
    except ValueError as error:
        say(f"Invalid --input: {error}")
        return 2
    trace = flags.output_trace and os.path.abspath(flags.output_trace)  # a handler may chdir
    chosen = {"name": flags.name or "", "input": input, "output_trace": trace}
    options = replace(shared_options(host, flags), **chosen)
    program = load(flags.file)
    if flags.lower or flags.graph:
        print(program.lowered(flags.name) if flags.lower else program.graph(flags.name))
        return 0
    with stdout_to_stderr():
        host.load_requested()
    if flags.durable:
        if (durable := host.registry.get_service("durable")) is None:
            raise HostError("durable runs need the plugin `durable`, which is switched off")
        return int(durable.run(program, options, run_id=flags.run_id, queue=flags.queue))
    from elelem.workflows.plain_run import run_pipeline, run_tests

    if flags.test:
        return run_tests(host, program, options)
    run_pipeline(host, program, options)
    return 0


def repl(host: Host, arguments: list[str]) -> int:
    parser = shared_flags("repl", "Load and run AgentLang files at a prompt.")
    options = shared_options(host, parser.parse_args(arguments))
    with stdout_to_stderr():
        host.load_requested()
    from elelem.workflows.repl import Repl

    Repl(host, options).converse()
    return 0
