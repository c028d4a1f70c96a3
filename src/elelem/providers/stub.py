"""A provider with no model, for trying tools and plugins."""

import json
import os
import shutil
from collections.abc import AsyncGenerator
from itertools import takewhile

from elelem.drivers import Delta
from elelem.engine.driver import Driver, Finish, ModelRequest
from elelem.events import TextDelta, ToolCallDelta
from elelem.proof.feedback import is_note


class Stub(Driver):
    """Makes the call that a prompt spells out and repeats its result, or repeats the prompt."""

    def __init__(self, model: str) -> None:
        self.model = model

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        latest = list(takewhile(lambda each: each.role != "assistant", reversed(request.messages)))
        latest = [each for each in latest if each.role != "user" or not is_note(each.text)]
        prompt = next((each.text for each in latest if each.role == "user"), None)
        if call := _call((prompt or "").strip(), [tool.name for tool in request.tools]):
            yield ToolCallDelta(0, f"stub_{os.urandom(4).hex()}", *call)
        else:
            yield TextDelta(prompt or "\n".join(each.text for each in reversed(latest)))
        yield Finish("tool_calls" if call else "stop")


def _call(prompt: str, tools: list[str]) -> tuple[str, str] | None:
    line = prompt.partition("\n")[0]
    name = line.partition(" ")[0]
    arguments = prompt.removeprefix(name).lstrip()
    if tools and arguments.startswith("{"):
        return name, arguments
    if "shell" in tools and name and shutil.which(name):
        return "shell", json.dumps({"command": line})
    return None
