"""Move or delete a file, or move a Python definition to another module."""

import ast
import posixpath
import re
import shlex

from elelem.local.guide import commands, prompt, renaming, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.plan import Step
from elelem.local.guide.project import stem

_WHOLE_FILE, _PART = "the whole file", "only something in it"


async def is_about_the_file(job: Job, path: str) -> bool:
    """A second opinion, since the loss of a file is worse than a poor edit."""
    asked = f"Request: {job.request.text}\nWhat is to go from {path}: {_WHOLE_FILE}, or {_PART}?"
    question = Question((asked,), prompt.one_of([_WHOLE_FILE, _PART]), max_tokens=10)
    return await job.journal.ask(question) == _WHOLE_FILE


def delete(job: Job, paths: list[str]) -> None:
    commands.must_run(job, shlex.join(["rm", "--", *paths]))
    job.done += [f"Deleted {path}." for path in paths]


def move_file(job: Job, old: str, given: str, *, is_rename: bool) -> None:
    project, new = job.project, posixpath.normpath(given)
    is_folder = given.endswith("/") or any(path.startswith(f"{new}/") for path in project.paths)
    if is_folder or not (is_rename or words.is_file_name(new)):
        new = posixpath.normpath(posixpath.join(new, posixpath.basename(old)))
    elif "/" not in new and new != posixpath.basename(old):
        new = posixpath.join(posixpath.dirname(old), new)
    if new in project.paths or project.read([new]):
        raise Unfinished(f"{new} exists already")
    mentions = [new if path == old else path for path in project.containing(stem(old))]
    command = shlex.join(["mv", "-n", "--", old, new])
    if folder := posixpath.dirname(new):
        command = f"{shlex.join(['mkdir', '-p', '--', folder])} && {command}"
    commands.must_run(job, command)
    job.done.append(f"Moved {old} to {new}.")

    project.unreadable.pop(new, None)
    paths = project.read([*mentions, new])
    changed = {p: renaming.after_a_move(p, project.files[p], old, new) for p in paths}
    job.done += [f"Changed {path}." for path in paths if changed[path] != project.files[path]]
    project.save(changed)
    package, _, name = renaming.module(old).rpartition(".")
    stale = re.compile(rf"\s*from ({re.escape(package)} import .*\b{name}\b|\.{name} import)")
    for path, lines in changed.items() if old.endswith(".py") and package else ():
        if any(map(stale.match, lines)):
            raise Unfinished(f"I moved {old} to {new}, but {path} still imports it as before")


def definition_meant(job: Job, step: Step, files: list[str]) -> str | None:
    """To move a function out of a file is not to move the file, even if the model says so."""
    texts = ["\n".join(job.project.files[path]) for path in job.project.read(files)]
    defined = {name for text in texts for name in source.definitions(text)}
    both = (t for t in words.tokens(job.request.text) if t in words.tokens(step.text))
    return next((token for token in both if token in defined), None)


def move_definition(job: Job, name: str, target: str) -> bool:
    """Gives whether it is a top-level definition in one Python file, which is all that it moves."""
    project = job.project
    users = [path for path in project.containing(name) if path.endswith(".py")]
    homes = [(p, node) for p in users if (node := _definition(p, project.files[p], name))]
    if len(homes) != 1 or not target.endswith(".py") or homes[0][0] == target:
        return False
    [(home, node)] = homes
    lines = project.files[home]
    start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
    block, rest = lines[start : node.end_lineno], lines[node.end_lineno :]
    while rest and not rest[0].strip():
        rest = rest[1:]
    left = "\n".join([*lines[:start], *rest]).rstrip().splitlines()

    had = project.files[target] if project.read([target]) else []
    arrived = [*had, *[""] * (2 if had and len(block) > 1 else 0), *block]
    needed = source.undefined(target, arrived) - source.undefined(target, had)
    arrived = source.with_imports(target, arrived, _imports(home, lines, needed))
    if lacking := source.undefined(target, arrived) & needed:
        raise Unfinished(f"{name} needs {min(lacking)}, which would stay behind in {home}")

    folder = posixpath.dirname(target)
    is_loose = folder == posixpath.dirname(home) and f"{folder}/__init__.py" not in project.paths
    taking = f"from {stem(target) if is_loose else renaming.module(target)} import {name}"
    changed = {target: arrived} | {p: project.files[p] for p in users if p not in (home, target)}
    changed = {
        p: _importing(new, name, home, "" if p == target else taking) for p, new in changed.items()
    }
    is_reached = any(f"{stem(home)}.{name}" in line for new in changed.values() for line in new)
    is_used = is_reached or words.whole(name).search("\n".join(left))
    changed[home] = source.with_imports(home, left, [taking] if is_used else [])
    project.save(changed)
    job.done.append(f"Moved {name} from {home} to {target}.")
    return True


def _definition(path: str, lines: list[str], name: str) -> ast.stmt | None:
    tree = source.python_tree(path, lines)
    nodes = tree.body if tree else []
    return next(
        (node for node in nodes if name in source.definitions(lines[node.lineno - 1])), None
    )


def _imports(path: str, lines: list[str], names: set[str]) -> list[str]:
    tree, found = source.python_tree(path, lines), []
    for node in tree.body if tree else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if source.bound(alias) & names]
            found += [ast.unparse(node)] if node.names else []
    return found


def _importing(lines: list[str], name: str, home: str, taking: str) -> list[str]:
    """The lines, with `taking` in place of an import of the name from its old home."""
    tree, lines = source.python_tree(home, lines), list(lines)
    for node in reversed(tree.body if tree else ()):
        if isinstance(node, ast.ImportFrom) and f".{node.module}".endswith(f".{stem(home)}"):
            for alias in [alias for alias in node.names if alias.name == name][:1]:
                node.names.remove(alias)
                new = [ast.unparse(node)] if node.names else []
                new += [f"{taking} as {alias.asname}" if alias.asname else taking] if taking else []
                lines[node.lineno - 1 : node.end_lineno] = new
    return lines
