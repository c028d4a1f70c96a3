"""Run a pipeline or a file's tests in this process, and print how that went."""

import contextlib
from collections.abc import Iterator

from elelem.agentlang import Program, Trace
from elelem.host.host import Host
from elelem.host.text import visible
from elelem.workflows.options import RunOptions
from elelem.workflows.results import print_result, write_trace
from elelem.workflows.workflow_run import WorkflowRun


def run_pipeline(host: Host, program: Program, options: RunOptions) -> None:
    with _tracing(host, options, f"{options.name} · {program.name}") as observers:
        with WorkflowRun(host, program, options, observers=observers) as workflow_run:
            result = workflow_run.runner.run(options.name, options.input)
        print_result(result)


def run_tests(host: Host, program: Program, options: RunOptions) -> int:
    failed = 0
    with (
        _tracing(host, options, f"tests · {program.name}") as observers,
        WorkflowRun(host, program, options, observers=observers) as workflow_run,
    ):
        for name, failure in workflow_run.runner.tests():
            failed += failure is not None
            line = f"  PASS: {name}" if failure is None else f"  FAIL: {name} — {failure}"
            with workflow_run.terminal():
                print(visible(host.redact(line)), file=workflow_run.stdout, flush=True)
    total = len(program.declared.tests)
    print(f"\n{total - failed} passed, {failed} failed, {total} total")
    return 1 if failed else 0


@contextlib.contextmanager
def _tracing(host: Host, options: RunOptions, title: str) -> Iterator[list[Trace]]:
    if options.output_trace is None:
        yield []
        return
    trace = Trace()
    write_trace(host, options.output_trace, trace, title)  # a bad path fails before any work
    try:
        yield [trace]
    finally:
        write_trace(host, options.output_trace, trace, title)
