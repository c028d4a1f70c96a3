"""Give the local model a failing check and a bug to mend, and judge it with withheld tests.

scripts/bench repair [--held-out] [--no-model] [--kind KIND] [NAME ...]

seeded:   one model-written slip in a released package, at a random line that its tests run
function: one model-written function with a bug on one line, and a few tests
real:     one function of a released package, as it was before a fix

No package is in both parts. pip fetches the packages into .cache/repair/. Linux only.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.repairing.attempt import attempt
from benchmarks.repairing.judging import contents, flaw, identical, outcome
from benchmarks.repairing.releases import test_tools
from benchmarks.repairing.task import KINDS, lay_out, load

COUNTED = {
    "Tasks": lambda row: True,
    "Right": lambda row: row["outcome"] == "right",
    "By a small change": lambda row: row["outcome"] == "right" and row["is_small"],
    "Identical": lambda row: row["outcome"] == "right" and row["identical"],
    "Passes but wrong": lambda row: row["outcome"] == "passes but wrong",
    "Blocked": lambda row: row["outcome"] == "blocked",
    "False status 0": lambda row: row["outcome"] == "status 0 while failing",
    "Over time": lambda row: row["outcome"] == "over time",
    "Other": lambda row: row["outcome"] in ("failed", "blocked but changed"),
}


def parse(argv):
    parser = argparse.ArgumentParser(
        "scripts/bench repair", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="only these tasks")
    add("--held-out", action="store_true", help="the part that is not for tuning")
    add("--kind", choices=KINDS, action="append", help="only this kind; repeatable")
    add("--no-model", action="store_true", help="only the changes that cost no tokens")
    add("--timeout", type=float, default=300, help="seconds for each task (300)")
    add("--transcripts", type=Path, metavar="DIR", help="keep each task's output there")
    add("--results", type=Path, metavar="FILE", help="add a JSON line a task; skip those there")
    add("--lay-out", type=Path, metavar="DIR", help="only make the projects, and print the checks")
    add("--validate", action="store_true", help="only see that bugs fail and right code passes")
    options = parser.parse_args(argv)
    tasks = {t["name"]: t for t in load(options.held_out) if t["kind"] in (options.kind or KINDS)}
    if unknown := set(options.names) - tasks.keys():
        parser.error(f"no task is named {min(unknown)}; the tasks are {', '.join(tasks)}")
    options.tasks = [tasks[name] for name in options.names or tasks]
    for task in options.tasks if options.lay_out else ():
        if (options.lay_out / task["name"]).exists():
            parser.error(f"{options.lay_out / task['name']} exists already")
    return options


def measure(options, task):
    with tempfile.TemporaryDirectory() as scratch:
        lay_out(task, project := Path(scratch, "project"), test_tools())
        before = contents(project)
        done = attempt(task, project, model=not options.no_model, timeout=options.timeout)
        row = {
            "name": task["name"],
            "kind": task["kind"],
            "model": not options.no_model,
            "identical": identical(task, project),
            "outcome": outcome(task, project, before, done.ending),
            "is_small": done.is_small,
            "seconds": round(done.seconds, 1),
            "megabytes": round(done.megabytes),
        }
    if options.transcripts:
        options.transcripts.mkdir(parents=True, exist_ok=True)
        (options.transcripts / f"{task['name']}.txt").write_text(done.transcript)
    if options.results:
        options.results.parent.mkdir(parents=True, exist_ok=True)
        with options.results.open("a") as file:
            print(json.dumps(row), file=file)
    return row


def run(options):
    earlier, rows = {}, []
    if options.results and options.results.exists():
        stored = map(json.loads, options.results.read_text().splitlines())
        earlier = {row["name"]: row for row in stored if row["model"] != options.no_model}
    for task in options.tasks:
        rows.append(row := earlier.get(task["name"]) or measure(options, task))
        notes = [name.lower() for name in ("By a small change", "Identical") if COUNTED[name](row)]
        figures = f"{row['seconds']:>5.0f} s{row['megabytes']:>6} MB  {', '.join(notes)}"
        print(f"{row['name']:<24}{row['kind']:<10}{row['outcome']:<23}{figures}", flush=True)
    titles = ["Kind    ", *COUNTED, "Median s", "Longest s", "Peak MB"]
    table = [titles, ["-" * len(title) for title in titles]]
    for kind in KINDS:
        if some := [row for row in rows if row["kind"] == kind]:
            counts = [sum(map(counted, some)) for counted in COUNTED.values()]
            times, peak = [row["seconds"] for row in some], max(row["megabytes"] for row in some)
            table.append([kind, *counts, round(median(times)), round(max(times)), peak])
    print()
    for line in table:
        print("|", *(f"{cell:<{len(title)}} |" for cell, title in zip(line, titles, strict=True)))


def validate(task):
    with tempfile.TemporaryDirectory() as scratch:
        lay_out(task, project := Path(scratch, "project"), test_tools())
        found = flaw(task, project)
    print(f"{task['name']:<24}{found or 'valid'}", flush=True)
    return not found


def main(argv):
    options = parse(argv)
    if options.validate:
        return int(sum(map(validate, options.tasks)) < len(options.tasks))
    if not options.lay_out:
        run(options)
        return 0
    for task in options.tasks:
        lay_out(task, project := options.lay_out.resolve() / task["name"], test_tools())
        print(f"cd {shlex.quote(str(project))} && . .venv/bin/activate && {task['check']}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
