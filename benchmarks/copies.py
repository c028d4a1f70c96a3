"""How long a private copy takes to be ready: made, and its first sandboxed command finished."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

from benchmarks.snapshots import FILES_A_FOLDER, git
from elelem.workspace.sandbox.backends import candidates, obstacle
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.trees.scan import SETTLE_NS

# Each trial is a new process, so the imports and the probe of the sandbox count.
TRIAL = """
import asyncio, json, os, sqlite3, sys, time, msgspec  # elelem has loaded these by then
from pathlib import Path
root, state, backend, seen = Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]
began = time.perf_counter()
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Snapshots
from elelem.workspace.worktrees import Worktree
snapshots = Snapshots(root, state / "snapshots")
start = (snapshots, snapshots.take()) if seen else None
with Worktree.create(root, state / "worktrees", start=start) as tree:
    made = time.perf_counter()
    with Shell(Workspace(tree.path, state_dir=state), backend=backend) as shell:
        assert asyncio.run(shell.run("true", timeout=60)).ok
        ready = time.perf_counter()
        check = ".venv/bin/python -c 'import app, package0; print(app.__file__)'"
        result = asyncio.run(shell.run(check, timeout=60))
        assert result.output.startswith(str(tree.path)), result.describe()
    disk = sum(file.lstat().st_blocks * 512 for file in tree.path.parents[1].rglob("*"))
print(json.dumps([made - began, ready - began, disk]))
"""


def make_project(root, count, dependencies, megabytes):
    """Returns the size of its own files."""
    rng = random.Random(0)
    lines = [f"value_{rng.getrandbits(32):x} = compute({n})\n" for n in range(5000)]
    size = 0
    for n in range(count):
        file = root / f"src/app/part{n // FILES_A_FOLDER}/file{n}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        size += file.write_text("".join(rng.choices(lines, k=rng.randrange(10, 330))))
    (root / "src/app/__init__.py").touch()
    (root / ".gitignore").write_text(".venv/\n")
    git(root, "init")
    git(root, "-c", "core.bigFileThreshold=1", "add", ".")
    git(root, "commit", "-qm", "first")

    venv.create(root / ".venv", symlinks=True)
    packages = root / f".venv/lib/python{sysconfig.get_python_version()}/site-packages"
    (packages / "app.pth").write_text(f"{root}/src\n")
    content = rng.randbytes(megabytes * 10**6 // dependencies)
    for n in range(dependencies):
        file = packages / f"package{n // 200}/part{n // 10}/file{n}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    for n in range(60):
        script = root / f".venv/bin/tool{n}"
        script.write_text(f"#!{root}/.venv/bin/python\nimport package{n}\n")
        script.chmod(0o755)
    os.sync()
    time.sleep(SETTLE_NS / 1e9)  # as in a real checkout, the files are not brand new
    return size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--dependency-files", type=int, default=40_000)
    parser.add_argument("--dependency-megabytes", type=int, default=500)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        root, known = folder / "project", folder / "known"
        sizes = options.dependency_files, options.dependency_megabytes
        size = make_project(root, options.files, *sizes)
        print(f"{options.files:,} files, {size / 1e6:.0f} MB; ", end="")
        print(f"a virtual environment of {sizes[0]:,} files, {sizes[1]} MB")
        Snapshots(root, known / "snapshots").take()
        backends = [backend for backend in candidates() if not obstacle(backend)]
        samples = {(backend, seen): [] for seen in ("", "seen") for backend in backends}
        env = {"HOME": str(folder / "home"), "PATH": os.defpath}
        for run in range(options.runs):
            for (backend, seen), found in samples.items():
                state = known if seen else folder / f"new-{run}-{backend}"
                command = [sys.executable, "-c", TRIAL, root, state, backend, seen]
                found.append(json.loads(subprocess.check_output(command, env=env)))
        for (backend, seen), found in samples.items():
            made, ready, disk = map(statistics.median, zip(*found, strict=True))
            name = f"{'from its snapshots' if seen else 'never seen'}, {backend}"
            figures = f"made {made * 1000:>4.0f} ms, ready {ready * 1000:>4.0f} ms"
            print(f"  {name:<34}{figures}, {disk / 1e6:.0f} MB on disk")


if __name__ == "__main__":
    main()
