"""The search with no model, in the current folder. It makes the change that it finds."""

import asyncio
import sys
import time
from pathlib import Path

from elelem import Session
from elelem.repair.search import RepairSearch

began = time.monotonic()


def say(text):
    print(f"{time.monotonic() - began:5.1f} {text}", flush=True)


async def main(check):
    async with Session() as session:
        # What the whole search gives to small changes, with the time for its first runs.
        search = RepairSearch(
            check, "", shell_in=session.shell_in, model=None, seconds=90, patience=20, say=say
        )
        result = await search.run(Path.cwd())
    for change in result.changes:
        say(f"{change.edit()}, of likelihood {change.likelihood:.2f}")
        Path(change.file.path).write_bytes(change.as_stored())
    say(result.obstacle)
    return 0 if result.changes else 1


sys.exit(asyncio.run(main(sys.argv[1])))
