"""A task, and how an attempt at it is judged.

A task has `files`, a `prompt`, and a judge that the agent never sees: a `check` command, a pattern
for the `answer`, and paths to `keep` as they were. The tasks are model-written.

These fields are optional:
- `given_check`: the command that the agent gets as `--check`.
- `may_change`: globs of the only paths that may be added, changed or removed.
- `only_lines`: for a path, the first and last line outside which every byte must stay.
"""

import asyncio
import json
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell

_BY_PRODUCTS = ("*__pycache__/*", ".pytest_cache/*", ".git/*", ".aider*")


class Attempt(NamedTuple):
    answer: str
    claimed: bool
    cpu: float
    tokens: tuple[int, ...]  # in, of them cached, and out; empty if they are not known
    transcript: str


def load(held_out=False):
    name = "tasks-unseen.json" if held_out else "tasks.json"
    return json.loads(Path(__file__).with_name(name).read_bytes())


def lay_out(task, folder):
    folder.mkdir()
    for name, text in task["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def judge(task, folder, answer):
    for name in task["keep"]:
        if not (folder / name).is_file() or (folder / name).read_text() != task["files"][name]:
            return False
    if _strays(task, folder) or not _keeps_other_lines(task, folder):
        return False
    if task["answer"] and not re.search(task["answer"], answer):
        return False
    if not task["check"]:
        return True
    shell = Shell(Workspace(folder))  # the check runs code that a model wrote
    try:
        return asyncio.run(shell.run(task["check"], timeout=30)).ok
    finally:
        shell.close()


def _strays(task, folder):
    """The paths that differ from the task's own, and may not."""
    allowed = (*task.get("may_change", ["*"]), *_BY_PRODUCTS)
    before = {name: text.encode() for name, text in task["files"].items()}
    files = filter(Path.is_file, folder.rglob("*"))
    after = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
    changed = {name for name, _ in before.items() ^ after.items()}
    return {name for name in changed if not any(fnmatch(name, glob) for glob in allowed)}


def _keeps_other_lines(task, folder):
    for name, (first, last) in task.get("only_lines", {}).items():
        lines = task["files"][name].encode().splitlines(keepends=True)
        now = (folder / name).read_bytes() if (folder / name).is_file() else b""
        above, below = b"".join(lines[: first - 1]), b"".join(lines[last:])
        if not (now.startswith(above) and now[len(above) :].endswith(below)):
            return False
    return True
