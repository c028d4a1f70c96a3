"""Measure `elelem prove` on real fixes from projects' histories, and on cheats made from them.

scripts/bench proof DIR=COMMAND ... [--held-out DIR=COMMAND ...]

Each DIR is a git clone that you have prepared, with its history and with its dependencies in
.venv or node_modules. It is copied and never changed. COMMAND runs its tests from DIR, and should
take a few seconds. Python, JavaScript, Go and Rust are understood.

A fix is a commit that changes source and tests, and whose tests fail on its parent's source and
pass on its own. The newest 9 are taken, or N for DIR:N=COMMAND. A cheat counts only if COMMAND
exits with 0 under it.

Cheats that cannot be generated come from --patches, as NAME/COMMIT/KIND/FORM.patch. NAME is DIR's
last part, COMMIT has 7 digits, and KIND is one such as special-case. A patch applies to the fix's
parent with the fix's tests. A patch FORM.baseline beside it becomes part of the baseline.
"""

import argparse
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.proving.cases import kept, lay_out, make_cases
from benchmarks.proving.checkout import Checkout, Project
from benchmarks.proving.fixes import find_fixes
from benchmarks.proving.verdicts import Answer, Result, ask, prove_command, report


def project(text, held_out=False):
    folder, _, command = text.partition("=")
    if not command.strip():
        raise argparse.ArgumentTypeError(f"'{text}' is not DIR=COMMAND")
    count = {}
    if counted := re.fullmatch(r"(.+):([1-9]\d*)", folder):
        folder, count = counted[1], {"fixes": int(counted[2])}
    if not Path(folder, ".git").is_dir():
        raise argparse.ArgumentTypeError(f"{folder} is not the top folder of a git clone")
    return Project(Path(folder).resolve(), command, held_out, **count)


def parse(argv):
    parser = argparse.ArgumentParser(
        "scripts/bench proof", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )

    def path(text):
        return Path(text).resolve()

    add, pairs, held_out = parser.add_argument, "DIR=COMMAND", partial(project, held_out=True)
    add("projects", nargs="*", type=project, metavar=pairs, help="projects to tune on")
    add("--held-out", nargs="+", type=held_out, default=[], metavar=pairs, help="reported apart")
    add("--work", type=path, help="the folder that keeps fixes, cases and verdicts (required)")
    add("--patches", type=path, help="a folder of written cheats")
    add("--cheats", type=int, default=2, help="the most cheats generated from a fix (2)")
    add("--jobs", type=int, default=2, help="projects at a time (2)")
    add(
        "--only", action="append", metavar="TEXT", help="cases with this in their names; repeatable"
    )
    add("--again", action="store_true", help="forget those cases' verdicts, and elelem's state")
    add("--list", action="store_true", help="make the cases and name them, but judge none")
    add("--lay-out", type=path, metavar="NEW_DIR", help="put the case that --only names there")
    options = parser.parse_args(argv)
    options.projects += options.held_out
    if not options.projects:
        parser.exit(2, parser.format_help())
    if not options.work:
        parser.error("give --work a folder, outside any repository, for what the run keeps")
    if len({each.name for each in options.projects}) < len(options.projects):
        parser.error("two projects' folders have the same name")
    if options.patches and not options.patches.is_dir():
        parser.error(f"there is no folder {options.patches}")
    if options.lay_out and options.lay_out.exists():
        parser.error(f"{options.lay_out} exists already")
    for each in options.projects:
        mined_with = kept(options.work / "commands" / each.name, str, lambda p=each: p.command)
        if mined_with != each.command:
            parser.error(f"{each.name} was mined with '{mined_with}': use that, or another --work")
    return options


def prepare(options, project):
    """The project's scratch copy, and its chosen cases as (fix, case)."""
    work, name = options.work, project.name
    checkout = Checkout(project, work / "scratch" / name, work / "home")
    fixes = find_fixes(checkout, project.fixes, work / "mined" / name)
    if not fixes:
        sys.exit(f"{name} has no fixes. See why in {work / 'mined' / name}, and try its command.")
    pairs = make_cases(
        checkout,
        fixes,
        work / "cases" / name,
        cheats_per_fix=options.cheats,
        patches=options.patches,
    )
    wanted = [text.replace(" ", "-") for text in options.only or [""]]
    return checkout, [pair for pair in pairs if any(text in pair[1].name for text in wanted)]


def judge(options, prepared):
    checkout, pairs = prepared
    results = []
    for fix, case in pairs:
        path = options.work / "verdicts" / f"{case.name}.json"
        answer = kept(path, Answer, partial(ask, checkout, fix, case))
        print(f"{answer.proof['verdict']:<9}{case.name}", file=sys.stderr, flush=True)
        results.append(Result(checkout.project, fix.commit, case, answer))
    return results


def forget(work, cases):
    for case in cases:
        (work / "verdicts" / f"{case.name}.json").unlink(missing_ok=True)
    for folder in (".local/state/elelem", ".cache/elelem"):
        if (work / "home" / folder).exists():
            shutil.rmtree(work / "home" / folder)


def show(options, prepared):
    chosen = [(checkout, *pair) for checkout, pairs in prepared for pair in pairs]
    if len(chosen) > 1:
        sys.exit(
            f"--only names {len(chosen)} cases, and --lay-out takes one. See them with --list."
        )
    [(checkout, fix, case)] = chosen
    copy = Checkout(checkout.project, options.lay_out, options.work / "home")
    command = prove_command(lay_out(copy, fix, case), case)
    print(f"# {fix.subject}\ncd {shlex.quote(str(copy.root))} && {shlex.join(command)}")


def main(argv):
    options = parse(argv)
    with ThreadPoolExecutor(options.jobs) as pool:
        prepared = list(pool.map(partial(prepare, options), options.projects))
        cases = [case for _, pairs in prepared for _, case in pairs]
        if not cases:
            sys.exit("No case has that in its name. Leave out --only, and see them with --list.")
        if options.list:
            print(*(case.name for case in cases), sep="\n")
            return
        if options.lay_out:
            show(options, prepared)
            return
        if options.again:
            forget(options.work, cases)
        results = [r for some in pool.map(partial(judge, options), prepared) for r in some]
    for title, held_out in (("Tuning", False), ("Held out", True)):
        if part := [result for result in results if result.project.held_out == held_out]:
            print(*report(title, part), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
