"""What an attempt came to, judged by the project that it left."""

import ast
import asyncio
import shlex
import shutil

from benchmarks.repairing.task import BY_PRODUCTS, right_files, visible_files, write
from benchmarks.repairing.withholding import is_test
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell


def contents(project):
    ignored = {".git", *BY_PRODUCTS}
    paths = (path.relative_to(project) for path in project.rglob("*") if path.is_file())
    return {
        str(path): (project / path).read_bytes() for path in paths if not ignored & {*path.parts}
    }


def outcome(task, project, before, ending):
    """The outcome of an attempt with this `ending`. Judging overwrites the project's tests."""
    if ending == "blocked" and contents(project) != before:
        return "blocked but changed"
    if ending != "done":
        return ending
    if not _passes(project, task["check"]):
        return "status 0 while failing"
    return "right" if _passes_everything(task, project) else "passes but wrong"


def identical(task, project):
    """Whether the broken file is as it was before the bug, comments and layout apart."""
    try:
        now = ast.parse((project / task["file"]).read_bytes())
    except (OSError, SyntaxError):
        return False
    return ast.dump(now) == ast.dump(ast.parse(right_files(task)[task["file"]]))


def flaw(task, project):
    """Why a task that has just been laid out is unfit, or None."""
    if _passes(project, task["check"], timeout=3 if task["kind"] == "function" else 20):
        return "the bug passes the visible tests"
    write(project, visible_files(task))
    if not _passes(project, task["check"]):
        return "the right code fails the visible tests"
    return None if _passes_everything(task, project) else "the right code fails withheld tests"


def _passes_everything(task, project):
    write(project, {path: data for path, data in right_files(task).items() if is_test(path)})
    command = task["check"]
    if task["kind"] == "function":
        command += f" && python -c {shlex.quote(task['withheld'])}"
    return _passes(project, command)


def _passes(project, command, timeout=90):
    # Bytecode outlives an edit that keeps a file's size and the second of its last change.
    for folder in list(project.rglob("__pycache__")):
        if ".venv" not in folder.parts:
            shutil.rmtree(folder)
    line = f"ulimit -v 2000000; . .venv/bin/activate && {command}"
    shell = Shell(Workspace(project))  # the check runs code that a model wrote
    try:
        return asyncio.run(shell.run(line, timeout=timeout)).ok
    finally:
        shell.close()
