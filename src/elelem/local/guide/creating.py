"""Make a new file: settle its name, and have the model write it."""

import posixpath
import re

from elelem.local.guide import editing, pieces, plan, prompt, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.merging import Unsound, unfenced
from elelem.local.guide.plan import Step
from elelem.local.guide.project import is_called

# These read the model's own step, which is in English.
_FOLDER = re.compile(r"(?:(\S+) )?(?:folder|directory)(?: named| called)?(?: (\S+))?")
_LINKS = ("with", "and", "in", "for", "that", "containing")


async def path_to_create(job: Job, step: Step) -> str:
    """It may be a folder's, or exist. A command or a message is never taken for one."""
    tokens, asked = words.tokens(step.text), words.tokens(job.request.text)
    first = tokens[0] if tokens else ""
    if words.is_file_name(first) or words.is_of_a_known_kind(first) or step.text.endswith("/"):
        return next((token for token in asked if token.endswith(f"/{first}")), first)
    if "install" in tokens[1:2]:
        raise Unfinished(f"`{step.text}` is a command, and no file to create")
    missing = _missing(job, step)
    if {"folder", "directory"} & {*tokens} and not any("/" in name for name in missing):
        beside = (word for pair in _FOLDER.findall(step.text) for word in pair[::-1])
        folder = next(
            (w for w in beside if w in asked and plan.object_of(w) and w not in _LINKS), ""
        )
        return posixpath.join(folder, missing[0]) if missing else f"{folder}/"
    if missing:
        return missing[0]
    told = job.prompt([job.listing()], "Which file is to be written? Give only its name.")
    return await job.journal.ask(Question((told,), prompt.PATH, max_tokens=30))


async def path_to_add(job: Job, step: Step) -> str | None:
    """The new file that a step means, though the model called it a change."""
    missing, named = _missing(job, step), job.project.named(job.request.text)
    head = plan.head_of(step.text)
    if not missing or (head != step.text and posixpath.basename(missing[-1]) in head):
        return None  # as in "a.txt to .gitignore", it is what a file is to say
    if not named:
        return missing[-1] if step.verb == "add" else None
    new, old = f"create the file {missing[-1]}", f"edit the file {named[0]}"
    told = f"Request: {job.request.text}\nStep: {step}\nWhat does this step do: {new}, or {old}?"
    answer = await job.journal.ask(Question((told,), prompt.one_of([new, old]), max_tokens=40))
    return missing[-1] if answer == new else None


def _missing(job: Job, step: Step) -> list[str]:
    """The files that both the user and the step name, and that do not exist."""
    tokens = words.tokens(step.text)
    names = filter(words.is_of_a_known_kind, words.tokens(job.request.text))
    meant = [name for name in names if any(is_called(name, token) for token in tokens)]
    return [name for name in meant if not job.project.named(name)]


async def create(job: Job, path: str, *, is_empty: bool = False) -> None:
    job.project.save({path: [] if is_empty else await _content(job, path)})
    job.created.append(path)
    job.done.append(f"Created {path}.")


async def _content(job: Job, path: str) -> list[str]:
    def judged(reply: str) -> list[str]:
        lines = source.completed(path, unfenced(reply), job.project.files)
        if lines and lines[0].strip() in (path, posixpath.basename(path)):
            lines = lines[1:]  # a title, as files have in a prompt
        if error := source.new_syntax_error(path, [], lines):
            raise Unsound(f"{error}.")
        if names := sorted(source.undefined(path, lines)):
            raise Unsound(f"{path} does not define or import {names[0]}.")
        return lines

    whole, asked = Step("create", job.request.text), {*words.tokens(job.request.text)}
    paths = job.project.named(job.request.text)
    scored = job.ranked(whole, paths or job.likely(whole))
    scored = [pair for pair in scored if paths or asked & {*source.definitions(pair[1].text)}]
    shown = [piece.show() for piece in pieces.best(scored, 0.5)]
    told = job.prompt(shown, f"Write the whole content of the new file {path}.")
    grammar = prompt.LONG_BLOCK if path.endswith(".md") else prompt.BLOCK
    _, lines = await editing.write(job, Question((told,), grammar, max_tokens=900), judged, path)
    return lines
