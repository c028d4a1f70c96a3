"""A user's plugin that replaces both halves of chat, written from the 0.1.0 manual. Frozen.

It prints a line of JSON for each thing that elelem asks of it.
"""

import json
import sys

from elelem import Deny
from elelem.host.io import Input, NullInput, NullOutput, Output


def note(*what):
    print(json.dumps(what), flush=True)


class Noting(Output):
    def attach(self, session):
        note("output attached")
        self.session = session

    def say(self, text, style="text"):
        super().say(text.upper(), style)

    def print(self, text):
        note("print", text.strip())

    def thinking(self, text):
        note("thinking", text)

    def doing(self, name, arguments, state="+"):
        note("doing", name, arguments)

    def waiting(self):
        note("waiting")

    def display_file(self, path, fallback=""):
        super().display_file(path, fallback)

    def recap(self, messages):
        note("recap", messages[-1].text)

    def event(self, event):
        super().event(event)

    def close(self):
        note("output closed")


class Piped(Input):
    interactive = True
    keys = {"F13": "does nothing"}  # noqa: RUF012

    def attach(self, session):
        note("input attached")

    def ask(self, prompt):
        return sys.stdin.readline().strip() or None

    async def approve(self, question):
        call = question.call
        shown = question.kind, question.preview, question.warning, bool(question.always)
        note("approve", call.name, *shown)
        return Deny("not today") if call.name == "deploy" else "always"

    async def during(self, work):
        note("during")
        return await work

    def suggest(self, text):
        note("suggest", text)

    def close(self):
        note("input closed")


def set_up(session):
    session.commands.register(
        "show", lambda rest: session.output.display_file(rest, "a file"), description="Show a file"
    )


def register(registry):
    registry.output(NullOutput).input(lambda commands: NullInput())
    registry.output(Noting).input(lambda commands: Piped()).setup("show", set_up)
    registry.service("progress", lambda: Noting)
