"""What undo adds to an edit and to a command in a large repository, beside `git status`."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.snapshots import git, make_repository, timed

MANY = 10_000
WRITE_MANY = f"mkdir many; for n in $(seq {MANY}); do echo $n > many/$n; done"


def seconds(action):
    return timed(action)[0]


def trial(root, scene):
    """Runs in a new process with a new HOME, so imports count and nothing is stored yet."""
    from elelem import Session
    from elelem.host.host import Host
    from elelem.testing import ScriptedDriver, call

    def turn(*calls):
        session.provider = ScriptedDriver(*calls, "Done.")
        return seconds(lambda: asyncio.run(session.aturn("go")))

    def command(line):
        return turn(call("shell", command=line))

    with Session(Host(root, yes=True)) as session:
        turn()
        changes, times = session.host.changes, {}
        if scene == "edit":
            times["edit"] = turn(call("edit", path=".gitignore", old="*.log", new="*.out"))
        elif scene == "command":
            times["first"] = command("echo 1 > new")
            times["later"] = statistics.median(command(f"echo {n} > new") for n in range(9))
        elif scene == "many":
            command("true")
            times["write"], times["remove"] = command(WRITE_MANY), command("rm -r many")
            times["undo"] = seconds(changes.undo)
        else:
            command("true")
            times["remove all"] = command("rm -r package*")
            times["undo all"] = seconds(changes.undo)
        while changes.undo():
            pass
    status = Path("/proc/self/status").read_text()
    print(json.dumps(times | {"MiB": int(status.split("VmHWM:")[1].split()[0]) / 1024}))


def measure(root, scene, backend, runs):
    """Medians, by name."""
    found = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=root.parent) as home:
            Path(home, ".agents").mkdir()
            Path(home, ".agents/elelem.toml").write_text(f'[shell]\nsandbox = "{backend}"\n')
            code = f"from benchmarks.undo import trial; trial({str(root)!r}, {scene!r})"
            env = {"PATH": os.defpath, "HOME": home}
            found.append(json.loads(subprocess.check_output([sys.executable, "-c", code], env=env)))
    return {name: statistics.median(each[name] for each in found) for name in found[0]}


def unwatched(folder):
    def bash(line):
        return seconds(lambda: subprocess.run(["bash", "-c", line], cwd=folder, check=True))

    return {"write": bash(WRITE_MANY), "remove": bash("rm -r many")}


def row(name, value, remark=""):
    print(f"  {name:<44}{value * 1000:>8.0f} ms  {remark}", flush=True)


def compare(small, large, backend, runs, status):
    print(backend)
    alone, edit = (measure(root, "edit", backend, runs) for root in (small, large))
    row("turn with a first edit, in a project of one file", alone["edit"])
    row("the same, in the large project", edit["edit"], f"{edit['MiB']:.0f} MiB")
    command = measure(large, "command", backend, runs)
    for name in ("first", "later"):
        share = f"{command[name] / status:.2f} of git status, {command['MiB']:.0f} MiB"
        row(f"turn with a {name} command", command[name], share)
    many, bare = measure(small, "many", backend, 3), unwatched(small)
    for name in ("write", "remove"):
        row(f"{name} {MANY:,} files", many[name], f"{bare[name] * 1000:.0f} ms unwatched")
    row("undo of their removal", many["undo"])


def main(argv):
    parser = argparse.ArgumentParser(prog="scripts/bench undo", description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=7, help="the median is printed")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        small.mkdir()
        (small / ".gitignore").write_text("*.log\n")
        make_repository(large, options.files)
        status = statistics.median(seconds(lambda: git(large, "status")) for _ in range(9))
        print(f"{options.files:,} files")
        row("git status", status)
        for backend in ("bubblewrap", "landlock"):
            compare(small, large, backend, options.runs, status)
        whole = measure(large, "all", "bubblewrap", 1)
        row("remove every file", whole["remove all"])
        row("undo of that", whole["undo all"], f"{whole['MiB']:.0f} MiB")


if __name__ == "__main__":
    main(sys.argv[1:])
