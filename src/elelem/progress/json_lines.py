"""Events as JSON, one a line."""

import json
import re
import sys
from typing import Any

import msgspec

from elelem.events import Event
from elelem.host.events import ChildEvent, MessageSaved, Notice
from elelem.host.io import Output, Style


class JsonLines(Output):
    def say(self, text: str, style: Style = "text") -> None:
        self.event(Notice(text, "warning" if style == "error" else "info"))

    def print(self, text: str) -> None:
        self.say(text)

    def event(self, event: Event) -> None:
        inner = event
        while isinstance(inner, ChildEvent):
            inner = inner.event
        if not isinstance(inner, MessageSaved):  # it repeats what other events have said
            sys.stdout.write(json.dumps(_as_json(event)) + "\n")
            sys.stdout.flush()


def _as_json(event: Event) -> dict[str, Any]:
    fields = msgspec.to_builtins(event, enc_hook=str)
    if isinstance(event, ChildEvent):
        fields["event"] = _as_json(event.event)
    return {"type": re.sub(r"(?<!^)(?=[A-Z])", "_", type(event).__name__).lower(), **fields}
