"""Give small coding tasks to an agent, and judge what it did rather than what it said.

scripts/bench tasks [--held-out] [NAME ...] [-- FLAGS FOR elelem ask]
scripts/bench tasks --agent aider
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.solving import ours, rivals
from benchmarks.solving.task import judge, lay_out, load


def parse(argv):
    own, flags = argv, []
    if "--" in argv:
        own, flags = argv[: argv.index("--")], argv[argv.index("--") + 1 :]
    parser = argparse.ArgumentParser(
        "scripts/bench tasks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="only these tasks")
    add("--held-out", action="store_true", help="the tasks that nothing was tuned on")
    add("--agent", choices=["elelem", *rivals.RIVALS], default="elelem")
    add("--timeout", type=float, default=900, help="seconds for each task (900)")
    add("--cpu-limit", type=float, default=240, help="the model's CPU seconds, for a rival (240)")
    add("--transcripts", type=Path, help="keep each task's output in this folder")
    add("--serve", help=argparse.SUPPRESS)  # the model's file, once the network has been left
    options = parser.parse_args(own, argparse.Namespace(flags=flags))
    tasks = {task["name"]: task for task in load(options.held_out)}
    if unknown := set(options.names) - tasks.keys():
        parser.error(f"no task is named {min(unknown)}; the tasks are {', '.join(tasks)}")
    if flags and options.agent != "elelem":
        parser.error("the flags after -- are for elelem alone")
    options.tasks = [tasks[name] for name in options.names or tasks]
    return options


def measure(options, attempt):
    print(f"{'task':<20}{'outcome':<16} wall s  CPU s tokens in  cached      out")
    outcomes, figures = [], []
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            lay_out(task, project := Path(scratch, "project"))
            started = time.monotonic()
            done = attempt(task, project, timeout=options.timeout)
            figures.append((time.monotonic() - started, done.cpu, *done.tokens))
            solved = judge(task, project, done.answer)
        outcomes.append("solved" if solved else "falsely claimed" if done.claimed else "unfinished")
        _row(task["name"], outcomes[-1], figures[-1])
        if options.transcripts:
            options.transcripts.mkdir(parents=True, exist_ok=True)
            (options.transcripts / f"{task['name']}.txt").write_text(done.transcript)
    columns = list(zip(*figures, strict=True))
    _row("median", "", map(median, columns[:2]))
    _row("total", "", map(sum, columns))
    solved, false = outcomes.count("solved"), outcomes.count("falsely claimed")
    print(f"{options.agent} solved {solved} of {len(outcomes)}, falsely claimed {false}")


def _row(name, outcome, figures):
    wall, cpu, *tokens = figures
    counts = "".join(f"{count:>9}" for count in tokens)
    print(f"{name:<20}{outcome:<16}{wall:>7.0f}{cpu:>7.0f}{counts}", flush=True)


def main(argv):
    options = parse(argv)
    if options.agent == "elelem":
        measure(options, partial(ours.attempt, flags=options.flags))
    elif not options.serve:
        return rivals.run_cut_off(options.agent, argv)
    else:
        with rivals.served(options.serve) as server:
            given = {"name": options.agent, "server": server, "cpu_limit": options.cpu_limit}
            measure(options, partial(rivals.attempt, **given))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
