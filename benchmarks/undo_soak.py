"""Turns, commands, the user's own edits, kills, undo and redo at random, judged by a plain model.

The steps are spread over fresh projects. A violation ends its project, whose folder is kept with a
log of every step. Linux only.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.cli import User, link_programs
from tests.support.undo_walk.driving import Worker
from tests.support.undo_walk.episode import Episode
from tests.support.undo_walk.model import Violation

BACKENDS = ("bubblewrap", "landlock", "none")


def soak(folder, backend, first_seed, steps, length):
    counts = Counter(violations=0)
    programs = link_programs(folder / "programs")
    with Worker() as worker:
        for seed in itertools.count(first_seed):
            if counts["steps"] >= steps:
                break
            (place := folder / str(seed)).mkdir()
            counts["projects"] += 1
            try:
                Episode(worker, User(place, programs), backend, seed, counts).run(length)
            except Violation as violation:
                counts["violations"] += 1
                (place / "log").write_text("\n".join([*violation.__notes__, f"{violation}\n"]))
                print(f"Seed {seed}: {str(violation)[:500]}", flush=True)
            else:
                shutil.rmtree(place)
    return counts


def main(argv=None):
    parser = argparse.ArgumentParser("scripts/bench undo_soak", description=__doc__)
    parser.add_argument("--steps", type=int, default=5000, help="at least (default: 5000)")
    parser.add_argument("--seed", type=int, default=1, help="of the first project (default: 1)")
    parser.add_argument("--length", type=int, default=80, help="steps a project (default: 80)")
    parser.add_argument("--backend", choices=BACKENDS, help="default: each in turn")
    options, has_failed = parser.parse_args(argv), False
    for backend in [options.backend] if options.backend else BACKENDS:
        folder, began = Path(tempfile.mkdtemp(prefix="undo-soak-")).resolve(), time.monotonic()
        print(f"{backend}: working in {folder}", flush=True)
        counts = soak(folder, backend, options.seed, options.steps, options.length)
        print(", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items())))
        print(f"{counts['violations']} violations in {time.monotonic() - began:.0f} s")
        has_failed |= bool(counts["violations"])
        if not counts["violations"]:
            shutil.rmtree(folder)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
