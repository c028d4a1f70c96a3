"""What the file tools cost: a read, an edit, a parsed command, and a search of many files."""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from elelem.workspace import command_analysis
from elelem.workspace.files import Files
from elelem.workspace.paths import Workspace
from elelem.workspace.search import search

SOURCE = "".join(f"def function_{n}(value):\n    return value + {n}\n" for n in range(100))


def report(label, work, times):
    work()
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{label:<44}{statistics.median(seconds) * 1000:10.3f} ms (median of {times})")


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000, help="how many files to search")
    count = parser.parse_args(argv).files
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        for number in range(count):
            file = workspace.root / f"src/{number // 100}/{number}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(SOURCE)
        files, path = Files(workspace), "src/0/0.py"

        def edit_and_back():
            for old, new in (("+ 50\n", "- 50\n"), ("- 50\n", "+ 50\n")):
                files.apply(files.plan_edits(path, [(old, new, False)]))

        def find(pattern):
            return lambda: asyncio.run(search(workspace, pattern))

        line = "cd src && pytest -q 2>&1 | tail -n 20"
        report("read 200 lines", lambda: files.read(path), 1000)
        report("two edits", edit_and_back, 200)
        report("parse a command line", lambda: command_analysis.parse.__wrapped__(line), 200)
        report("search, the first 50 matches", find("function_7("), 5)
        report(f"search {count:,} files in vain, rg if on PATH", find("absent"), 3)
        with mock.patch.dict(os.environ, PATH=""):
            report(f"search {count:,} files in vain, no rg", find("absent"), 3)


if __name__ == "__main__":
    main(sys.argv[1:])
