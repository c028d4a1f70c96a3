"""Move or delete a file."""

import posixpath
import re
import shlex

from elelem.local.guide import commands, prompt, renaming, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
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


def copy_file(job: Job, old: str, new: str) -> None:
    if job.project.read([new]):
        raise Unfinished(f"{new} exists already")
    commands.must_run(job, _into(new, shlex.join(["cp", "--", old, new])))
    job.copied.append(old)
    job.done.append(f"Copied {old} to {new}.")


def _into(path: str, command: str) -> str:
    folder = posixpath.dirname(path)
    return f"{shlex.join(['mkdir', '-p', '--', folder])} && {command}" if folder else command


def is_a_folder(job: Job, name: str) -> bool:
    """And not also the name of something in the code."""
    project = job.project
    if not any(path.startswith(f"{name.rstrip('/')}/") for path in project.paths):
        return False
    texts = ("\n".join(project.files[path]) for path in project.containing(name))
    return not any(name in source.definitions(text) for text in texts)


def rename_folder(job: Job, old: str, new: str) -> None:
    project = job.project
    new = new if "/" in new else posixpath.join(posixpath.dirname(old), new)
    if any(f"{path}/".startswith(f"{new}/") for path in project.paths):
        raise Unfinished(f"{new} exists already")
    commands.must_run(job, _into(new, shlex.join(["mv", "-n", "--", old, new])))
    job.done.append(f"Moved {old} to {new}.")
    before, after = posixpath.basename(old), posixpath.basename(new)
    name = re.escape(before)
    paths, changed = project.containing(before), {}
    for path in paths:
        is_bound = any(re.match(rf"import {name}\b", line) for line in project.files[path])
        follows = r"(?=/|\.\w|$)" if is_bound else "(?=/)"
        mention = rf"(?<=from ){name}(?=[. ].*import)|(?<![\w-])(?<!\w/){name}{follows}"
        changed[path] = [re.sub(mention, after, line) for line in project.files[path]]
    job.done += [f"Changed {path}." for path in paths if changed[path] != project.files[path]]
    project.save(changed)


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
    commands.must_run(job, _into(new, shlex.join(["mv", "-n", "--", old, new])))
    job.done.append(f"Moved {old} to {new}.")

    paths = project.read([*mentions, new])
    changed = {p: renaming.after_a_move(p, project.files[p], old, new) for p in paths}
    job.done += [f"Changed {path}." for path in paths if changed[path] != project.files[path]]
    project.save(changed)
    package, _, name = source.module(old).rpartition(".")
    stale = re.compile(rf"\s*from ({re.escape(package)} import .*\b{name}\b|\.{name} import)")
    for path, lines in changed.items() if old.endswith(".py") and package else ():
        if any(map(stale.match, lines)):
            raise Unfinished(f"I moved {old} to {new}, but {path} still imports it as before")
