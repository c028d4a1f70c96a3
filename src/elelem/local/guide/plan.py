"""What kinds of work a request asks for. The model says, since it knows the request's language."""

import json
from collections.abc import Sequence

from msgspec import Struct

from elelem.base.text import both_ends
from elelem.engine.driver import ToolSpec
from elelem.local.guide import prompt
from elelem.local.guide.journal import Journal, Question
from elelem.local.guide.request import UserRequest

EDITS = ("change", "add", "remove")
_VERBS = (*EDITS, "answer", "chat", "run", "fix", "rename", "move", "create", "delete")
_MOST_STEPS = 5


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
    return steps or [Step("answer", "")]
