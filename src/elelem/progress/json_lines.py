"""Events as JSON, one a line."""

import json
import sys

from elelem.events import Event
from elelem.host.events import ChildEvent, MessageSaved, Notice, event_to_json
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
            sys.stdout.write(json.dumps(event_to_json(event)) + "\n")
            sys.stdout.flush()
