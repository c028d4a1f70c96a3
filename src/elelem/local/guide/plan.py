"""What kinds of work a request asks for. The model says, since it knows the request's language."""

import json
import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from elelem.base.text import both_ends
from elelem.engine.driver import ToolSpec
from elelem.local.guide import prompt, words
from elelem.local.guide.journal import Journal, Question
from elelem.local.guide.project import stem
from elelem.local.guide.request import UserRequest

EDITS = ("change", "add", "remove")
_VERBS = (*EDITS, "answer", "run", "fix", "rename", "move", "copy", "create", "delete")
_MOST_STEPS = 5
# These two read the model's own steps, which are in English whatever the request's language.
_WHERE = " (?:in|from|out of|of) "
_FILLERS = {"the", "a", "new", "unused", "file", "folder", "directory", "section"}
_FILLERS |= {"function", "method", "class", "variable"}
_FOLLOWS, _OTHER = "update imports, calls or links", "something else"


class Step(Struct, frozen=True):
    """`text` is in English, as most code is, so its words also help to find the place."""

    verb: str
    text: str

    def __str__(self) -> str:
        return f"{self.verb} {self.text}"


async def make(journal: Journal, request: UserRequest, tools: Sequence[ToolSpec]) -> list[Step]:
    text = both_ends(request.text, 800)
    if tools:
        rows = (f"{tool.name}: {' '.join(tool.description.split())[:100]}" for tool in tools)
        text = "\n".join(["Tools:", *rows, "", text])
    asked = "\n\n".join(filter(None, [request.earlier, prompt.plan_request(text)]))
    verbs = " | ".join(f'"{verb}"' for verb in _VERBS)
    uses = "".join(f" | {json.dumps(f'use: {tool.name}')}" for tool in tools)
    grammar = (
        f'root ::= step ("\\n" step){{0,{_MOST_STEPS - 1}}}\nstep ::= ({verbs}) ": " [^\\n]+{uses}'
    )
    reply = await journal.ask(Question((asked,), grammar, max_tokens=120))
    lines = (line.partition(": ") for line in dict.fromkeys(reply.splitlines()))
    steps = [Step(verb, text.strip()) for verb, _, text in lines if verb in (*_VERBS, "use")]
    steps = [each for step in steps for each in _with_copy_apart(step)]
    steps[1:] = [step for step in steps[1:] if not _is_from_an_example(step, asked)]
    return [_without_copied_files(step, asked) for step in steps] or [Step("answer", "")]


def _with_copy_apart(step: Step) -> list[Step]:
    """The opening shows no copy, so the model may call it a change, and run on into the next."""
    text = str(step) if step.verb == "copy" else step.text
    if not (copy := re.fullmatch(r"copy (?:of )?(\S+ (?:->|to|as) \S+?),?(?: and (.+))?", text)):
        return [step]
    return [Step("copy", copy[1]), *([Step("change", copy[2])] if copy[2] else [])]


def _is_from_an_example(step: Step, asked: str) -> bool:
    """A request that begins like an example may be given the rest of that example's plan."""
    files = filter(words.is_file_name, words.tokens(step.text))
    unasked = [name for name in files if stem(name).lower() not in asked.lower()]
    return any(name in message.text for name in unasked for message in prompt.OPENING)


def _without_copied_files(step: Step, asked: str) -> Step:
    """The model may copy a file's name from an example. Only a new file's is its to choose."""
    text = step.text
    for token in words.tokens(text) if step.verb in (*EDITS, "fix", "answer") else ():
        is_unasked = words.is_file_name(token) and posixpath.basename(token) not in asked
        if is_unasked and any(token in message.text for message in prompt.OPENING):
            text = text.replace(token, "the project")
    return Step(step.verb, text)


def counts_files(step: Step) -> bool:
    return bool(re.search(r"(number of|how many) (\S+ )?files", step.text))


def wants_it_empty(step: Step) -> bool:
    return bool(re.search(r"\bempty (file|\S*\.\w)", step.text))


def object_of(text: str) -> list[str]:
    """From "the function f in a.py", f."""
    phrase = re.split(_WHERE, text)[0]
    return [token for token in words.tokens(phrase) if token not in _FILLERS]


def head_of(text: str) -> str:
    """From "a docstring to the function f", a docstring."""
    return re.split(" (?:to|in|for|at) ", text)[0]


def old_and_new(step: Step, request: UserRequest) -> tuple[str, str] | None:
    """The two sides of a rename or a move, if the user has spelt them so.

    The model often writes a phrase, such as "class A in a.py to B", in place of "A -> B".
    """
    asked = f"{request.text} {request.earlier}"
    if not (sides := re.fullmatch(r"(.+?) (?:->|to|into|as|with) (.+)", step.text)):
        return None
    found = []
    for side, which in (re.split(_WHERE, sides[1])[0], -1), (sides[2], 0):
        phrase = re.search(r"""["'`](.+?)["'`]|^([A-Z]\w*(?: [A-Z]\w*)+)""", side)
        names = [phrase[1] or phrase[2]] if phrase else words.tokens(side)
        names = [n for n in names if posixpath.basename(n.rstrip("/")) in asked]
        names = [n for n in names if n not in _FILLERS] or names
        found += [names[which].removesuffix("()")] if names else []
    return (found[0], found[1]) if len({*found}) == 2 else None


async def only_follows_a_move(journal: Journal, step: Step) -> bool:
    """A rename or a move takes imports and references along, so such a step is done."""
    question = f"Step: {step}\nWhat does this step do: {_FOLLOWS}, or {_OTHER}?"
    grammar = prompt.one_of([_FOLLOWS, _OTHER])
    return await journal.ask(Question((question,), grammar, max_tokens=20)) == _FOLLOWS
