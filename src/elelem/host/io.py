"""How a Session speaks to a person, and hears from one. Subclass what you want to change."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from elelem.base.threads import call_off_loop
from elelem.engine import events
from elelem.engine.decisions import Deny
from elelem.engine.messages import Message
from elelem.host.access import Approval, Question
from elelem.host.events import Notice, TurnFinished
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.host.session import Session

T = TypeVar("T")
Style = Literal["text", "markdown", "diff", "error"]


class Output:
    """Plain text on stdout. `event` gets all that happens, and calls the other methods."""

    def attach(self, session: Session) -> None:
        """Called once, before the setups."""

    def print(self, text: str) -> None:
        sys.stdout.write(visible(text))
        sys.stdout.flush()

    def say(self, text: str, style: Style = "text") -> None:
        if text.strip():
            self.print(text.rstrip("\n") + "\n")

    def thinking(self, text: str) -> None:
        """A piece of the model's reasoning."""

    def waiting(self) -> None:
        """The model has been asked."""

    def doing(self, name: str, arguments: dict[str, Any], state: str = "+") -> None:
        """A call has started (`+`) or failed (`x`)."""
        self.say(f"{state} {name} {gist(arguments)}")

    def display_file(self, path: Path | str, fallback: str = "") -> None:
        self.say(fallback or Path(path).read_text(encoding="utf-8-sig", errors="replace"))

    def recap(self, messages: Sequence[Message]) -> None:
        """The end of a conversation that is being resumed."""
        for message in messages:
            if message.role == "user":
                self.say(f"> {one_line(message.text)}")
            elif message.role == "assistant":
                self.say(message.text, "markdown")
                for call in message.tool_calls:
                    self.doing(call.name, call.arguments)

    def close(self) -> None:
        """Called once, when the chat ends."""

    def event(self, event: events.Event) -> None:
        match event:
            case events.RoundStarted():
                self.waiting()
            case events.ReasoningDelta(text):
                self.thinking(text)
            case events.AssistantMessage(message):
                self.say(message.text, "markdown")
            case events.ToolStarted(call):
                self.doing(call.name, call.arguments)
            case events.ToolFinished(call, result) if result.is_error:
                self.doing(call.name, call.arguments, "x")
            case Notice(text):
                self.say(text)
            case TurnFinished(result) if result.status in ("stopped", "check_failed"):
                self.say(f"Stopped: {result.reason}.")


class NullOutput(Output):
    def print(self, text: str) -> None:
        pass

    def event(self, event: events.Event) -> None:
        pass


class Input:
    """Only `ask` must be written. It may be blocking or async."""

    interactive = True
    keys: Mapping[str, str] = {}  # what each key does, for /help

    def attach(self, session: Session) -> None:
        """Called once, before the setups."""

    def ask(self, prompt: str) -> str | Awaitable[str | None] | None:
        """One message or answer. None ends the chat."""
        raise NotImplementedError

    async def read(self, prompt: str) -> str | None:
        answer: str | None = await call_off_loop(self.ask, prompt)
        return answer

    async def approve(self, question: Question) -> Approval:
        shown = "\n".join(filter(None, (question.preview.rstrip("\n"), question.warning)))
        always = f", a = always for {question.always}" if question.always else ""
        prompt = f"{shown}\nAllow {question.call.name}? (y = yes{always}, or no and why) "
        return approval(await self.read(visible(prompt)) or "")

    async def during(self, work: Awaitable[T]) -> T:
        """Wraps each turn and command: the place to listen for steering and interrupts."""
        return await work

    def suggest(self, text: str) -> None:
        """Text that the user may want to edit and send, such as the prompt of an undone turn."""

    def close(self) -> None:
        """Called once, however the chat ends."""


class NullInput(Input):
    interactive = False

    def ask(self, prompt: str) -> None:
        return None


def approval(answer: str) -> Approval:
    """Only a bare y, yes, a or always approves. Anything else is a no, and its reason."""
    answer = answer.strip()
    if answer.lower() in ("y", "yes"):
        return "once"
    if answer.lower() in ("a", "always"):
        return "always"
    word, _, why = answer.partition(" ")
    return Deny(why.strip() if word.lower() in ("n", "no", "n,", "no,", "n:", "no:") else answer)


def gist(arguments: dict[str, Any], width: int = 120) -> str:
    """A call's main argument, on one line."""
    first = next(iter(arguments.values()), "")
    for name in ("command", "pattern", "glob", "path", "url"):
        if arguments.get(name):
            first = arguments[name]
            break
    return one_line(" ".join(map(str, first)) if isinstance(first, list) else str(first), width)
