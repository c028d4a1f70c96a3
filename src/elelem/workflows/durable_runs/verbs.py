"""The command line. DBOS is slow to import, so the arguments are checked first."""

import argparse
import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.agentlang import Program
from elelem.durable import open_database
from elelem.host.errors import UsageError
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.workflows.durable_runs.spec import describe_run
from elelem.workflows.options import RunOptions

if TYPE_CHECKING:
    from elelem.workflows.durable_runs.runner import DurableRunner
    from elelem.workflows.durable_runs.store import RunStore

_RUN_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


class Service:
    """What `run --durable` and `approve --run` hand over to. Each returns the exit status."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def run(self, program: Program, options: RunOptions, *, run_id: str | None, queue: bool) -> int:
        run_id = os.urandom(4).hex() if run_id is None else _checked(run_id)
        spec = describe_run(self._host, program, options, queue=queue)
        with _driver(self._host, run_id, options) as driver:
            return driver.finish(spec)

    def decide(self, run_id: str, *, approved: bool, reason: str) -> int:
        began = time.time()
        with _driver(self._host, _checked(run_id)) as driver:
            return driver.answer(approved, reason, began)


def resume(host: Host, arguments: list[str]) -> int:
    parser = Parser("resume", "Go on with a durable run, and print what `run` would.")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--retry", action="store_true", help="redo the tasks that made it fail")
    parser.add_argument("--trace-live", action="store_true", help="print tasks as they run")
    parser.add_argument("--output-trace", metavar="PATH", help="as JSON, or a .html timeline")
    flags = parser.parse_args(arguments)
    shown = RunOptions(trace_live=flags.trace_live, output_trace=flags.output_trace)
    with _driver(host, _checked(flags.run), shown) as driver:
        return driver.retry() if flags.retry else driver.finish(None)


def runs(host: Host, arguments: list[str]) -> int:
    parser = Parser("runs", "List durable runs, newest first, or show, cancel or delete one.")
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=("list", "show", "cancel", "delete"))
    add("run", nargs="?", metavar="RUN")
    add("--limit", type=_count, default=50, metavar="N", help="list this many (50; 0 for all)")
    add("--output-trace", metavar="PATH", help="with show: write JSON, or a .html timeline")
    flags = parser.parse_intermixed_args(arguments)
    if (flags.run is None) != (flags.action == "list"):
        parser.error("name a run after show, cancel or delete, and none after list")
    if flags.output_trace and flags.action != "show":
        parser.error("--output-trace goes with show")
    run_id = "" if flags.run is None else _checked(flags.run)
    with _store(host) as store:
        from elelem.workflows.durable_runs import runs_verb

        if flags.action == "list":
            runs_verb.list_runs(host, store, flags.limit or None)
        elif flags.action == "show":
            runs_verb.show(host, store, run_id, flags.output_trace)
        else:
            (runs_verb.cancel if flags.action == "cancel" else runs_verb.delete)(store, run_id)
    return 0


def worker(host: Host, arguments: list[str]) -> int:
    parser = Parser(
        "worker",
        "Perform queued tasks until SIGTERM. The limits are kept in the database: "
        "they hold for every worker, until one is started with other values.",
    )
    add = parser.add_argument
    add("--concurrency", type=_count, metavar="N", help="tasks at once in each worker (8)")
    add("--total-concurrency", type=_count, metavar="N", help="in all workers; 0 for no limit")
    add("--rate", type=_rate, metavar="N/SECONDS", help="tasks started by all; 0 for no limit")
    flags = parser.parse_args(arguments)
    if flags.concurrency == 0:
        parser.error("--concurrency must be at least 1")
    host.load_requested()
    with _store(host) as store:
        from elelem.workflows.durable_runs.worker import Worker

        store.limit(flags.concurrency, flags.total_concurrency, flags.rate)
        return Worker(host, store).serve()


@contextlib.contextmanager
def _driver(host: Host, run_id: str, shown: RunOptions | None = None) -> Iterator["DurableRunner"]:
    with _store(host) as store:
        from elelem.workflows.durable_runs.runner import DurableRunner

        yield DurableRunner(host, store, run_id, shown)


@contextlib.contextmanager
def _store(host: Host) -> Iterator["RunStore"]:
    sys.set_int_max_str_digits(0)  # a Number is an integer of any size
    with open_database(host.state_dir) as database:
        from elelem.workflows.durable_runs.store import RunStore

        yield RunStore(database)


def _checked(run_id: str) -> str:
    if not re.fullmatch(_RUN_ID, run_id):
        raise UsageError(
            f"{run_id!r} is not a run id: use up to 100 letters, digits, dots, dashes and "
            "underscores, with a letter or digit first"
        )
    return run_id


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number under a billion")
    return int(text)


def _rate(text: str) -> tuple[int, float]:
    found = re.fullmatch(r"([0-9]{1,9})(?:/([0-9]{1,9}(?:\.[0-9]+)?)s?)?", text)
    if not found or (int(found[1]) and not float(found[2] or 0)):
        raise argparse.ArgumentTypeError(f"{text} is not a rate such as 500/60, for 500 a minute")
    return int(found[1]), float(found[2] or 0)
